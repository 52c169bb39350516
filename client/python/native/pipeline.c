/* Submits requests, and takes in their answers; see pipeline.h. */
#include "pipeline.h"

#include <stdio.h>

#include "library.h"
#include "wire/limits.h"

/* The list is in the order of submission. A future that goes on to read returns to its place. */
static void pending_insert(struct py_future *future)
{
    struct guard *guard = future->guard;
    struct py_future *before = TAILQ_LAST(&guard->pending, future_list);

    while (before && before->serial > future->serial)
        before = TAILQ_PREV(before, future_list, entry);
    if (before)
        TAILQ_INSERT_AFTER(&guard->pending, before, future, entry);
    else
        TAILQ_INSERT_HEAD(&guard->pending, future, entry);
    guard->n_pending++;
}

static void pending_remove(struct py_future *future)
{
    TAILQ_REMOVE(&future->guard->pending, future, entry);
    future->guard->n_pending--;
}

static void future_begin(struct py_future *future)
{
    Py_INCREF(&future->ob_base);
    future->serial = future->guard->n_submitted++;
    future->is_pending = true;
    pending_insert(future);
}

/* It must be out of the list. This may free it. */
static void future_finish(struct py_future *future)
{
    future->guard->n_finished++;
    future->is_pending = false;
    Py_DECREF(&future->ob_base);
}

void pipeline_check_fork(struct guard *guard)
{
    guard_check_fork(guard);
    if (!guard->has_parents_requests || guard->thread)
        return;

    /* Finalizers may run below and submit requests, which are the child's own. */
    uint64_t n_parents = guard->n_submitted;
    struct py_future *future;
    guard->has_parents_requests = false;
    while ((future = TAILQ_FIRST(&guard->pending)) && future->serial < n_parents) {
        pending_remove(future);
        future_finish(future);
    }
}

/* Sending */

static void report_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    struct py_future *future = context;

    guard_report(future->guard, future->progress, done_bytes, total_bytes);
}

/* Submit the future's request, or the read of one of its values. This runs without the GIL. */
static gpuc_status submit_for(struct py_future *future, gpuc_request *fields)
{
    fields->tag = future;
    fields->progress = future->progress ? report_progress : NULL;
    return library.submit(future->guard->conn, fields);
}

/* The request as it is to be submitted, with the time that is left to it. */
static gpuc_request fields_for(const struct py_future *future, uint64_t deadline_ns)
{
    gpuc_request fields = future->request->fields;

    if (future->request->fetches && !library_is_first_release())
        fields.flags |= GPUC_READ_NEXT;
    fields.timeout_ms = GPUC_FOREVER;
    if (deadline_ns != NO_DEADLINE)
        fields.timeout_ms = (deadline_ns - min_u64(deadline_ns, clock_now_ns())) / 1000000 + 1;
    return fields;
}

/* Receiving */

/* Fetch values until a read is under way, which gives FETCH_READ, or none is left. */
static enum fetch_step fetch_more(struct py_future *future)
{
    struct guard *guard = future->guard;
    enum fetch_step step;
    gpuc_request read;

    while ((step = fetch_advance(&future->fetch, future->request, future->reply, future->progress,
                                 &read)) == FETCH_READ) {
        if (!guard_connect(guard))
            return FETCH_FAILED;
        read.timeout_ms = future->timeout_ms;
        if (future->reply->result->n_values != 1 && !library_is_first_release())
            read.flags = GPUC_READ_NEXT;
        guard_drop_gil(guard);
        gpuc_status st = submit_for(future, &read);
        guard_take_gil(guard);
        if (st == GPUC_OK)
            break;
        if (!fetch_end_read(&future->fetch, future->reply, st, library.message(guard->conn)))
            return FETCH_FAILED;
    }
    return step;
}

