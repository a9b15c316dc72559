# tests/fuzz/run.py configures a build of its own with this on.
option(GPUMEM_FUZZ "Build the libFuzzer targets; needs clang and GPUMEM_SANITIZE" OFF)

# Every build compiles them, so that they keep up with the code.
set(fuzz_verbs ${command_sources})
list(FILTER fuzz_verbs EXCLUDE REGEX "/main\\.c$")
add_library(fuzz_shared OBJECT fuzz/fuzz.c $<$<BOOL:${GPUMEM_FUZZ}>:${fuzz_verbs}>)
target_link_libraries(fuzz_shared PUBLIC core dependency::curses)
foreach(name csv fit leaves page pickle profile size spool trace)
    if(GPUMEM_FUZZ)
        add_executable(fuzz_${name} fuzz/${name}.c)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT fuzz/${name}.c)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_shared)
endforeach()
if(GPUMEM_FUZZ)
    # stb_ds keeps strings past the end of a short array, which clang minds and gcc does not.
    set_property(SOURCE ${PROJECT_SOURCE_DIR}/lib/containers.c DIRECTORY ${PROJECT_SOURCE_DIR} APPEND
                 PROPERTY COMPILE_OPTIONS -fno-sanitize=bounds)
endif()
