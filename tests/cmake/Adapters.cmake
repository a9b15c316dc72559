add_executable(profiler programs/profiler.c)
target_link_libraries(profiler PRIVATE standin_cuda standin_cupti)

add_executable(rmm_program programs/rmm_program.cpp)
target_compile_options(rmm_program PRIVATE -std=c++17 -g -O0 -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=${PROJECT_SOURCE_DIR}/)
target_link_libraries(rmm_program PRIVATE standin_librmm standin_cuda)
