/* NumPy's types and arrays as the library has them; see arrays.h. */
#include "arrays.h"

static PyObject *numpy_ndarray, *numpy_generic, *numpy_empty, *helpers, *dtype_key;

/* By gpuc_dtype. Each is fetched when first needed, since some of them import ml_dtypes. */
static PyObject *scalar_dtypes[GPUC_LAST_DTYPE + 1];

bool arrays_init(void)
{
    return (numpy_ndarray = import_from("numpy", "ndarray")) &&
           (numpy_generic = import_from("numpy", "generic")) &&
           (numpy_empty = import_from("numpy", "empty")) &&
           (helpers = PyImport_ImportModule("gpuclient._arrays")) &&
           (dtype_key = PyUnicode_InternFromString("dtype"));
}

bool is_numpy_scalar(PyObject *object)
{
    return PyObject_TypeCheck(object, (PyTypeObject *)numpy_generic);
}

/* From the library to NumPy */

/* Gives a borrowed reference. */
static PyObject *scalar_dtype(gpuc_dtype code)
{
    if (!scalar_dtypes[code])
        scalar_dtypes[code] = PyObject_CallMethod(helpers, "scalar_dtype", "i", code);
    return scalar_dtypes[code];
}

PyObject *shape_to_python(uint32_t ndim, const uint64_t *shape)
{
    PyObject *tuple = PyTuple_New(ndim);

    for (uint32_t i = 0; tuple && i < ndim; i++) {
        PyObject *length = PyLong_FromUnsignedLongLong(shape[i]);

        if (!length || PyTuple_SetItem(tuple, i, length) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *dtype_to_python(const gpuc_type *type)
{
    if (type->dtype != GPUC_RECORD)
        return Py_XNewRef(scalar_dtype(type->dtype));

    const gpuc_record *record = type->record;
    PyObject *fields = PyTuple_New(record->n_fields);
    for (uint32_t i = 0; fields && i < record->n_fields; i++) {
        const gpuc_field *field = &record->fields[i];
        PyObject *item = Py_BuildValue("sKiN", field->name, field->offset_bytes, field->dtype,
                                       shape_to_python(field->ndim, field->shape));

        if (!item || PyTuple_SetItem(fields, i, item) < 0)
            Py_CLEAR(fields);
    }
    if (!fields)
        return NULL;
    return PyObject_CallMethod(helpers, "record_dtype", "KN", record->item_bytes, fields);
}

PyObject *array_new(const gpuc_type *type, PyObject *buffer)
{
    PyObject *dtype = dtype_to_python(type);
    PyObject *shape = dtype ? shape_to_python(type->ndim, type->shape) : NULL;
    PyObject *array = shape ? PyObject_CallFunctionObjArgs(buffer ? numpy_ndarray : numpy_empty,
                                                           shape, dtype, buffer, NULL)
                            : NULL;

    Py_XDECREF(dtype);
    Py_XDECREF(shape);
    return array;
}

/* From NumPy to the library */

/* The code of a dtype that is the very object that scalar_dtype gives, or else 0. */
static gpuc_dtype known_code(PyObject *dtype)
{
    for (size_t code = 1; code < ARRAY_LEN(scalar_dtypes); code++)
        if (scalar_dtypes[code] == dtype)
            return (gpuc_dtype)code;
    return 0;
}

/* `lengths` is a tuple that `as_shape` has checked. */
static bool shape_convert(PyObject *lengths, uint32_t *ndim, uint64_t *shape)
{
    *ndim = (uint32_t)min_u64((uint64_t)PyTuple_Size(lengths), GPUC_MAX_DIMS);
    for (uint32_t i = 0; !PyErr_Occurred() && i < *ndim; i++)
        shape[i] = PyLong_AsUnsignedLongLong(PyTuple_GetItem(lengths, i));
    return !PyErr_Occurred();
}

static bool record_convert(struct filling *filling, PyObject *layout, gpuc_record *record)
{
    PyObject *items;

    if (!PyArg_ParseTuple(layout, "KO!", &record->item_bytes, &PyTuple_Type, &items))
        return false;
    record->n_fields = (uint32_t)PyTuple_Size(items);

    gpuc_field *fields = filling_alloc(filling, record->n_fields, sizeof *fields);
    for (uint32_t i = 0; fields && i < record->n_fields; i++) {
        gpuc_field *field = &fields[i];
        PyObject *name, *shape;

        if (!PyArg_ParseTuple(PyTuple_GetItem(items, i), "OKiO", &name, &field->offset_bytes,
                              &field->dtype, &shape) ||
            !(field->name = filling_text(filling, name)) ||
            !shape_convert(shape, &field->ndim, field->shape))
            return false;
    }
    return (record->fields = fields);
}

/* Set the type's `dtype` and `record`. */
static bool dtype_convert(struct filling *filling, PyObject *dtype, gpuc_type *type)
{
    if ((type->dtype = known_code(dtype)))
        return true;

    PyObject *layout = PyObject_CallMethod(helpers, "layout", "(O)", dtype);
    if (!filling_keep(filling, layout))
        return false;
    if (PyLong_Check(layout)) {
        type->dtype = (gpuc_dtype)PyLong_AsLong(layout);
        return scalar_dtype(type->dtype); /* So that known_code finds it the next time. */
    }

    gpuc_record *record = filling_alloc(filling, 1, sizeof *record);
    type->dtype = GPUC_RECORD;
    type->record = record;
    return record && record_convert(filling, layout, record);
}

bool as_type(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    gpuc_type *type = filling_alloc(filling, 1, sizeof *type);
    PyObject *dtype, *shape;

    *(gpuc_type **)filling_member(filling, keyword) = type;
    return type && PyArg_ParseTuple(value, "OO", &dtype, &shape) &&
           dtype_convert(filling, dtype, type) && shape_convert(shape, &type->ndim, type->shape);
}

/*
 * Find the memory of an array in C order, and its shape if `type` is not NULL. The buffer is
 * released at once, since NumPy moves no array's memory while another reference to it exists.
 */
static bool array_locate(PyObject *object, int flags, struct plain_array *array, gpuc_type *type)
{
    Py_buffer view;

    if (PyObject_GetBuffer(object, &view, flags | PyBUF_ND) < 0)
        return false;

    bool fits = !type || view.ndim <= GPUC_MAX_DIMS;
    *array = (struct plain_array){ object, view.buf, (uint64_t)view.len };
    if (!fits)
        raise_status(GPUC_E_LIMIT, "a shape has at most %d dimensions, not %d", GPUC_MAX_DIMS,
                     view.ndim);
    for (int i = 0; fits && type && i < view.ndim; i++)
        type->shape[type->ndim++] = (uint64_t)view.shape[i];
    PyBuffer_Release(&view);
    return fits;
}

/* The quick way, for the commonest arrays. If this is not one, it gives false and no exception. */
static bool array_recognize(PyObject *object, int flags, struct plain_array *array, gpuc_type *type)
{
    if ((PyObject *)Py_TYPE(object) != numpy_ndarray)
        return false;

    PyObject *dtype = PyObject_GetAttr(object, dtype_key);
    *type = (gpuc_type){ .dtype = dtype ? known_code(dtype) : 0 };
    Py_XDECREF(dtype);
    if (type->dtype && array_locate(object, flags, array, type))
        return true;
    PyErr_Clear();
    return false;
}

bool source_convert(struct filling *filling, PyObject *value, const gpuc_type **out, gpuc_io *io)
{
    gpuc_type *type = filling_alloc(filling, 1, sizeof *type);
    struct plain_array array;

    if (!type)
        return false;
    if (array_recognize(value, PyBUF_SIMPLE, &array, type)) {
        if (!filling_keep(filling, Py_NewRef(value)))
            return false;
    } else {
        PyObject *source = PyObject_CallMethod(helpers, "as_source", "(O)", value);
        PyObject *dtype =
            filling_keep(filling, source) ? PyObject_GetAttr(source, dtype_key) : NULL;

        *type = (gpuc_type){ 0 };
        if (!filling_keep(filling, dtype) || !dtype_convert(filling, dtype, type) ||
            !array_locate(source, PyBUF_SIMPLE, &array, type))
            return false;
    }
    *out = type;
    *io = gpuc_io_memory(array.data, array.size_bytes);
    return true;
}

bool as_sink(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    struct plain_array array;
    gpuc_type type;

    if (!array_recognize(value, PyBUF_WRITABLE, &array, &type) &&
        (!filling_keep(filling, PyObject_CallMethod(helpers, "check_raw_sink", "(O)", value)) ||
         !array_locate(value, PyBUF_WRITABLE, &array, NULL)))
        return false;
    *(gpuc_io *)filling_member(filling, keyword) = gpuc_io_memory(array.data, array.size_bytes);
    return filling_keep(filling, Py_NewRef(value));
}

static PyObject *sink_for(PyObject *out, const gpuc_type *type)
{
    PyObject *dtype = dtype_to_python(type);
    PyObject *shape = dtype ? shape_to_python(type->ndim, type->shape) : NULL;
    PyObject *sink =
        shape ? PyObject_CallMethod(helpers, "sink_for", "O(OO)", out, shape, dtype) : NULL;

    Py_XDECREF(dtype);
    Py_XDECREF(shape);
    return sink;
}

bool sink_prepare(struct plain_array *sink, const gpuc_type *type, PyObject *out)
{
    PyObject *array;
    gpuc_type its;

    if (!out)
        array = array_new(type, NULL);
    else if (array_recognize(out, PyBUF_WRITABLE, sink, &its) && its.dtype == type->dtype &&
             its.ndim == type->ndim &&
             !memcmp(its.shape, type->shape, its.ndim * sizeof *its.shape))
        array = Py_NewRef(out);
    else
        array = sink_for(out, type);

    if (array && array_locate(array, PyBUF_WRITABLE, sink, NULL))
        return true;
    Py_XDECREF(array);
    return false;
}
