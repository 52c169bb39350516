/*
 * A Reply is a gpuc_result, or one of a batch's, for a request's `decode` function to read. Its
 * methods give the parts of the result as Python objects, and the commonest requests have one of
 * them as their `decode`, so that no Python code runs.
 */
#pragma once

#include "handout.h"
#include "keywords.h"

struct py_reply {
    PyObject ob_base;
    struct py_handout *owner;
    const gpuc_result *result;
    PyObject *parts; /* For a batch, a list with a Reply for each request that ran. Else NULL. */

    /* If the request fetches its values: a list of the arrays so far, and the first failure. */
    PyObject *arrays;
    PyObject *fetch_error;

    /* Those of its request, which reads of its values reuse. */
    uint64_t timeout_ms;
    PyObject *progress;
};

extern PyTypeObject *reply_type;

bool replies_init(PyObject *module);

/* It takes over the result, even if it fails. */
struct py_reply *reply_adopt(struct guard *guard, gpuc_result *result, uint64_t timeout_ms,
                             PyObject *progress);

/* The value that a pair of a Reply and an index stands for, such as a Value's `_place`. */
const gpuc_value *reply_find_value(PyObject *pair);

/* Such a pair, for a member that points to a gpuc_value. */
keyword_fn as_value;
