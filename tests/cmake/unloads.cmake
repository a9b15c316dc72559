# They ask for one address, so that the second comes where the first was.
foreach(build FIRST SECOND)
    add_library(plugin_${build} MODULE programs/plugin.c)
    target_compile_definitions(plugin_${build} PRIVATE ${build})
    target_compile_options(plugin_${build} PRIVATE -g -O0 -fomit-frame-pointer -fno-sanitize=all)
    target_link_options(plugin_${build} PRIVATE LINKER:--build-id,-Ttext-segment=0x200000000000 -fno-sanitize=all)
    target_link_libraries(plugin_${build} PRIVATE standin_cuda)
endforeach()
