# The archive and the wheel, which hold one portable tree, and the Debian package.
set(release gpumem-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(tree ${PROJECT_BINARY_DIR}/dist/${release})

# What packaging/relink links again.
foreach(target gpumem gpumem-recorder gpumem-audit)
    set(objects $<TARGET_OBJECTS:${target}> $<$<STREQUAL:${target},gpumem>:$<TARGET_FILE:core>>)
    file(GENERATE OUTPUT portable/${target}.objects CONTENT "\"$<JOIN:${objects},\"\n\">\"\n")
endforeach()

add_custom_target(portable
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${PROJECT_BINARY_DIR}/dist
    COMMAND ${CMAKE_COMMAND} -DCMAKE_INSTALL_PREFIX=${tree} -P cmake_install.cmake
    COMMAND ${PROJECT_SOURCE_DIR}/packaging/relink ${PROJECT_BINARY_DIR} ${tree}
    VERBATIM)
add_dependencies(portable installed)

add_custom_target(dist
    COMMAND tar -C dist --owner=0 --group=0 --numeric-owner --sort=name -czf ${release}.tar.gz ${release}
    COMMAND ${CMAKE_COMMAND} -E echo "wrote ${PROJECT_BINARY_DIR}/${release}.tar.gz"
    VERBATIM)
add_dependencies(dist portable)

add_custom_target(wheel
    COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/packaging/gpumem_wheel.py ${tree} ${PROJECT_BINARY_DIR}
    VERBATIM)
add_dependencies(wheel portable)

# The Debian package uses the system's libraries, so it is for the release that built it.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc)
string(REGEX MATCH "[0-9.]+" glibc "${glibc}")
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The gpumem project")
set(CPACK_PACKAGE_DESCRIPTION "Records an unmodified CUDA program into a trace, names the owner of each byte of GPU
memory and the line behind each failure, and replays the trace under other allocators.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libc6 (>= ${glibc}), libcjson1, libdw1, libelf1, liblzma5, libncursesw6, libsqlite3-0, libtinfo6, libunwind8, libzstd1, zlib1g")
include(CPack)
