# Finds what gpumem is built from. It installs nothing: scripts/setup does that, and where it had no root
# it has unpacked packages under build/deps.
set(GPUMEM_DEPS ${PROJECT_SOURCE_DIR}/build/deps CACHE PATH "Where scripts/setup unpacked packages")
list(APPEND CMAKE_PREFIX_PATH ${GPUMEM_DEPS}/usr)
set(advice "Run 'make setup', or install it yourself.")

if(NOT "${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}" STREQUAL "Linux x86_64")
    message(FATAL_ERROR "gpumem is for Linux on x86-64, and this is ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

find_package(Threads REQUIRED)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

function(find_header variable header package)
    find_path(${variable} ${header} ${ARGN})
    if(NOT ${variable})
        message(FATAL_ERROR "${header} is missing: it is in ${package}. ${advice}")
    endif()
endfunction()

add_library(cuda_headers INTERFACE)
set(cuda_places HINTS ENV CUDA_HOME ENV CUDA_PATH ${GPUMEM_DEPS}/cuda PATHS /usr/local/cuda /opt/cuda
    PATH_SUFFIXES include extras/CUPTI/include)
find_header(GPUMEM_CUDA_INCLUDE cuda.h "the CUDA toolkit, 12.3 or later" ${cuda_places})
find_header(GPUMEM_CUPTI_INCLUDE cupti.h "the CUDA toolkit, 12.3 or later" ${cuda_places})
target_include_directories(cuda_headers SYSTEM INTERFACE ${GPUMEM_CUDA_INCLUDE} ${GPUMEM_CUPTI_INCLUDE})

# Makes the target dependency::NAME. With no library, it is headers alone.
function(find_dependency_in name header package)
    find_header(GPUMEM_${name}_INCLUDE ${header} ${package})
    add_library(dependency::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(dependency::${name} INTERFACE ${GPUMEM_${name}_INCLUDE})
    if(ARGN)
        find_library(GPUMEM_${name}_LIBRARY ${ARGN})
        if(NOT GPUMEM_${name}_LIBRARY)
            message(FATAL_ERROR "lib${ARGN} is missing: it is in ${package}. ${advice}")
        endif()
        target_link_libraries(dependency::${name} INTERFACE ${GPUMEM_${name}_LIBRARY})
    endif()
endfunction()

find_dependency_in(sqlite sqlite3.h libsqlite3-dev sqlite3)
find_dependency_in(cjson cjson/cJSON.h libcjson-dev cjson)
find_dependency_in(dw elfutils/libdw.h libdw-dev dw)
find_dependency_in(elf gelf.h libelf-dev elf)
find_dependency_in(zlib zlib.h zlib1g-dev z)
find_dependency_in(lzma lzma.h liblzma-dev lzma)
find_dependency_in(zstd zstd.h libzstd-dev zstd)
find_dependency_in(curses curses.h libncurses-dev ncursesw)
find_dependency_in(stb stb/stb_ds.h libstb-dev)
find_dependency_in(tree bsd/sys/tree.h libbsd-dev)

# Some systems keep ncurses' lower half in a library of its own.
find_library(GPUMEM_tinfo_LIBRARY NAMES tinfow tinfo)
if(GPUMEM_tinfo_LIBRARY)
    target_link_libraries(dependency::curses INTERFACE ${GPUMEM_tinfo_LIBRARY})
endif()

add_library(dependencies INTERFACE)
target_link_libraries(dependencies INTERFACE cuda_headers Threads::Threads ${CMAKE_DL_LIBS} m)
foreach(name sqlite cjson dw elf zlib lzma zstd stb tree)
    target_link_libraries(dependencies INTERFACE dependency::${name})
endforeach()

find_program(GPUMEM_SCDOC scdoc)
