/*
 * NumPy's types and arrays as the library has them. An ndarray of a scalar type in C order is dealt
 * with here, through the buffer protocol, so building needs no NumPy. All else goes by way of
 * gpuclient/_arrays.py.
 */
#pragma once

#include "keywords.h"

/* An array in C order and this machine's byte order. Its object keeps the memory alive. */
struct plain_array {
    PyObject *object;
    void *data;
    uint64_t size_bytes;
};

bool arrays_init(void);

bool is_numpy_scalar(PyObject *object);

/* Take anything that NumPy makes an array of, copying it only if it is not plain. */
bool source_convert(struct filling *filling, PyObject *value, const gpuc_type **type, gpuc_io *io);

/* A pair of a dtype and a shape, for a member that points to a gpuc_type. */
keyword_fn as_type;

/* A plain array, for a gpuc_io that is to fill it with raw bytes. */
keyword_fn as_sink;

PyObject *dtype_to_python(const gpuc_type *type);
PyObject *shape_to_python(uint32_t ndim, const uint64_t *shape);

/* A new array of the type, over `buffer` unless that is NULL. */
PyObject *array_new(const gpuc_type *type, PyObject *buffer);

/*
 * Find where a value's elements are to go: `out` if that is plain, else a new array. `out` may be
 * NULL, and must otherwise have the value's type.
 */
bool sink_prepare(struct plain_array *sink, const gpuc_type *type, PyObject *out);
