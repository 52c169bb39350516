/*
 * Keeps the staging buffers of recent transfers mapped. A staging buffer is borrowed for one
 * transfer, but the daemon tends to lend the same pinned segment again, and mapping it costs more
 * than copying through it. Runs on the thread that uses the connection.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* All zero is empty. Segment ids hold for one run of the daemon, so clear it with the socket. */
struct staging_cache {
    struct staging_map {
        uint64_t segment;
        char *bytes;
        size_t size_bytes;
    } maps[4]; /* The most recently used comes first. */
};

/* The segment that was used last, if `size_bytes` of it are mapped. Otherwise 0. */
static inline uint64_t staging_cache_latest(const struct staging_cache *cache, size_t size_bytes)
{
    return cache->maps[0].size_bytes >= size_bytes ? cache->maps[0].segment : 0;
}

/*
 * The start of a segment, which is valid until the next call. NULL if it cannot be mapped. `fd` is
 * used only if it is not mapped already.
 */
char *staging_cache_map(struct staging_cache *cache, uint64_t segment, int fd, size_t size_bytes);
void staging_cache_clear(struct staging_cache *cache);
