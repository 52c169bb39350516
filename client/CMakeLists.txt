add_subdirectory(wire)
add_subdirectory(lib)
add_subdirectory(gpuctl)
