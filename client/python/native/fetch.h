/*
 * Turns the values of a reply into arrays, one after another. It never waits: where a value is
 * still on the device, it gives its caller the read to submit.
 */
#pragma once

#include "arrays.h"
#include "reply.h"
#include "request.h"

/* All zero is the start. */
struct fetch {
    size_t part;    /* The request of a batch that it has reached. */
    PyObject *sink; /* The array that the read in progress fills, if there is one. */
};

enum fetch_step {
    FETCH_DONE,   /* Each reply has its arrays, or a `fetch_error`. */
    FETCH_READ,   /* Submit the read, and then call fetch_end_read. */
    FETCH_FAILED, /* An exception is set that is not the request's own, as from Ctrl-C. */
};

/* With `reads_all`, even elements that came with the reply are read, so that progress is told. */
enum fetch_step fetch_advance(struct fetch *fetch, const struct py_request *request,
                              struct py_reply *whole, bool reads_all, gpuc_request *read);

/* Record the outcome of the read. */
bool fetch_end_read(struct fetch *fetch, struct py_reply *whole, gpuc_status status,
                    const char *message);
