/*
 * A time by both clocks: the calendar's, to show, and the steady one, to measure from. Any thread.
 */
#pragma once

#include "wire/util.h"

#define NS_IN_MS UINT64_C(1000000)

struct moment {
    uint64_t calendar_us; /* Since 1970. */
    uint64_t steady_ns;   /* As clock_now_ns counts. */
};

static inline uint64_t calendar_now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static inline struct moment moment_now(void)
{
    return (struct moment){ calendar_now_us(), clock_now_ns() };
}

/* A delay for a libuv timer that is to fire at `due_ns`. It may still fire a little early. */
static inline uint64_t delay_ms_until(uint64_t due_ns)
{
    return (due_ns - min_u64(due_ns, clock_now_ns()) + NS_IN_MS - 1) / NS_IN_MS;
}
