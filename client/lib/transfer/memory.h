/* memcpy, with control over what stays in the processor's caches. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* All false is a plain memcpy. */
struct caching {
    bool streams;   /* Write with non-temporal stores, which skip the caches. */
    bool demotes;   /* Then push the source out of this core's own caches. */
    bool prefaults; /* Have the kernel supply the pages of the sink some way ahead of the copy. */
};

void memory_copy(char *to, const char *from, size_t size, struct caching caching);

/*
 * For the copy of `size` bytes to `to`, which is one of many that fill an array up to `end`: have
 * the kernel supply a share of the pages further on. The contents do not change.
 */
void memory_prefault(char *to, size_t size, const char *end);
