# Each library gets the real one's file name, in a folder that tests put on LD_LIBRARY_PATH.
function(add_standin target folder file)
    add_library(${target} SHARED ${ARGN})
    set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file} SUFFIX ""
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standin/${folder})
    target_link_libraries(${target} PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

add_standin(standin_cuda driver libcuda.so.1 allocations.c contexts.c hooks.c memory.c)
add_standin(standin_cupti driver libcupti.so.13 cupti.c)
add_standin(standin_nvml driver libnvidia-ml.so.1 nvml.c)
target_link_libraries(standin_cupti PRIVATE standin_cuda)
target_link_libraries(standin_nvml PRIVATE standin_cuda)

foreach(file libcublas.so.13 libcusolver.so.12 libcurand.so.10 libnccl.so.2)
    string(REGEX REPLACE "^lib([a-z]+).*" "\\1" name ${file})
    string(TOUPPER ${name} macro)
    add_standin(standin_${name} driver ${file} libraries.c)
    target_compile_definitions(standin_${name} PRIVATE ${macro})
    target_link_libraries(standin_${name} PRIVATE standin_cuda)
endforeach()
target_link_libraries(standin_cusolver PRIVATE standin_cublas)

foreach(layout NEW_PYTORCH OLD_PYTORCH NO_TRACKER)
    foreach(library c10_cuda torch_cpu torch_cuda)
        add_standin(${layout}_${library} ${layout} lib${library}.so pytorch/${library}.cpp)
        target_compile_definitions(${layout}_${library} PRIVATE ${layout})
        # Unoptimised, so that every call goes through the vtable or the PLT, as in the real libraries.
        target_compile_options(${layout}_${library} PRIVATE -std=c++17 -O0 -fno-sanitize=all)
        target_link_libraries(${layout}_${library} PRIVATE standin_cuda)
    endforeach()
    target_link_libraries(${layout}_torch_cuda PRIVATE ${layout}_c10_cuda ${layout}_torch_cpu)
endforeach()
