add_library(backend STATIC job_queue.c)
target_link_libraries(backend PUBLIC daemon_base)
