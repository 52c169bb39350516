/* A gpuc_conn among threads, signals, finalizers and forks; see guard.h. */
#include "guard.h"

#include <pthread.h>

#include "library.h"

struct chore {
    SLIST_ENTRY(chore) entry;
    chore_fn *run;
    void *pointer;
};

/* Forks */

static unsigned long n_forks, forking_thread;

/*
 * This runs in the child of any fork, perhaps without the GIL, so the real work is left for later.
 */
static void note_fork(void)
{
    n_forks++;
    forking_thread = (unsigned long)pthread_self();
}

bool guards_init(void)
{
    return pthread_atfork(NULL, NULL, note_fork) == 0 || PyErr_NoMemory();
}

void guard_check_fork(struct guard *guard)
{
    if (guard->n_forks == n_forks)
        return;
    guard->n_forks = n_forks;
    guard->has_parents_requests = true;
    if (guard->thread && guard->lock.holder != forking_thread) {
        /* Another thread was in the library, whose state may be half changed. Leak all of that. */
        guard->thread = NULL;
        guard->conn = NULL;
        guard->era++;
        SLIST_INIT(&guard->chores);
    }
    fair_lock_after_fork(&guard->lock, forking_thread);
}

/* Calling the library */

void guard_drop_gil(struct guard *guard)
{
    guard->thread = PyThreadState_Get();
    PyEval_SaveThread();
}

void guard_take_gil(struct guard *guard)
{
    PyEval_RestoreThread(guard->thread);
    guard->thread = NULL;
}

bool guard_check(struct guard *guard, gpuc_status status)
{
    if (guard->raised) {
        exception_raise(guard->raised);
        Py_CLEAR(guard->raised);
        return false;
    }
    return status == GPUC_OK || raise_status(status, "%s", library.message(guard->conn));
}

void guard_report(struct guard *guard, PyObject *callback, uint64_t done_bytes,
                  uint64_t total_bytes)
{
    PyEval_RestoreThread(guard->thread);
    if (!guard->raised) {
        PyObject *ignored = PyObject_CallFunction(callback, "KK", done_bytes, total_bytes);

        guard->raised = ignored ? NULL : exception_take();
        Py_XDECREF(ignored);
    }
    PyEval_SaveThread();
}

bool guard_connect(struct guard *guard)
{
    gpuc_conn *conn;

    if (guard->conn)
        return true;
    if (guard->is_closed)
        return raise_status(GPUC_E_DISCONNECTED, "the connection is closed");

    guard_drop_gil(guard);
    gpuc_status st = library_is_first_release()
                         ? library.connect(&guard->options, &conn)
                         : library.connect_with_dtypes(GPUC_LAST_DTYPE, &guard->options, &conn);
    guard_take_gil(guard);
    if (st == GPUC_OK) {
        guard->conn = conn;
        return true;
    }
    raise_status(st, "%s", library.message(conn));
    library.close(conn);
    return false;
}

void guard_close(struct guard *guard)
{
    gpuc_conn *conn = guard->conn;

    guard->is_closed = true;
    guard->conn = NULL;
    guard_drop_gil(guard);
    library.close(conn);
    guard_take_gil(guard);
}

/* The lock */

uint64_t guard_deadline(const struct guard *guard, uint64_t timeout_ms)
{
    timeout_ms = timeout_ms ? timeout_ms : guard->options.timeout_ms;
    if (!timeout_ms || timeout_ms >= GPUC_FOREVER)
        return NO_DEADLINE;
    return clock_now_ns() + timeout_ms * 1000000;
}

enum lock_outcome guard_lock(struct guard *guard, uint64_t deadline_ns, bool is_urgent)
{
    guard_check_fork(guard);
    if (guard->thread && fair_lock_is_mine(&guard->lock)) {
        raise_status(GPUC_E_INVALID, "a progress callback may not use its connection");
        return LOCK_FAILED;
    }
    return fair_lock_take(&guard->lock, deadline_ns, is_urgent);
}

bool guard_enter(struct guard *guard, uint64_t deadline_ns)
{
    enum lock_outcome outcome = guard_lock(guard, deadline_ns, false);

    if (outcome == LOCK_LATE)
        raise_status(GPUC_E_TIMEOUT, "the time ran out while another thread had the connection");
    if (outcome != LOCK_TAKEN)
        return false;
    if (guard_connect(guard))
        return true;
    guard_leave(guard);
    return false;
}

static void chore_run(struct guard *guard, chore_fn *run, void *pointer)
{
    PyObject *type, *value, *traceback;

    PyErr_Fetch(&type, &value, &traceback);
    run(guard, pointer);
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(NULL);
    PyErr_Restore(type, value, traceback);
}

void guard_leave(struct guard *guard)
{
    while (guard->lock.depth == 1 && !SLIST_EMPTY(&guard->chores)) {
        struct chore *chore = SLIST_FIRST(&guard->chores);

        SLIST_REMOVE_HEAD(&guard->chores, entry);
        chore_run(guard, chore->run, chore->pointer);
        free(chore);
    }
    fair_lock_release(&guard->lock);
}

void guard_defer(struct guard *guard, chore_fn *run, void *pointer)
{
    guard_check_fork(guard);
    if (!guard->lock.depth) {
        fair_lock_try(&guard->lock);
        chore_run(guard, run, pointer);
        guard_leave(guard);
        return;
    }

    struct chore *chore = malloc(sizeof *chore);
    if (!chore)
        return; /* A finalizer has nobody to tell, so what it would have freed leaks. */
    *chore = (struct chore){ .run = run, .pointer = pointer };
    SLIST_INSERT_HEAD(&guard->chores, chore, entry);
}

/* Its life */

struct guard *guard_new(const gpuc_options *options, PyObject *kept)
{
    struct guard *guard = calloc(1, sizeof *guard);

    if (!guard) {
        Py_DECREF(kept);
        return (void *)PyErr_NoMemory();
    }
    guard->options = *options;
    guard->kept = kept;
    guard->n_forks = n_forks;
    fair_lock_init(&guard->lock);
    TAILQ_INIT(&guard->pending);
    return guard_ref(guard, true);
}

struct guard *guard_ref(struct guard *guard, bool is_user)
{
    guard->n_refs++;
    guard->n_users += is_user;
    return guard;
}

static void close_unused(struct guard *guard, void *unused)
{
    (void)unused;
    guard_close(guard);
}

void guard_unref(struct guard *guard, bool is_user)
{
    if (is_user && !--guard->n_users)
        guard_defer(guard, close_unused, NULL);
    if (--guard->n_refs)
        return;
    Py_XDECREF(guard->kept);
    Py_XDECREF(guard->raised);
    free(guard);
}
