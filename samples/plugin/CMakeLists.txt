cmake_minimum_required(VERSION 3.20)
project(size_classes LANGUAGES C)

find_package(gpumem REQUIRED)

add_library(size_classes MODULE size_classes.c)
set_target_properties(size_classes PROPERTIES PREFIX "")
target_link_libraries(size_classes PRIVATE gpumem::plugin)
