cmake_minimum_required(VERSION 3.16)
project(consumer C)
find_package(fusegraph 0.1 REQUIRED)

add_executable(with_shared conv_block.c)
target_link_libraries(with_shared fusegraph::fusegraph)
add_executable(with_static conv_block.c)
target_link_libraries(with_static fusegraph::static)
