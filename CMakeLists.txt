cmake_minimum_required(VERSION 3.20)
project(gpumem VERSION 0.1.0 LANGUAGES C ASM DESCRIPTION "Records, explains and replays GPU memory")

option(GPUMEM_WERROR "Treat warnings as errors" OFF)
option(GPUMEM_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_MESSAGE NEVER)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(CTest)
include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

# What the program loads or has loaded, from the folder that holds it.
set(GPUMEM_PRIVATE_FOLDER ../lib/gpumem)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
add_compile_definitions(_GNU_SOURCE GPUMEM_VERSION="${PROJECT_VERSION}"
                        GPUMEM_PRIVATE_FOLDER="${GPUMEM_PRIVATE_FOLDER}")
# Callbacks keep the signatures of their tables, so unused parameters are normal.
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-unused-parameter
                    -Wno-missing-field-initializers -Wno-format-nonliteral
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= $<$<BOOL:${GPUMEM_WERROR}>:-Werror>)
if(GPUMEM_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    add_compile_options(${sanitizers} -fno-omit-frame-pointer -O1 -g1)
    add_link_options(${sanitizers})
    # stb_ds hashes by shifting into the sign bit.
    set_source_files_properties(lib/containers.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=shift)
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS trace/store/schema.sql)
file(READ trace/store/schema.sql schema HEX)
string(REGEX REPLACE "(..)" "0x\\1," schema "${schema}")
file(CONFIGURE OUTPUT generated/schema.sql.inc CONTENT "${schema}0\n")

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS lib/*.c trace/*.c replay/*.c report/*.c)
file(GLOB_RECURSE recorder_sources CONFIGURE_DEPENDS trace/recorder/*.c trace/recorder/*.S)
file(GLOB audit_sources CONFIGURE_DEPENDS trace/recorder/audit/*.c trace/recorder/audit/*.S)
file(GLOB_RECURSE shims CONFIGURE_DEPENDS trace/recorder/*.py)
file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cmd/*.c)
list(REMOVE_ITEM core_sources ${recorder_sources})
list(REMOVE_ITEM recorder_sources ${audit_sources})

add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC dependencies)

add_executable(gpumem ${command_sources})
target_link_libraries(gpumem PRIVATE core dependency::curses)
# As -fPIE code it would have its own copy of `environ`, which glibc never fills in after packaging/relink.
target_compile_options(gpumem PRIVATE -fPIC)

add_library(gpumem-recorder MODULE ${recorder_sources} lib/cuda.c lib/error.c lib/nvml.c lib/size.c lib/text.c
            trace/model/event.c trace/model/frameworks.c trace/model/labels.c trace/model/libraries.c
            trace/model/source_text.c)
set_target_properties(gpumem-recorder PROPERTIES C_VISIBILITY_PRESET hidden)
# See trace/recorder/core/hot.h.
set(whole_program $<$<AND:$<C_COMPILER_ID:GNU>,$<NOT:$<BOOL:${GPUMEM_SANITIZE}>>>:-flto=auto>)
target_compile_options(gpumem-recorder PRIVATE -fno-plt -ftls-model=initial-exec ${whole_program})
target_link_libraries(gpumem-recorder PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(gpumem-recorder PRIVATE LINKER:-z,nodelete ${whole_program})

# It is in every process of the command, where no sanitizer's runtime is.
add_library(gpumem-audit MODULE ${audit_sources} lib/text.c trace/model/libraries.c)
set_target_properties(gpumem-audit PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_options(gpumem-audit PRIVATE -fno-sanitize=all)
target_link_options(gpumem-audit PRIVATE -fno-sanitize=all)
target_link_libraries(gpumem-audit PRIVATE ${CMAKE_DL_LIBS})

foreach(shim ${shims})
    cmake_path(GET shim FILENAME name)
    configure_file(${shim} shims/${name} COPYONLY)
endforeach()
configure_file(cmd/doctor/probe.py probe.py COPYONLY)
add_dependencies(gpumem gpumem-recorder gpumem-audit)

include(cmake/Page.cmake)
include(cmake/Plugins.cmake)
include(cmake/Install.cmake)
include(cmake/Packages.cmake)
if(BUILD_TESTING)
    add_subdirectory(tests)
endif()
