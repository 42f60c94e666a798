cmake_minimum_required(VERSION 3.18)
project(cruller_particles C)

find_package(Cruller REQUIRED)
find_package(PNG REQUIRED)
find_package(Vulkan REQUIRED)
find_program(GLSLANG glslangValidator REQUIRED)

# Each shader becomes an array in a header.
foreach(stage vert frag)
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/stars.${stage})
    add_custom_command(OUTPUT stars.${stage}.h DEPENDS ${source}
                       COMMAND ${GLSLANG} -V --quiet --vn stars_${stage} -o stars.${stage}.h ${source})
endforeach()

add_executable(particles main.c renderer.c stars.vert.h stars.frag.h)
target_include_directories(particles PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(particles PRIVATE Cruller::OpenCL PNG::PNG Vulkan::Vulkan)
