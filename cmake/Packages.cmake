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
