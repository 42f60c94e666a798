cmake_minimum_required(VERSION 3.16)
project(engine_loop C)

find_package(Cruller REQUIRED)

add_executable(engine_loop engine_loop.c)
target_link_libraries(engine_loop PRIVATE Cruller::OpenCL)
