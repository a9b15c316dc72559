add_executable(strategy_bench ../bench/strategies.c)
target_link_libraries(strategy_bench PRIVATE core)
