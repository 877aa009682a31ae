cmake_minimum_required(VERSION 3.13)
project(app C CXX)

find_package(geok 99 QUIET)
if(geok_FOUND)
  message(FATAL_ERROR "geok ${geok_VERSION} passed for version 99")
endif()
find_package(geok 0.1 REQUIRED)

add_executable(app_c app.c)
target_link_libraries(app_c PRIVATE geok::geok)

configure_file(app.c app.cpp COPYONLY)
add_executable(app_static_cxx ${CMAKE_CURRENT_BINARY_DIR}/app.cpp)
target_link_libraries(app_static_cxx PRIVATE geok::static)
