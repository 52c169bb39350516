/* Copies memory past the caches. Any thread. */
#pragma once

#include <stddef.h>

/* memcpy with non-temporal stores, which spare the read of each line that is about to be written.
 */
void memory_stream(char *to, const char *from, size_t size);