/* Give a result to its future. A future that does not go on to read a value is done. */
static bool deliver(struct guard *guard, gpuc_result *result, bool may_read)
{
    struct py_future *future = result->tag;
    enum fetch_step step = FETCH_DONE;
    gpuc_request unsent;
    bool is_taken;

    /*
     * What follows may run Python code that uses the connection: a finalizer, or a signal's
     * handler. That must not wait for this future, of which the library has nothing at the moment.
     */
    pending_remove(future);
    may_read &= !future->is_withdrawn;
    if (future->reply) {
        is_taken = fetch_end_read(&future->fetch, future->reply, result->status, result->message);
        library.result_free(result);
    } else {
        is_taken =
            (future->reply = reply_adopt(guard, result, future->timeout_ms, future->progress));
    }

    if (is_taken && future->request->fetches && may_read)
        step = fetch_more(future);
    else if (is_taken && future->request->fetches)
        step = fetch_advance(&future->fetch, future->request, future->reply, false, &unsent);
    if (step == FETCH_READ && may_read)
        pending_insert(future);
    else
        future_finish(future);
    return is_taken && step != FETCH_FAILED;
}

/* Deal with what gpuc_next gave. */
static bool receive(struct guard *guard, gpuc_status st, gpuc_result *result, bool may_read)
{
    if (st == GPUC_OK && !deliver(guard, result, may_read))
        return false;
    return guard_check(guard, st == GPUC_E_PENDING ? GPUC_OK : st);
}

/* Take the oldest answer, if it comes in time. Something must be pending. */
static bool take_one(struct guard *guard, uint32_t timeout_ms, bool may_read, bool *was_there)
{
    gpuc_result *result;

    guard_drop_gil(guard);
    gpuc_status st = library.next(guard->conn, timeout_ms, &result);
    guard_take_gil(guard);
    *was_there = st == GPUC_OK;
    return receive(guard, st, result, may_read);
}

/* Cancelling */

bool pipeline_cancel(struct guard *guard)
{
    PyObject *first = NULL;
    bool was_there = false;

    /* Whatever is raised on the way, go on until the library has let go of every request. */
    for (pipeline_check_fork(guard); guard->n_pending; pipeline_check_fork(guard)) {
        /* This is needed again only if a finalizer has submitted a request meanwhile. */
        if (!was_there) {
            guard_drop_gil(guard);
            library.cancel(guard->conn);
            guard_take_gil(guard);
        }
        if (take_one(guard, 0, false, &was_there))
            continue;

        PyObject *exception = exception_take();
        if (first)
            Py_DECREF(exception);
        else
            first = exception;
    }
    if (!first)
        return true;
    exception_raise(first);
    Py_DECREF(first);
    return false;
}

bool pipeline_withdraw(struct py_future *future)
{
    struct guard *guard = future->guard;

    pipeline_check_fork(guard);
    future->is_withdrawn = true;
    if (!future->is_pending || !library.withdraw)
        return true;
    guard_drop_gil(guard);
    library.withdraw(guard->conn, future);
    guard_take_gil(guard);
    return guard_check(guard, GPUC_OK);
}

/* Cancel all, because of the exception that is set. That stays set, and this gives false. */
static bool cancel_for_exception(struct guard *guard)
{
    PyObject *type, *value, *traceback;

    PyErr_Fetch(&type, &value, &traceback);
    pipeline_cancel(guard);
    PyErr_Restore(type, value, traceback);
    return false;
}

/* Waiting */

/* Wait for one slice, after attending to signals and to the threads that want to cancel. */
static bool take_or_wait(struct guard *guard, uint64_t deadline_ns, bool *was_there)
{
    *was_there = false;
    if (PyErr_CheckSignals() < 0)
        return false;
    if (guard->lock.n_urgent)
        return pipeline_cancel(guard);
    pipeline_check_fork(guard);
    return !guard->n_pending || take_one(guard, slice_ms(deadline_ns), true, was_there);
}

bool pipeline_poll(struct guard *guard, uint64_t deadline_ns)
{
    uint64_t n_finished = guard->n_finished;
    bool was_there = true;

    pipeline_check_fork(guard);
    while (guard->n_pending && guard->n_finished == n_finished && slice_ms(deadline_ns))
        if (!take_or_wait(guard, deadline_ns, &was_there))
            return false;
    while (guard->n_pending && was_there)
        if (!take_one(guard, 0, true, &was_there))
            return false;
    return true;
}

