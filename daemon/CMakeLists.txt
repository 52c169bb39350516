# One library a folder. Each links only those below it.
add_library(daemon_base INTERFACE)
target_include_directories(daemon_base INTERFACE .)
target_link_libraries(daemon_base INTERFACE wire Threads::Threads)

foreach(layer service ir backend store expr engine server)
  add_subdirectory(${layer})
endforeach()

# An object library, so that the tests can link the same program with their hooks.
add_library(daemon_main OBJECT main.c)
target_link_libraries(daemon_main PUBLIC server)
if(TARGET cuda_backend)
  target_link_libraries(daemon_main PUBLIC cuda_backend)
  target_compile_definitions(daemon_main PUBLIC GPUSTAGE_HAS_CUDA)
endif()

add_executable(gpustaged)
target_link_libraries(gpustaged PRIVATE daemon_main)
