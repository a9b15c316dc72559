add_executable(profiler programs/profiler.c)
target_link_libraries(profiler PRIVATE standin_cuda standin_cupti)