bool pipeline_await(struct py_future *future)
{
    bool was_there;

    while (future->is_pending) {
        if (!future->guard->n_pending)
            return raise_status(GPUC_E_INVALID, "this code has interrupted the request it awaits");
        if (!take_or_wait(future->guard, NO_DEADLINE, &was_there))
            return cancel_for_exception(future->guard);
    }
    return true;
}

/* Wait until at most `n_left` requests are pending. A cancel meanwhile is for the caller too. */
static bool drain(struct guard *guard, unsigned n_left, uint64_t deadline_ns)
{
    char store[128] = "";
    bool was_there;

    pipeline_check_fork(guard);
    if (guard->n_pending <= n_left)
        return guard_connect(guard);

    if (library.store)
        snprintf(store, sizeof store, "%s", library.store(guard->conn));
    while (guard->n_pending > n_left) {
        if (!slice_ms(deadline_ns))
            return raise_status(GPUC_E_TIMEOUT, "the time ran out behind earlier requests");
        if (!take_or_wait(guard, deadline_ns, &was_there))
            return cancel_for_exception(guard);
    }
    if (guard->lock.n_urgent)
        return raise_status(GPUC_E_CANCELLED, "the request was cancelled");
    /* Those answers may be from a new store, of which the caller's versions know nothing. */
    return guard_connect(guard) &&
           (!library.set_store || guard_check(guard, library.set_store(guard->conn, store)));
}

bool pipeline_enter_alone(struct guard *guard)
{
    uint64_t deadline_ns = guard_deadline(guard, 0);

    if (!guard_enter(guard, deadline_ns))
        return false;
    if (drain(guard, 0, deadline_ns))
        return true;
    guard_leave(guard);
    return false;
}

/* Starting */

/* The library has refused the request, and has nothing of it. */
static bool refuse(struct py_future *future, gpuc_status st)
{
    pending_remove(future);
    future->is_pending = false;
    Py_DECREF(&future->ob_base); /* The caller has another reference. */
    return guard_check(future->guard, st);
}

bool pipeline_submit(struct py_future *future, uint64_t deadline_ns)
{
    struct guard *guard = future->guard;
    gpuc_request fields = fields_for(future, deadline_ns);

    pipeline_check_fork(guard);
    if (guard->n_pending >= WIRE_REQUESTS_IN_FLIGHT)
        return raise_status(GPUC_E_LIMIT,
                            "%d requests are unanswered; wait for one with `result` or `poll`",
                            WIRE_REQUESTS_IN_FLIGHT);
    if (!guard_connect(guard))
        return false;
    future_begin(future);
    guard_drop_gil(guard);
    gpuc_status st = submit_for(future, &fields);
    guard_take_gil(guard);
    if (st != GPUC_OK)
        return refuse(future, st);
    return guard_check(guard, GPUC_OK) || cancel_for_exception(guard);
}

bool pipeline_call(struct py_future *future, uint64_t deadline_ns)
{
    struct guard *guard = future->guard;
    gpuc_result *result = NULL;
    bool was_there;

    /*
     * Results are taken in order, so a request that timed out behind others could not say so until
     * they had ended. One with a deadline is therefore not sent until it is alone.
     */
    if (!drain(guard, deadline_ns == NO_DEADLINE ? WIRE_REQUESTS_IN_FLIGHT - 1 : 0, deadline_ns))
        return false;

    /* The GIL is given up only once, since getting it back from a busy thread takes 5 ms. */
    gpuc_request fields = fields_for(future, deadline_ns);
    future->is_call = true;
    future_begin(future);
    guard_drop_gil(guard);
    gpuc_status st = submit_for(future, &fields);
    gpuc_status next_st = st == GPUC_OK ? library.next(guard->conn, SLICE_MS, &result) : st;
    guard_take_gil(guard);
    if (st != GPUC_OK)
        return refuse(future, st);
    if (!receive(guard, next_st, result, true))
        return cancel_for_exception(guard);

    while (guard->n_pending && TAILQ_FIRST(&guard->pending)->serial <= future->serial)
        if (!take_or_wait(guard, NO_DEADLINE, &was_there))
            return cancel_for_exception(guard);
    return true;
}
