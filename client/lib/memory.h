/* The processor's caches, and copies that go past them. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* memcpy with non-temporal stores, which spare the read of each line before it is written. */
void memory_stream(char *to, const char *from, size_t size);

/* Whether a buffer in steady use can stay in a cache that all the cores and the devices share. */
bool memory_fits_shared_cache(size_t size);
