install(TARGETS gpumem RUNTIME DESTINATION bin)
install(TARGETS gpumem-recorder gpumem-audit LIBRARY DESTINATION lib/gpumem)
install(FILES ${shims} DESTINATION lib/gpumem/shims)
install(FILES README.md LICENSE DESTINATION share/doc/gpumem)
install(DIRECTORY docs DESTINATION share/doc/gpumem)
install(DIRECTORY samples DESTINATION share/gpumem)

if(GPUMEM_SCDOC)
    file(GLOB manuals CONFIGURE_DEPENDS man/*.scd)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/man)
    foreach(manual ${manuals})
        cmake_path(GET manual STEM LAST_ONLY name)
        set(page ${PROJECT_BINARY_DIR}/man/${name})
        add_custom_command(OUTPUT ${page} COMMAND ${GPUMEM_SCDOC} < ${manual} > ${page} DEPENDS ${manual})
        list(APPEND pages ${page})
    endforeach()
    add_custom_target(man ALL DEPENDS ${pages})
    install(FILES ${pages} DESTINATION share/man/man1)
endif()

add_custom_target(dist
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/dist ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
            gpumem-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR} ${GPUMEM_UNWIND_LIBRARY}
    VERBATIM)
add_dependencies(dist gpumem)
if(GPUMEM_SCDOC)
    add_dependencies(dist man)
endif()
