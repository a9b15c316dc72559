enable_language(CXX)
find_dependency_in(cmocka cmocka.h libcmocka-dev cmocka)

add_subdirectory(standin)

# It links the stand-in but keeps no path to it, so it runs on a real driver too.
add_executable(allocations ../samples/allocations.c)
target_link_libraries(allocations PRIVATE standin_cuda)
target_compile_options(allocations PRIVATE -g -O0 -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=${PROJECT_SOURCE_DIR}/)
set_target_properties(allocations PROPERTIES SKIP_BUILD_RPATH ON)

add_executable(llama-cli programs/llama.c)
target_link_libraries(llama-cli PRIVATE standin_cuda standin_cublas)
target_compile_options(llama-cli PRIVATE -O0)

# One C program, with its library linked in each of the ways that hide calls differently.
foreach(way lazy now no_plt static)
    add_executable(starves_${way} programs/starves.c)
    target_compile_options(starves_${way} PRIVATE -g -O0)
    target_link_libraries(starves_${way} PRIVATE standin_cuda $<$<NOT:$<STREQUAL:${way},static>>:standin_cublas>)
endforeach()
target_link_options(starves_lazy PRIVATE LINKER:-z,lazy)
target_link_options(starves_now PRIVATE LINKER:-z,now)
target_compile_options(starves_no_plt PRIVATE -fno-plt)
add_library(static_cublas STATIC standin/libraries.c)
target_compile_definitions(static_cublas PRIVATE CUBLAS)
target_compile_options(static_cublas PRIVATE -g0)
target_link_libraries(static_cublas PRIVATE standin_cuda)
target_link_libraries(starves_static PRIVATE static_cublas)

foreach(name deep_stack future_python generated_code)
    add_executable(${name} programs/${name}.c)
    target_compile_options(${name} PRIVATE -g -O0)
    target_link_libraries(${name} PRIVATE standin_cuda)
endforeach()
set_target_properties(future_python PROPERTIES ENABLE_EXPORTS ON)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.c)
foreach(source ${unit_tests})
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE core dependency::cmocka)
    add_test(NAME unit/${name} COMMAND ${name})
    set_tests_properties(unit/${name} PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:standin_cuda>:$ENV{LD_LIBRARY_PATH})
endforeach()

set(environment GPUMEM_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${CMAKE_CURRENT_SOURCE_DIR}/cli:${GPUMEM_DEPS}/testing
    PYTHONDONTWRITEBYTECODE=1)
if(GPUMEM_SANITIZE)
    # A Python that loads the sanitized recorder needs the runtime first.
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND environment GPUMEM_SANITIZER_RUNTIME=${runtime})
endif()

# Each file here builds what one area's tests need.
file(GLOB areas CONFIGURE_DEPENDS cmake/*.cmake)
foreach(area ${areas})
    include(${area})
endforeach()

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cli/test_*.py gpu/test_*.py
     packages/test_*.py)
foreach(script ${scripts})
    string(REPLACE .py "" name ${script})
    # The packages' tests run only under `ctest -C packages`, once the packages are made.
    string(REGEX MATCH ^packages only ${name})
    add_test(NAME ${name} CONFIGURATIONS ${only} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${script} --verbose)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
    if(name MATCHES ^gpu/)
        set_tests_properties(${name} PROPERTIES LABELS gpu RESOURCE_LOCK gpu)
    endif()
endforeach()
