add_library(backend STATIC
  cpu.c device.c interp.c interp_ops.c interp_rows.c interp_tree.c job_queue.c memfd.c)
target_link_libraries(backend PUBLIC ir deps::uv)
