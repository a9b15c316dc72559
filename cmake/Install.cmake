# `installed` builds all that an installation holds.
add_custom_target(installed)
add_dependencies(installed gpumem)

install(TARGETS gpumem RUNTIME DESTINATION bin)
install(TARGETS gpumem-recorder gpumem-audit LIBRARY DESTINATION lib/gpumem)
install(FILES ${shims} DESTINATION lib/gpumem/shims)
install(FILES cmd/doctor/probe.py DESTINATION lib/gpumem)
install(FILES README.md LICENSE DESTINATION share/doc/gpumem)
install(DIRECTORY docs DESTINATION share/doc/gpumem)
install(DIRECTORY samples DESTINATION share/gpumem PATTERN __pycache__ EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gpumemConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES packaging/gpumemConfig.cmake packaging/run-test.sh ${PROJECT_BINARY_DIR}/gpumemConfigVersion.cmake
        DESTINATION lib/cmake/gpumem)

set(completions ${PROJECT_BINARY_DIR}/completions)
add_custom_command(OUTPUT ${completions}/gpumem DEPENDS gpumem packaging/completions.py
    COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/packaging/completions.py $<TARGET_FILE:gpumem> ${completions})
add_custom_target(completion ALL DEPENDS ${completions}/gpumem)
add_dependencies(installed completion)
install(FILES ${completions}/gpumem DESTINATION share/bash-completion/completions)
install(FILES ${completions}/_gpumem DESTINATION share/zsh/vendor-completions)
install(FILES ${completions}/gpumem.fish DESTINATION share/fish/vendor_completions.d)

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
    add_dependencies(installed man)
    install(FILES ${pages} DESTINATION share/man/man1)
endif()
