# Builds the HTML report's template into the program: its markup, styles and scripts, with d3 and its licence.
find_file(GPUMEM_D3 d3.min.js PATH_SUFFIXES share/nodejs/d3/dist NO_CMAKE_FIND_ROOT_PATH DOC "d3, version 5 to 7")
find_file(GPUMEM_D3_LICENSE copyright PATH_SUFFIXES share/doc/node-d3 NO_CMAKE_FIND_ROOT_PATH)
if(NOT GPUMEM_D3 OR NOT GPUMEM_D3_LICENSE)
    message(FATAL_ERROR "d3.min.js or its licence is missing: they are in node-d3. ${advice} "
                        "-DGPUMEM_D3=FILE -DGPUMEM_D3_LICENSE=FILE names another copy.")
endif()
install(FILES ${GPUMEM_D3_LICENSE} DESTINATION share/doc/gpumem/third-party RENAME d3)

function(build_page_template template)
    set(folder ${PROJECT_SOURCE_DIR}/report/render/html/web)
    set(scripts shared.js data.js summary.js contents.js layers.js timeline.js flame.js segments.js
                strategies.js main.js)
    list(TRANSFORM scripts PREPEND ${folder}/)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
                 ${scripts} ${folder}/page.html ${folder}/page.css ${GPUMEM_D3})
    foreach(script ${scripts})
        file(READ ${script} text)
        string(APPEND SCRIPT "${text}")
    endforeach()
    file(READ ${folder}/page.css STYLE)
    file(READ ${GPUMEM_D3} D3)
    file(READ ${GPUMEM_D3_LICENSE} D3_LICENSE)
    string(REPLACE "&" "&amp;" D3_LICENSE "${D3_LICENSE}")
    string(REPLACE "<" "&lt;" D3_LICENSE "${D3_LICENSE}")
    # gpumem fills this one in.
    set(DATA "@DATA@")
    configure_file(${folder}/page.html ${template} @ONLY)
endfunction()

set(page_template ${PROJECT_BINARY_DIR}/generated/page.html)
build_page_template(${page_template})
target_sources(core PRIVATE report/render/html/template.S)
set_source_files_properties(report/render/html/template.S PROPERTIES
                            COMPILE_DEFINITIONS PAGE_TEMPLATE="${page_template}" OBJECT_DEPENDS ${page_template})
