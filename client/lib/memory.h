/* Copies memory past the caches. Any thread. */
#pragma once

#include <stddef.h>

/* memcpy with non-temporal stores, which spare the read of each line before it is written. */
void memory_stream(char *to, const char *from, size_t size);
