/* A gpuc_result as Python objects; see reply.h. */
#include "reply.h"

#include "arrays.h"
#include "info.h"

PyTypeObject *reply_type;
static PyObject *after_fetch, *no_axes;

static struct py_reply *reply_new(struct py_handout *owner, const gpuc_result *result,
                                  uint64_t timeout_ms, PyObject *progress)
{
    struct py_reply *reply = instance_new(reply_type);
    if (!reply)
        return NULL;

    reply->owner = (struct py_handout *)Py_NewRef(&owner->ob_base);
    reply->result = result;
    reply->timeout_ms = timeout_ms;
    reply->progress = Py_XNewRef(progress);
    if (result->results && !(reply->parts = PyList_New((Py_ssize_t)result->n_results)))
        Py_CLEAR(reply);
    for (size_t i = 0; reply && i < result->n_results; i++) {
        struct py_reply *part = reply_new(owner, result->results[i], timeout_ms, progress);

        if (!part || PyList_SetItem(reply->parts, (Py_ssize_t)i, &part->ob_base) < 0)
            Py_CLEAR(reply);
    }
    return reply;
}

struct py_reply *reply_adopt(struct guard *guard, gpuc_result *result, uint64_t timeout_ms,
                             PyObject *progress)
{
    struct py_handout *owner = handout_adopt(guard, HANDOUT_RESULT, result);
    struct py_reply *reply = owner ? reply_new(owner, result, timeout_ms, progress) : NULL;

    Py_XDECREF((PyObject *)owner);
    return reply;
}

static int reply_traverse(struct py_reply *reply, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(&reply->ob_base));
    Py_VISIT(reply->parts);
    Py_VISIT(reply->fetch_error);
    Py_VISIT(reply->progress);
    return 0;
}

static void reply_dealloc(struct py_reply *reply)
{
    PyObject_GC_UnTrack(reply);
    Py_XDECREF(reply->progress);
    Py_XDECREF(reply->parts);
    Py_XDECREF(reply->arrays);
    Py_XDECREF(reply->fetch_error);
    Py_DECREF((PyObject *)reply->owner);
    instance_free(reply);
}

/* Values */

static const gpuc_value *value_at(const struct py_reply *reply, PyObject *index)
{
    uint64_t i;

    if (!number_convert(index, reply->result->n_values, "the index of a value", &i))
        return NULL;
    return reply->result->values[i];
}

const gpuc_value *reply_find_value(PyObject *pair)
{
    PyObject *reply, *index;

    if (!PyArg_ParseTuple(pair, "O!O", reply_type, &reply, &index))
        return NULL;
    return value_at((struct py_reply *)reply, index);
}

bool as_value(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    const gpuc_value **member = filling_member(filling, keyword);

    return (*member = reply_find_value(value)) && filling_keep(filling, Py_NewRef(value));
}

static PyObject *reply_count_values(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    return PyLong_FromSize_t(reply->result->n_values);
}

static PyObject *reply_describe_value(struct py_reply *reply, PyObject *index)
{
    const gpuc_value *value = value_at(reply, index);
    PyObject *dtype = value ? dtype_to_python(&value->type) : NULL;

    if (!dtype)
        return NULL;
    return Py_BuildValue("NNK", shape_to_python(value->type.ndim, value->type.shape), dtype,
                         value->size_bytes);
}

static PyObject *reply_copy_value(struct py_reply *reply, PyObject *index)
{
    const gpuc_value *value = value_at(reply, index);
    struct plain_array copy;

    if (value && !value->data)
        return Py_NewRef(Py_None);
    if (!value || !sink_prepare(&copy, &value->type, NULL))
        return NULL;
    memcpy(copy.data, value->data, copy.size_bytes);
    return copy.object;
}

