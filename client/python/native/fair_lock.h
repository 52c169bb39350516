/*
 * Gives a connection to one thread at a time, first come, first served. It is a recursive lock
 * whose state the GIL guards, so taking it when it is free costs no atomic operation. A thread that
 * waits for it lets go of the GIL, and still runs the handlers of signals.
 */
#pragma once

#include <sys/queue.h>

#include "support.h"

/* The longest that a thread stays in C at a time, and so delays a signal's handler or a cancel. */
enum { SLICE_MS = 100 };

#define NO_DEADLINE UINT64_MAX

struct fair_lock {
    unsigned long holder; /* A thread's identifier, unless `depth` is 0. */
    unsigned depth;
    unsigned n_urgent; /* Threads that wait in order to cancel. The holder should do so for them. */
    TAILQ_HEAD(, lock_waiter) waiters;
};

enum lock_outcome {
    LOCK_TAKEN,
    LOCK_LATE,   /* The deadline has passed. No exception is set. */
    LOCK_FAILED, /* An exception is set. */
};

void fair_lock_init(struct fair_lock *lock);

bool fair_lock_is_mine(const struct fair_lock *lock);

/* Take it if it is free, or is this thread's already. */
bool fair_lock_try(struct fair_lock *lock);

/* Wait for it. An urgent thread goes ahead of all who are waiting. */
enum lock_outcome fair_lock_take(struct fair_lock *lock, uint64_t deadline_ns, bool is_urgent);

void fair_lock_release(struct fair_lock *lock);

/* In a child of fork: forget every thread but `survivor`. */
void fair_lock_after_fork(struct fair_lock *lock, unsigned long survivor);

/* The time to wait next: up to the deadline, and at most SLICE_MS. It is 0 once that has passed. */
uint32_t slice_ms(uint64_t deadline_ns);
