/* Recently parsed programs, by their text. A zeroed struct is empty. Loop thread. */
#pragma once

#include "expr/program.h"

struct program_cache {
    struct program *by_hash[256]; /* A newcomer takes the place of whatever is there. */
};

void program_cache_deinit(struct program_cache *cache);

/* Gives the caller a reference. */
gpuc_status program_cache_get(struct program_cache *cache, const char *text, size_t size,
                              unsigned reading, struct program **program, struct error *err);
