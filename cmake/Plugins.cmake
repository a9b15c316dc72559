# What a plug-in is built against: one header, found by pkg-config or by find_package. Both files go by their own
# place, so an installation can be moved.
add_library(plugin INTERFACE)
add_library(gpumem::plugin ALIAS plugin)
target_include_directories(plugin INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/replay/include> $<INSTALL_INTERFACE:include>)

install(DIRECTORY replay/include/ DESTINATION include)
install(TARGETS plugin EXPORT gpumemPlugin)
install(EXPORT gpumemPlugin NAMESPACE gpumem:: DESTINATION lib/cmake/gpumem)

file(CONFIGURE OUTPUT gpumem.pc @ONLY CONTENT [[
prefix=${pcfiledir}/../..
includedir=${prefix}/include

Name: gpumem
Description: The interface of gpumem's strategy plug-ins
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
]])
install(FILES ${PROJECT_BINARY_DIR}/gpumem.pc DESTINATION lib/pkgconfig)
