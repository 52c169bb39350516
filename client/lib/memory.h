/* Copies between ordinary memory and a staging ring, and what they leave in caches. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All false is a plain memcpy. */
struct caching {
    bool streams; /* Write with non-temporal stores, which skip the caches. */
    bool demotes; /* Then push the source out of this core's own caches. */
};

/* The quickest for a transfer of `size_bytes` through a ring of at most `ring_bytes`. */
struct caching caching_for_upload(uint64_t size_bytes, uint64_t ring_bytes, unsigned n_threads);
struct caching caching_for_download(uint64_t size_bytes, uint64_t ring_bytes, unsigned n_threads);

void memory_copy(char *to, const char *from, size_t size, struct caching caching);
