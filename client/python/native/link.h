/* The type Link, through which the package's Python source uses a connection. */
#pragma once

#include "support.h"

bool links_init(PyObject *module);

/* make_link(**options). It connects when it is first used. */
PyObject *link_make(PyObject *module, PyObject *const *arguments, Py_ssize_t n, PyObject *names);

/* link_of(reply): another Link to the connection that a Reply came from. */
PyObject *link_of_reply(PyObject *module, PyObject *reply);
