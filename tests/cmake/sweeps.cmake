add_library(failing_heap MODULE programs/failing_heap.c)
target_compile_options(failing_heap PRIVATE -fno-sanitize=all)
target_link_options(failing_heap PRIVATE -fno-sanitize=all)
target_link_libraries(failing_heap PRIVATE ${CMAKE_DL_LIBS})
