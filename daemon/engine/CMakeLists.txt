add_library(engine STATIC
  engine.c eval.c eval_results.c eval_run.c lease.c names.c program_cache.c read.c task.c transfer.c
  txn.c wait.c write.c write_elements.c write_mapped.c write_rows.c)
target_link_libraries(engine PUBLIC expr store)
