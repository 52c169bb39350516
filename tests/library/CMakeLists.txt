# Cases in C for tests/e2e/test_library.py, which gives each a daemon.
add_executable(library_cases case.c allocations.c cpus.c failures.c order.c requests.c threads.c
                             transfers.c)
target_link_libraries(library_cases PRIVATE gpuclient_static heap_faults)
target_link_options(library_cases PRIVATE LINKER:--wrap=sched_getaffinity)

# The same for the C++ header, and tests/e2e/test_cpp.py.
add_executable(library_cpp_cases cases.cpp)
target_link_libraries(library_cpp_cases PRIVATE gpuclient_static)
