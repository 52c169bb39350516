/* Preloaded, it fails allocation number $FAILING_ALLOCATION, and says so on standard error. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's own allocator. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

static bool fails(void)
{
    static const char note[] = "an allocation failed\n";
    static atomic_long count;
    const char *chosen = getenv("FAILING_ALLOCATION");

    if (!chosen || ++count != strtol(chosen, NULL, 10))
        return false;
    (void)!write(STDERR_FILENO, note, sizeof note - 1);
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return fails() ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return fails() ? NULL : __libc_realloc(ptr, size);
}
