#include "engine/program_cache.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "expr/parse/parser.h"

/* Bounds the cache's memory. Beside a longer program's work, parsing it is nothing. */
enum { MAX_CACHED_BYTES = 2048 };

void program_cache_deinit(struct program_cache *cache)
{
    for (size_t i = 0; i < ARRAY_LEN(cache->by_hash); i++)
        program_unref(cache->by_hash[i]);
}

static bool program_has_text(const struct program *program, const char *text, size_t size)
{
    size_t own_size;
    const char *own = program_text(program, &own_size);

    return own_size == size && memcmp(own, text, size) == 0;
}

gpuc_status program_cache_get(struct program_cache *cache, const char *text, size_t size,
                              unsigned reading, struct program **program, struct error *err)
{
    uint64_t hash = XXH3_64bits(text, size) + reading;
    struct program **cached = &cache->by_hash[hash % ARRAY_LEN(cache->by_hash)];

    if (*cached && (*cached)->reading == reading && program_has_text(*cached, text, size)) {
        *program = program_ref(*cached);
        return GPUC_OK;
    }

    gpuc_status st = program_parse(text, size, reading, program, err);
    if (st == GPUC_OK && size <= MAX_CACHED_BYTES) {
        program_unref(*cached);
        *cached = program_ref(*program);
    }
    return st;
}
