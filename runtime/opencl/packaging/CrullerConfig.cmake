# Defines Cruller::OpenCL: the OpenCL API, linked directly, with no loader. It finds the rest of the installation
# from its own place, so that the tree can be moved.
get_filename_component(_cruller_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)

find_path(Cruller_OPENCL_INCLUDE_DIR CL/cl.h)
if(NOT Cruller_OPENCL_INCLUDE_DIR)
    set(Cruller_FOUND FALSE)
    set(Cruller_NOT_FOUND_MESSAGE "Cruller needs Khronos's CL/cl.h; Debian has it in opencl-c-headers.")
elseif(NOT TARGET Cruller::OpenCL)
    add_library(Cruller::OpenCL SHARED IMPORTED)
    set_target_properties(Cruller::OpenCL PROPERTIES
        IMPORTED_LOCATION "${_cruller_prefix}/lib/libcruller_opencl.so"
        IMPORTED_SONAME libcruller_opencl.so
        INTERFACE_INCLUDE_DIRECTORIES "${_cruller_prefix}/include;${Cruller_OPENCL_INCLUDE_DIR}")
endif()

unset(_cruller_prefix)
