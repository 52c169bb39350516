#include "support/heap_faults.h"

#include <errno.h>
#include <stdlib.h>

/* A preloaded library takes glibc's own names. Otherwise the linker sends the calls here. */
#ifdef HEAP_FAULTS_PRELOADED
#define OURS(name) name
#define REAL(name) __libc_##name
#else
#define OURS(name) __wrap_##name
#define REAL(name) __real_##name
#endif

#define STAND_IN(name, parameters, arguments) \
    void *REAL(name) parameters;              \
    void *OURS(name) parameters;              \
    void *OURS(name) parameters               \
    {                                         \
        if (!heap_fault_fires(#name))         \
            return REAL(name) arguments;      \
        errno = ENOMEM;                       \
        return NULL;                          \
    }

STAND_IN(malloc, (size_t size), (size))
STAND_IN(calloc, (size_t nmemb, size_t size), (nmemb, size))
STAND_IN(realloc, (void *ptr, size_t size), (ptr, size))

/* glibc's calls realloc, where a preloaded library sees it and the linker does not. */
#ifndef HEAP_FAULTS_PRELOADED
STAND_IN(reallocarray, (void *ptr, size_t nmemb, size_t size), (ptr, nmemb, size))
#endif
