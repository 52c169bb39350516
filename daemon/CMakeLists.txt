# One library a folder. Each links only those below it.
add_library(daemon_base INTERFACE)
target_include_directories(daemon_base INTERFACE .)
target_link_libraries(daemon_base INTERFACE wire Threads::Threads)

add_subdirectory(backend)
add_subdirectory(service)
