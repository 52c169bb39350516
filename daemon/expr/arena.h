/* Memory that is handed out in order, and freed all at once. One thread at a time. */
#pragma once

#include <stddef.h>

/* A zeroed one is empty. To start in memory of your own, aligned as malloc's, set the first two. */
struct arena {
    char *next;
    size_t n_left;
    struct arena_chunk *chunks;
    size_t total_bytes; /* Taken from malloc. */
};

void *arena_alloc(struct arena *arena, size_t size_bytes); /* Not zeroed. NULL: no memory. */
void arena_deinit(struct arena *arena);
