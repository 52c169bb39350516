add_subdirectory(wire)
