cmake_minimum_required(VERSION 3.16)
project(generate C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(LACUNA REQUIRED IMPORTED_TARGET lacuna)

add_executable(generate generate.c)
target_link_libraries(generate PkgConfig::LACUNA)