static PyObject *reply_versions(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    PyObject *dict = PyDict_New();

    for (size_t i = 0; dict && i < reply->result->n_assigned; i++) {
        const gpuc_assigned *assigned = &reply->result->assigned[i];
        PyObject *version = PyLong_FromUnsignedLongLong(assigned->version);

        if (!version || PyDict_SetItemString(dict, assigned->ident, version) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(version);
    }
    return dict;
}

/* Raise the reason, unless every value has been fetched. */
static bool check_fetched(struct py_reply *reply)
{
    if (!reply->fetch_error) {
        Py_ssize_t n_fetched = reply->arrays ? PyList_Size(reply->arrays) : 0;

        if ((size_t)n_fetched == reply->result->n_values)
            return true;
        reply->fetch_error = exception_new(GPUC_E_CANCELLED, "the request was cancelled");
        if (!reply->fetch_error)
            return false;
    }

    PyObject *error =
        PyObject_CallFunction(after_fetch, "ON", reply->fetch_error, reply_versions(reply, NULL));
    if (error)
        exception_raise(error);
    Py_XDECREF(error);
    return false;
}

static PyObject *reply_array(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    return check_fetched(reply) ? PySequence_GetItem(reply->arrays, 0) : NULL;
}

static PyObject *array_or_scalar(const struct py_reply *reply, size_t index)
{
    PyObject *array = PyList_GetItem(reply->arrays, (Py_ssize_t)index);

    return reply->result->values[index]->type.ndim ? Py_NewRef(array)
                                                   : PyObject_GetItem(array, no_axes);
}

static PyObject *reply_unpack(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    size_t n = reply->result->n_values;

    if (!check_fetched(reply))
        return NULL;
    if (n <= 1)
        return n ? array_or_scalar(reply, 0) : Py_NewRef(Py_None);

    PyObject *tuple = PyTuple_New((Py_ssize_t)n);
    for (size_t i = 0; tuple && i < n; i++) {
        PyObject *item = array_or_scalar(reply, i);

        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* The rest of a result */

static PyObject *reply_nothing(struct py_reply *Py_UNUSED(reply), PyObject *Py_UNUSED(none))
{
    return Py_NewRef(Py_None);
}

static PyObject *reply_info(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    return info_to_python(reply->result->info);
}

static PyObject *reply_page(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    PyObject *list = PyList_New((Py_ssize_t)reply->result->n_vectors);

    for (size_t i = 0; list && i < reply->result->n_vectors; i++) {
        PyObject *info = info_to_python(reply->result->vectors[i]);

        if (!info || PyList_SetItem(list, (Py_ssize_t)i, info) < 0)
            Py_CLEAR(list);
    }
    return Py_BuildValue("NO", list, reply->result->more ? Py_True : Py_False);
}

static PyObject *reply_count(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    return PyLong_FromUnsignedLongLong(reply->result->count);
}

static PyObject *reply_version(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    return PyLong_FromUnsignedLongLong(reply->result->version);
}

static PyObject *reply_json(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    return Py_BuildValue("y", reply->result->json);
}

static PyObject *reply_error(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    const gpuc_result *result = reply->result;

    return result->status ? exception_new(result->status, result->message) : Py_NewRef(Py_None);
}

static PyObject *reply_parts(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    return reply->parts ? PySequence_List(reply->parts) : PyList_New(0);
}

static PyObject *reply_failed_index(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    size_t index = reply->result->failed_index;

    return index == SIZE_MAX ? Py_NewRef(Py_None) : PyLong_FromSize_t(index);
}

static PyObject *reply_options(struct py_reply *reply, PyObject *Py_UNUSED(none))
{
    PyObject *timeout = reply->timeout_ms ? PyFloat_FromDouble((double)reply->timeout_ms / 1000)
                                          : Py_NewRef(Py_None);

    return Py_BuildValue("NO", timeout, reply->progress ? reply->progress : Py_None);
}

bool replies_init(PyObject *module)
{
    /* _native.pyi says what each gives. */
    static PyMethodDef methods[] = {
        { "array", AS_METHOD(reply_array), METH_NOARGS },
        { "copy_value", AS_METHOD(reply_copy_value), METH_O },
        { "count", AS_METHOD(reply_count), METH_NOARGS },
        { "count_values", AS_METHOD(reply_count_values), METH_NOARGS },
        { "describe_value", AS_METHOD(reply_describe_value), METH_O },
        { "error", AS_METHOD(reply_error), METH_NOARGS },
        { "failed_index", AS_METHOD(reply_failed_index), METH_NOARGS },
        { "info", AS_METHOD(reply_info), METH_NOARGS },
        { "json", AS_METHOD(reply_json), METH_NOARGS },
        { "nothing", AS_METHOD(reply_nothing), METH_NOARGS },
        { "options", AS_METHOD(reply_options), METH_NOARGS },
        { "page", AS_METHOD(reply_page), METH_NOARGS },
        { "parts", AS_METHOD(reply_parts), METH_NOARGS },
        { "unpack", AS_METHOD(reply_unpack), METH_NOARGS },
        { "version", AS_METHOD(reply_version), METH_NOARGS },
        { "versions", AS_METHOD(reply_versions), METH_NOARGS },
        { 0 },
    };
    static PyType_Slot slots[] = {
        { Py_tp_dealloc, reply_dealloc },
        { Py_tp_traverse, reply_traverse },
        { Py_tp_methods, methods },
        { 0 },
    };
    static PyType_Spec spec = { "gpuclient._native.Reply", sizeof(struct py_reply), 0,
                                SEALED_TYPE | Py_TPFLAGS_HAVE_GC, slots };

    return (after_fetch = import_from("gpuclient.errors", "after_fetch")) &&
           (no_axes = PyTuple_New(0)) && type_register(&reply_type, &spec, module);
}
