# gpustaged-hooked is the daemon's own code, with hooks put between its parts by the linker.
add_executable(gpustaged-hooked backend_hooks.c call_hooks.c disk_hooks.c hook.c)
target_link_libraries(gpustaged-hooked PRIVATE daemon_main heap_faults)

set(wrapped
    msgpack_zone_init msgpack_zone_malloc_expand msgpack_unpack pwrite socket_send rings_write
    folder_open openat pwritev preadv fallocate ftruncate unlinkat renameat fsync fdatasync syncfs
    supervisor_store supervisor_forget journal_append journal_step_rewrite store_mark_dirty
    checkpoint_tidy getpwuid_r getpwnam_r getgrgid_r cpu_backend_open)
if(TARGET cuda_backend)
  list(APPEND wrapped cuda_backend_open compiler_init)
  add_library(trap STATIC trap.cu)
  target_link_libraries(trap PUBLIC CUDA::cudart_static)
  target_link_libraries(gpustaged-hooked PRIVATE trap)
endif()
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(gpustaged-hooked PRIVATE ${wrapped})
