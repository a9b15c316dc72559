# The program's own verbs under another main, which prints their tables of options.
add_executable(list_options programs/list_options.c "$<FILTER:$<TARGET_OBJECTS:gpumem>,EXCLUDE,/main\\.c\\.o$>")
add_dependencies(list_options gpumem)
target_link_libraries(list_options PRIVATE core dependency::curses)
set_target_properties(list_options PROPERTIES ENABLE_EXPORTS ON)
