cmake_minimum_required(VERSION 3.16)
project(cruller_examples C)

find_package(Cruller REQUIRED)
find_package(Threads REQUIRED)

add_executable(engine_loop engine_loop.c)
target_link_libraries(engine_loop PRIVATE Cruller::OpenCL)

add_executable(own_threads own_threads.c)
target_link_libraries(own_threads PRIVATE Cruller::OpenCL Threads::Threads)
