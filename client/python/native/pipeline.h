/*
 * The requests that a connection has pending. Each is submitted to the library and then awaited in
 * slices, so that signals' handlers run in between. If it fetches its values, their reads follow,
 * one at a time, so it always takes up just one of the library's 64 places.
 *
 * Unless it says otherwise, each function needs the guard's lock. While a request is pending the
 * pipeline has a reference to it, so nothing that the library has borrowed can be freed.
 */
#pragma once

#include "fetch.h"

struct py_future {
    PyObject ob_base;
    struct guard *guard;
    TAILQ_ENTRY(py_future) entry;
    bool is_pending;
    bool is_call; /* Its thread is blocked until it is done, and nobody else knows of it. */
    bool is_withdrawn;
    uint64_t serial; /* Its place in the order of submission. */

    struct py_request *request;
    PyObject *progress; /* NULL if it has none. */
    uint64_t timeout_ms;
    struct py_reply *reply; /* NULL until it is answered, and if it was abandoned. */
    struct fetch fetch;

    /* Once the reply has been decoded, one of these is set, and `request` and `reply` are NULL. */
    PyObject *value, *error;
};

/* In a child of fork, abandon the parent's requests. This needs no lock. */
void pipeline_check_fork(struct guard *guard);

/* Start a request, of which the library may take until `deadline_ns`. */
bool pipeline_submit(struct py_future *future, uint64_t deadline_ns);

/* Start a request, and wait until it and all before it are done. */
bool pipeline_call(struct py_future *future, uint64_t deadline_ns);

/* Wait until it is done. In this and in pipeline_call, an exception cancels all that is pending. */
bool pipeline_await(struct py_future *future);

/*
 * Enter the guard, and wait until nothing is pending. This is for a call of the library that cannot
 * be interrupted, and would otherwise wait for those requests itself.
 */
bool pipeline_enter_alone(struct guard *guard);

/* Take the answers that have come, and if there are none wait for one until the deadline. */
bool pipeline_poll(struct guard *guard, uint64_t deadline_ns);

/* Ask that it end early, as gpuc_withdraw does. */
bool pipeline_withdraw(struct py_future *future);

/* End every pending request. It fails only if one of their callbacks raises an exception. */
bool pipeline_cancel(struct guard *guard);
