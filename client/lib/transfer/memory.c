/* memcpy, with control over what stays in the processor's caches. Any thread. */
#include "lib/transfer/memory.h"

#include <string.h>
#include <sys/mman.h>

#include "wire/util.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum { LINE_BYTES = 64, PAGE_BYTES = 4096, N_PAGES = 4, BLOCK_BYTES = N_PAGES * PAGE_BYTES };

__attribute__((target("avx"))) static inline void line_stream(char *to, const char *from)
{
    __m256i low = _mm256_loadu_si256((const void *)from);
    __m256i high = _mm256_loadu_si256((const void *)(from + sizeof low));

    _mm256_stream_si256((void *)to, low);
    _mm256_stream_si256((void *)(to + sizeof low), high);
}

/* The processor prefetches within a page, so several pages at once keep more reads in flight. */
__attribute__((target("avx"))) static void lines_stream(char *to, const char *from, size_t size)
{
    size_t at = 0;

    for (; size - at >= BLOCK_BYTES; at += BLOCK_BYTES)
        for (size_t line = at; line < at + PAGE_BYTES; line += LINE_BYTES)
            for (size_t i = line; i < line + BLOCK_BYTES; i += PAGE_BYTES)
                line_stream(to + i, from + i);
    for (; at < size; at += LINE_BYTES)
        line_stream(to + at, from + at);
    _mm_sfence(); /* The atomic that reports the chunk done does not order streaming stores. */
}

static void memory_stream(char *to, const char *from, size_t size)
{
    size_t head = min_u64(size, -(uintptr_t)to % LINE_BYTES);
    size_t body = __builtin_cpu_supports("avx") ? (size - head) / LINE_BYTES * LINE_BYTES : 0;

    memcpy(to, from, head);
    if (body)
        lines_stream(to + head, from + head, body);
    memcpy(to + head + body, from + head + body, size - head - body);
}

/* CLDEMOTE is only a hint, and a processor that lacks it runs it as a no-op. */
__attribute__((target("cldemote"))) static void memory_demote(const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += LINE_BYTES)
        _cldemote((void *)(bytes + at));
}

#else

static void memory_stream(char *to, const char *from, size_t size)
{
    memcpy(to, from, size);
}

static void memory_demote(const char *bytes, size_t size)
{
    (void)bytes;
    (void)size;
}

#endif

/*
 * Several threads copy into one huge page at once. If it is new, each of them faults and clears
 * 2 MiB, and all but one throw that away. So the copy that starts a huge page asks for a later one,
 * which is then cleared once, by a thread that nobody waits for yet.
 */
void memory_prefault(char *to, size_t size, const char *end)
{
    enum { HUGE_BYTES = 2 << 20, LEAD_BYTES = 32 << 20 };
    size_t left = (size_t)(end - to);

    for (size_t at = -(uintptr_t)to % HUGE_BYTES; at < size && at + LEAD_BYTES < left;
         at += HUGE_BYTES)
        madvise(to + at + LEAD_BYTES, min_u64(HUGE_BYTES, left - at - LEAD_BYTES),
                MADV_POPULATE_WRITE);
}

void memory_copy(char *to, const char *from, size_t size, struct caching caching)
{
    if (caching.streams)
        memory_stream(to, from, size);
    else
        memcpy(to, from, size);
    if (caching.demotes)
        memory_demote(from, size);
}
