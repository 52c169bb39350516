/*
 * What every file of the module needs from CPython and from the package's Python source.
 *
 * All of the module runs with the GIL, except where a comment says otherwise. A function that gives
 * NULL or false has set an exception, and an object that is given is a new reference.
 */
#pragma once

#include <Python.h>
#include <assert.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "gpuclient.h"
#include "wire/util.h"

/* For a PyMethodDef, whose member has only one of the types that it stands for. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* The module's types are made only by its own functions. */
#define SEALED_TYPE \
    (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE)

/* A row of a PyMethodDef table that lets annotations say `Type[T]`. */
#define GENERIC_TYPE_METHOD                                       \
    {                                                             \
        "__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS \
    }

extern PyObject *error_base; /* gpuclient.Error */

bool support_init(void);

PyObject *import_from(const char *module, const char *name);

/* Make a type, and give the module an attribute for it. */
bool type_register(PyTypeObject **type, PyType_Spec *spec, PyObject *module);

/* A new instance, with every member 0. */
void *instance_new(PyTypeObject *type);

/* The last step of a tp_dealloc. */
void instance_free(void *instance);

/* The exception for a status. No Python code runs, so no signal's handler can interrupt it. */
PyObject *exception_new(gpuc_status status, const char *message);

/* Raise an exception object, and give NULL. */
void *exception_raise(PyObject *exception);

/* Take the exception that is set, with its traceback attached. */
PyObject *exception_take(void);

/* Raise the exception for a status, and give NULL. The format is PyUnicode_FromFormat's. */
void *raise_status(gpuc_status status, const char *format, ...);

/* Raise InvalidError, with the name of the object's type for the format's one %U. Gives NULL. */
void *raise_wrong_type(const char *format, PyObject *object);
