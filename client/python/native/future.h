/* The type Future: a request that has been submitted, as its caller sees it. */
#pragma once

#include "pipeline.h"

bool futures_init(PyObject *module);

/* It takes the arguments of `call` and `submit`, and is not submitted yet. */
struct py_future *future_new(struct guard *guard, PyObject *request, PyObject *timeout,
                             PyObject *progress);

/* What a request that is done gives. If an exception interrupts this, it can be repeated. */
PyObject *future_outcome(struct py_future *future);

/* The object itself, if it is a Future. */
struct py_future *future_cast(PyObject *object);
