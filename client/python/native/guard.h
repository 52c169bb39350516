/*
 * A guard makes a gpuc_conn safe among Python's threads, signals, garbage collector and forks.
 *
 * A thread has the lock from guard_enter to guard_leave. Within that it calls the library between
 * guard_drop_gil and guard_take_gil, for no longer than a slice where it can help it. Python code
 * that runs between two such calls, as a signal's handler does, may enter again. A finalizer can
 * run on any thread at any time, so its work is put off until nobody has the lock.
 */
#pragma once

#include "fair_lock.h"

struct guard;
typedef void chore_fn(struct guard *guard, void *pointer);

struct guard {
    gpuc_conn *conn; /* NULL before the first use, and once it is closed. */
    gpuc_options options;
    PyObject *kept; /* What the options point to. */
    bool is_closed;

    size_t n_refs;
    size_t n_users; /* Those of the references that need the socket, which closes with the last. */

    struct fair_lock lock;
    PyThreadState *thread; /* While the holder of the lock is in the library. Otherwise NULL. */
    PyObject *raised; /* By a progress callback, since an exception cannot cross the library. */
    SLIST_HEAD(, chore) chores;

    unsigned long n_forks; /* That the state has been adapted to. */
    unsigned era;          /* It goes up when a child of fork has to give up the parent's `conn`. */

    /* These are pipeline.c's. */
    TAILQ_HEAD(future_list, py_future) pending;
    unsigned n_pending;
    uint64_t n_submitted, n_finished;
    bool has_parents_requests; /* Those that are pending were submitted before a fork. */
};

bool guards_init(void);

/* It has one user, and connects when it is first used. It takes over `kept`. */
struct guard *guard_new(const gpuc_options *options, PyObject *kept);

struct guard *guard_ref(struct guard *guard, bool is_user);
void guard_unref(struct guard *guard, bool is_user);

/* Adapt it to a fork, if there has been one. Entering does this too. */
void guard_check_fork(struct guard *guard);

/* When a request's time is up, if it starts now. A `timeout_ms` of 0 is the connection's. */
uint64_t guard_deadline(const struct guard *guard, uint64_t timeout_ms);

/* Take the lock, as fair_lock_take does. The connection may be closed, or not made yet. */
enum lock_outcome guard_lock(struct guard *guard, uint64_t deadline_ns, bool is_urgent);

/* Take the lock, and have `conn` ready. It raises TimedOutError if the deadline passes first. */
bool guard_enter(struct guard *guard, uint64_t deadline_ns);

/* With the lock: have `conn` ready. Python code that has run since entering may have closed it. */
bool guard_connect(struct guard *guard);

/* Any exception that is set stays so. */
void guard_leave(struct guard *guard);

void guard_drop_gil(struct guard *guard);
void guard_take_gil(struct guard *guard);

/* After a call of the library: raise what a callback raised during it, or else its failure. */
bool guard_check(struct guard *guard, gpuc_status status);

/* Call a progress callback. This runs within the library, without the GIL. */
void guard_report(struct guard *guard, PyObject *callback, uint64_t done_bytes,
                  uint64_t total_bytes);

/* For a finalizer: call `run` with the lock, at once if nobody has that, and else afterwards. */
void guard_defer(struct guard *guard, chore_fn *run, void *pointer);

/* With the lock, and with nothing pending. */
void guard_close(struct guard *guard);
