/* Python's objects as gpuc_bindings; see bindings.h. */
#include "bindings.h"

#include "arrays.h"
#include "reply.h"

static bool bind_integer(gpuc_binding *binding, PyObject *value)
{
    int overflow;

    binding->kind = PyBool_Check(value) ? GPUC_BIND_BOOL : GPUC_BIND_INT;
    binding->integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow)
        return true;

    binding->kind = GPUC_BIND_UINT;
    binding->integer = (int64_t)PyLong_AsUnsignedLongLong(value);
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    return raise_status(GPUC_E_RANGE, "%s does not fit in 64 bits", binding->ident);
}

/* A gpuclient.Value. */
static bool bind_value(struct filling *filling, gpuc_binding *binding, PyObject *value)
{
    PyObject *place = PyObject_GetAttrString(value, "_place");
    const gpuc_value *found = filling_keep(filling, place) ? reply_find_value(place) : NULL;

    if (found)
        *binding = gpuc_bind_value(binding->ident, found);
    return found;
}

static bool bind(struct filling *filling, gpuc_binding *binding, PyObject *value)
{
    /* Its module imports this one, so it is found when it is first needed. */
    static PyObject *value_class;
    gpuc_io io;

    if (PyUnicode_Check(value)) {
        binding->kind = GPUC_BIND_VECTOR;
        return (binding->data = filling_text(filling, value));
    }
    if (PyLong_Check(value))
        return bind_integer(binding, value);
    /* NumPy's float64 is a float too, but it has a type, and so is not weak. */
    if (PyFloat_Check(value) && !is_numpy_scalar(value)) {
        binding->kind = GPUC_BIND_FLOAT;
        binding->real = PyFloat_AsDouble(value);
        return true;
    }
    if (!value_class && !(value_class = import_from("gpuclient._values", "BaseValue")))
        return false;
    if (PyObject_TypeCheck(value, (PyTypeObject *)value_class))
        return bind_value(filling, binding, value);
    if (!source_convert(filling, value, &binding->type, &io))
        return false;
    binding->kind = GPUC_BIND_ARRAY;
    binding->data = io.context;
    return true;
}

bool as_bindings(struct filling *filling, const struct keyword_row *Py_UNUSED(keyword),
                 PyObject *dict)
{
    gpuc_request *request = filling->target;
    Py_ssize_t n = PyDict_Size(dict), position = 0;
    PyObject *ident, *value;

    if (n <= 0)
        return n == 0;

    /* The dict is the calling function's own, so code that a conversion runs cannot change it. */
    gpuc_binding *bindings = filling_alloc(filling, (size_t)n, sizeof *bindings);
    while (bindings && PyDict_Next(dict, &position, &ident, &value)) {
        gpuc_binding *binding = &bindings[request->n_bindings++];

        if (!(binding->ident = filling_text(filling, ident)) || !bind(filling, binding, value))
            return false;
    }
    return (request->bindings = bindings);
}

bool as_binding_versions(struct filling *filling, const struct keyword_row *Py_UNUSED(keyword),
                         PyObject *dict)
{
    gpuc_request *request = filling->target;
    Py_ssize_t n = dict == Py_None ? 0 : PyDict_Size(dict), position = 0;
    size_t n_bound = request->n_bindings;
    PyObject *key, *version;

    if (n <= 0)
        return n == 0;

    gpuc_binding *bindings = filling_alloc(filling, n_bound + (size_t)n, sizeof *bindings);
    if (bindings && n_bound)
        memcpy(bindings, request->bindings, n_bound * sizeof *bindings);
    while (bindings && PyDict_Next(dict, &position, &key, &version)) {
        const char *ident = filling_text(filling, key);
        size_t i = 0;

        if (!ident)
            return false;
        while (i < n_bound && strcmp(bindings[i].ident, ident) != 0)
            i++;
        /* An identifier that is not bound stands for the vector of its own name. */
        gpuc_binding *binding = &bindings[i < n_bound ? i : request->n_bindings++];
        binding->ident = ident;
        if (!condition_convert(version, &binding->if_version))
            return false;
    }
    return (request->bindings = bindings);
}
