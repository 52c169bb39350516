/* A check for code that runs under a fuzzer, where an abort is the report. It survives NDEBUG. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : require_fail(__FILE__, __LINE__, #condition))

static inline _Noreturn void require_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}
