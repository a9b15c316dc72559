# find_package(gpumem) gives the program as gpumem::gpumem, the plug-in header as gpumem::plugin, and gpumem_add_test().
if(CMAKE_VERSION VERSION_LESS 3.17)
    set(gpumem_FOUND FALSE)
    set(gpumem_NOT_FOUND_MESSAGE "gpumem's package needs CMake 3.17 or later.")
    return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.17...3.25)

if(NOT TARGET gpumem::gpumem)
    get_filename_component(_gpumem_here ${CMAKE_CURRENT_LIST_DIR} REALPATH)
    get_filename_component(_gpumem_program ${_gpumem_here}/../../../bin/gpumem ABSOLUTE)
    add_executable(gpumem::gpumem IMPORTED)
    set_target_properties(gpumem::gpumem PROPERTIES IMPORTED_LOCATION ${_gpumem_program})
    unset(_gpumem_here)
    unset(_gpumem_program)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/gpumemPlugin.cmake OPTIONAL)

# gpumem_add_test(NAME name COMMAND command... [WORKING_DIRECTORY folder] [RECORD_OPTIONS option...]
#                 [MAX_PEAK size] [MAX_OUTSIDE size] [BASELINE file] [MAX_GROWTH size|N%] [METRIC metric]
#                 [FAIL_ON kind...])
# Records the command into gpumem/NAME.db, and fails if it does or a check does. Skipped with no GPU.
function(gpumem_add_test)
    set(checks MAX_PEAK MAX_OUTSIDE BASELINE MAX_GROWTH METRIC)
    cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME;WORKING_DIRECTORY;${checks}" "COMMAND;RECORD_OPTIONS;FAIL_ON")
    if(NOT DEFINED arg_NAME OR NOT DEFINED arg_COMMAND)
        message(FATAL_ERROR "gpumem_add_test needs a NAME and a COMMAND")
    elseif(DEFINED arg_UNPARSED_ARGUMENTS OR DEFINED arg_KEYWORDS_MISSING_VALUES)
        message(FATAL_ERROR "gpumem_add_test cannot use: ${arg_UNPARSED_ARGUMENTS} ${arg_KEYWORDS_MISSING_VALUES}")
    endif()

    if(DEFINED arg_BASELINE)
        get_filename_component(arg_BASELINE "${arg_BASELINE}" ABSOLUTE)
    endif()
    if(DEFINED arg_FAIL_ON)
        list(JOIN arg_FAIL_ON , arg_FAIL_ON)
    endif()
    set(options "")
    foreach(check ${checks} FAIL_ON)
        string(TOLOWER ${check} option)
        string(REPLACE _ - option ${option})
        if(DEFINED arg_${check})
            list(APPEND options "--${option}=${arg_${check}}")
        endif()
    endforeach()

    # As in add_test, the name of an executable target stands for its file.
    list(GET arg_COMMAND 0 program)
    if(TARGET "${program}")
        string(LENGTH "${program}" length)
        string(SUBSTRING "${arg_COMMAND}" ${length} -1 arguments)
        set(arg_COMMAND "$<TARGET_FILE:${program}>${arguments}")
    endif()

    # Names that are not fit for a file must still differ as files.
    string(REGEX REPLACE "[^A-Za-z0-9_.-]" _ file "${arg_NAME}")
    if(NOT file STREQUAL arg_NAME)
        string(SHA1 hash "${arg_NAME}")
        string(SUBSTRING ${hash} 0 8 hash)
        string(APPEND file -${hash})
    endif()

    add_test(NAME "${arg_NAME}" WORKING_DIRECTORY "${arg_WORKING_DIRECTORY}"
             COMMAND sh ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run-test.sh $<TARGET_FILE:gpumem::gpumem>
                     ${CMAKE_CURRENT_BINARY_DIR}/gpumem/${file}.db ${options} record ${arg_RECORD_OPTIONS} --
                     ${arg_COMMAND})
    set_tests_properties("${arg_NAME}" PROPERTIES SKIP_RETURN_CODE 77 LABELS gpumem)
    # In some containers memory outside the pool can be measured only for the whole GPU, other tests' included.
    if(DEFINED arg_MAX_OUTSIDE OR NOT arg_METRIC MATCHES "^(requested|reserved)$")
        set_tests_properties("${arg_NAME}" PROPERTIES RESOURCE_LOCK gpumem)
    endif()
endfunction()

cmake_policy(POP)
