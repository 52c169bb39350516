/* A Request is a gpuc_request with all that it points to, and a function that reads its reply. */
#pragma once

#include "support.h"
#include "wire/method.h"

struct py_request {
    PyObject ob_base;
    gpuc_request fields; /* They do not change once it is made. */
    const struct method *method;
    PyObject *kept;
    PyObject *decode; /* It takes the Reply, and gives what the caller gets. */
    bool fetches;     /* Its values, or those of a part, are read into arrays before it is done. */

    /* These are in `kept`, or are NULL. */
    PyObject *out;   /* The caller's array for its one value. */
    PyObject *parts; /* A batch's tuple of Requests. */
};

bool requests_init(PyObject *module);

/* make_request(method, decode, /, **fields) */
PyObject *request_make(PyObject *module, PyObject *const *arguments, Py_ssize_t n, PyObject *names);

/* The object itself, if it is a Request. */
struct py_request *request_cast(PyObject *object);

/* Whether it could change the store. */
bool request_may_write(const struct py_request *request);
