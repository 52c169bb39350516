add_library(store STATIC
  access.c allocation.c block.c bounce.c catalog.c extents.c heap.c journal.c lock.c name.c pool.c
  quota.c recover.c segment.c store.c vector.c)
target_link_libraries(store PUBLIC backend service)
