function(add_churn name)
    add_executable(${name} programs/churn.c)
    target_link_libraries(${name} PRIVATE standin_cuda)
    target_compile_options(${name} PRIVATE ${ARGN})
    target_link_options(${name} PRIVATE ${ARGN})
endfunction()

add_churn(churn)

add_executable(trim programs/trim.c)
target_link_libraries(trim PRIVATE core)

add_library(no_locks MODULE programs/no_locks.c)
target_compile_options(no_locks PRIVATE -fno-sanitize=all)
target_link_options(no_locks PRIVATE -fno-sanitize=all)

# Sanitizers do not mix.
if(NOT GPUMEM_SANITIZE)
    add_churn(churn_address -fsanitize=address)
    add_churn(churn_thread -fsanitize=thread)
    find_library(JEMALLOC libjemalloc.so.2)
    if(JEMALLOC)
        add_churn(churn_jemalloc)
        target_link_libraries(churn_jemalloc PRIVATE -Wl,--no-as-needed ${JEMALLOC})
    endif()

    get_target_property(sources gpumem-recorder SOURCES)
    list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/ REGEX "^[^/]")
    add_library(recorder_thread MODULE ${sources})
    set_target_properties(recorder_thread PROPERTIES C_VISIBILITY_PRESET hidden OUTPUT_NAME gpumem-recorder
                          LIBRARY_OUTPUT_DIRECTORY thread)
    target_link_libraries(recorder_thread PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
    target_compile_options(recorder_thread PRIVATE -O1 -fsanitize=thread)
    target_link_options(recorder_thread PRIVATE -fsanitize=thread LINKER:-z,nodelete)
endif()
