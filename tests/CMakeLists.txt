enable_language(CXX)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
find_dependency_in(cmocka cmocka.h libcmocka-dev cmocka)

add_subdirectory(standin)

# It links the stand-in but keeps no path to it, so it runs on a real driver too.
add_executable(allocations ../samples/allocations.c)
target_link_libraries(allocations PRIVATE standin_cuda)
target_compile_options(allocations PRIVATE -g -O0)
set_target_properties(allocations PROPERTIES SKIP_BUILD_RPATH ON)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.c)
foreach(source ${unit_tests})
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE core dependency::cmocka)
    add_test(NAME unit/${name} COMMAND ${name})
    set_tests_properties(unit/${name} PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:standin_cuda>:$ENV{LD_LIBRARY_PATH})
endforeach()

set(environment GPUMEM_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR} PYTHONDONTWRITEBYTECODE=1)
if(GPUMEM_SANITIZE)
    # A Python that loads the sanitized recorder needs the runtime first.
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND environment GPUMEM_SANITIZER_RUNTIME=${runtime})
endif()

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cli/test_*.py gpu/test_*.py)
foreach(script ${scripts})
    string(REPLACE .py "" name ${script})
    add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${script})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
    if(name MATCHES ^gpu/)
        set_tests_properties(${name} PROPERTIES LABELS gpu RESOURCE_LOCK gpu)
    endif()
endforeach()
