/* A fair, recursive lock under the GIL; see fair_lock.h. */
#include "fair_lock.h"

/* It is on the heap, because Python ends a daemon thread at exit without unwinding its work. */
struct lock_waiter {
    TAILQ_ENTRY(lock_waiter) entry;
    unsigned long thread;
    PyThread_type_lock bell; /* Locked until the lock is handed over. */
    bool is_urgent;
    bool is_granted;
};

void fair_lock_init(struct fair_lock *lock)
{
    TAILQ_INIT(&lock->waiters);
}

bool fair_lock_is_mine(const struct fair_lock *lock)
{
    return lock->depth && lock->holder == PyThread_get_thread_ident();
}

bool fair_lock_try(struct fair_lock *lock)
{
    unsigned long thread = PyThread_get_thread_ident();

    if (lock->depth && lock->holder != thread)
        return false;
    lock->holder = thread;
    lock->depth++;
    return true;
}

uint32_t slice_ms(uint64_t deadline_ns)
{
    if (deadline_ns == NO_DEADLINE)
        return SLICE_MS;

    uint64_t left_ns = deadline_ns - min_u64(deadline_ns, clock_now_ns());
    return (uint32_t)min_u64((left_ns + 999999) / 1000000, SLICE_MS);
}

static void waiter_remove(struct fair_lock *lock, struct lock_waiter *waiter)
{
    TAILQ_REMOVE(&lock->waiters, waiter, entry);
    lock->n_urgent -= waiter->is_urgent;
}

static enum lock_outcome waiter_sleep(struct fair_lock *lock, struct lock_waiter *waiter,
                                      uint64_t deadline_ns)
{
    /* A signal's handler may wait on top of this wait, and then finds the lock by trying for it. */
    while (!waiter->is_granted && !fair_lock_try(lock)) {
        uint32_t sleep_ms = slice_ms(deadline_ns);

        if (!sleep_ms)
            return LOCK_LATE;

        PyThreadState *thread = PyEval_SaveThread();
        PyThread_acquire_lock_timed(waiter->bell, sleep_ms * 1000, true);
        PyEval_RestoreThread(thread);
        if (PyErr_CheckSignals() < 0)
            return LOCK_FAILED;
    }
    return LOCK_TAKEN;
}

enum lock_outcome fair_lock_take(struct fair_lock *lock, uint64_t deadline_ns, bool is_urgent)
{
    if (fair_lock_try(lock))
        return LOCK_TAKEN;

    struct lock_waiter *waiter = calloc(1, sizeof *waiter);
    if (!waiter || !(waiter->bell = PyThread_allocate_lock())) {
        free(waiter);
        PyErr_NoMemory();
        return LOCK_FAILED;
    }
    PyThread_acquire_lock(waiter->bell, NOWAIT_LOCK);
    waiter->thread = PyThread_get_thread_ident();
    waiter->is_urgent = is_urgent;
    lock->n_urgent += is_urgent;
    if (is_urgent)
        TAILQ_INSERT_HEAD(&lock->waiters, waiter, entry);
    else
        TAILQ_INSERT_TAIL(&lock->waiters, waiter, entry);

    enum lock_outcome outcome = waiter_sleep(lock, waiter, deadline_ns);
    if (!waiter->is_granted)
        waiter_remove(lock, waiter);
    else if (outcome != LOCK_TAKEN)
        fair_lock_release(lock);
    PyThread_free_lock(waiter->bell);
    free(waiter);
    return outcome;
}

void fair_lock_release(struct fair_lock *lock)
{
    struct lock_waiter *next = TAILQ_FIRST(&lock->waiters);

    if (--lock->depth || !next)
        return;
    /* Hand it over, or this thread, which has the GIL, could take it again and again. */
    waiter_remove(lock, next);
    lock->holder = next->thread;
    lock->depth = 1;
    next->is_granted = true;
    PyThread_release_lock(next->bell);
}

void fair_lock_after_fork(struct fair_lock *lock, unsigned long survivor)
{
    for (struct lock_waiter *waiter = TAILQ_FIRST(&lock->waiters); waiter;
         waiter = TAILQ_NEXT(waiter, entry))
        if (waiter->thread != survivor)
            waiter_remove(lock, waiter);
    if (lock->holder != survivor)
        lock->depth = 0;
}
