/* Makes a Request from the keywords that gpuclient/request.py passes; see request.h. */
#include "request.h"

#include "arrays.h"
#include "bindings.h"
#include "lib/request/program.h"
#include "reply.h"

static PyTypeObject *request_type;
static PyObject *methods_by_name;

struct py_request *request_cast(PyObject *object)
{
    if (Py_TYPE(object) == request_type)
        return (struct py_request *)object;
    return raise_wrong_type("expected a request from gpuclient.request, not %U; a connection's own "
                            "methods run at once",
                            object);
}

/* The converters that only a request has */

static struct py_request *request_of(const struct filling *filling)
{
    return CONTAINER_OF(filling->target, struct py_request, fields);
}

/* An array, for both `type` and `io`. */
static bool as_array(struct filling *filling, const struct keyword_row *Py_UNUSED(keyword),
                     PyObject *value)
{
    gpuc_request *fields = filling->target;

    return source_convert(filling, value, &fields->type, &fields->io);
}

/* An array's bytes alone. Its type is still checked, since an array of objects holds addresses. */
static bool as_bytes(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    const gpuc_type *ignored;

    return source_convert(filling, value, &ignored, filling_member(filling, keyword));
}

/* It asks for the values as arrays: in the one that is given, or in new ones if that is None. */
static bool as_fetch(struct filling *filling, const struct keyword_row *Py_UNUSED(keyword),
                     PyObject *value)
{
    request_of(filling)->fetches = true;
    if (value == Py_None)
        return true;
    request_of(filling)->out = value;
    return filling_keep(filling, Py_NewRef(value));
}

static bool as_mapping(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    const struct py_handout *handout = (struct py_handout *)value;

    if (Py_TYPE(value) != handout_type || handout->kind != HANDOUT_MAPPING)
        return raise_wrong_type("expected a mapping, not %U", value);
    *(gpuc_mapping **)filling_member(filling, keyword) = handout->pointer;
    return filling_keep(filling, Py_NewRef(value));
}

/* A row's number, or None. Like the bound of a slice, one that is too large is cut down. */
static bool as_row(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    if (value == Py_None)
        return true;
    *(int64_t *)filling_member(filling, keyword) = PyNumber_AsSsize_t(value, NULL);
    *filling->flags |= keyword->flag;
    return !PyErr_Occurred();
}

/* A tuple of Requests. */
static bool as_parts(struct filling *filling, const struct keyword_row *Py_UNUSED(keyword),
                     PyObject *value)
{
    struct py_request *batch = request_of(filling);
    Py_ssize_t n = PyTuple_Size(value);
    gpuc_request *structs = n < 0 ? NULL : filling_alloc(filling, (size_t)n, sizeof *structs);

    for (Py_ssize_t i = 0; structs && i < n; i++) {
        const struct py_request *part = request_cast(PyTuple_GetItem(value, i));

        if (!part)
            return false;
        structs[i] = part->fields;
        batch->fetches |= part->fetches;
    }
    batch->parts = value;
    batch->fields.requests = structs;
    batch->fields.n_requests = (size_t)n;
    return structs && filling_keep(filling, Py_NewRef(value));
}

/* The keywords */

#define AT(member) MEMBER_OF(gpuc_request, member)

static struct keyword_row keywords[] = {
    { "program", as_text, AT(program) },
    { "bindings", as_bindings },
    { "fetch", as_fetch },
    { "name", as_text, AT(name) },
    { "if_version", as_condition, AT(if_version) },
    { "array", as_array },
    { "mode", as_optional_number, AT(mode), GPUC_SET_MODE },
    { "group", as_text_of, AT(group) },
    { "ttl", as_lifetime, AT(ttl_ms), GPUC_SET_TTL },
    { "temporary", as_either_flag, .flag = GPUC_TEMPORARY, .false_flag = GPUC_PERMANENT },
    { "durable", as_either_flag, .flag = GPUC_DURABLE, .false_flag = GPUC_NOT_DURABLE },

    { "after", as_text, AT(after) },
    { "atomic", as_flag, .flag = GPUC_ATOMIC },
    { "binding_versions", as_binding_versions },
    { "bytes", as_bytes, AT(io) },
    { "capacity", as_number, AT(capacity) },
    { "end_row", as_row, AT(end_row), GPUC_SET_END_ROW },
    { "gone", as_flag, .flag = GPUC_GONE },
    { "id", as_number, AT(id), .label = "the id" },
    { "keep", as_optional_number, AT(keep) },
    { "length", as_number, AT(length) },
    { "limit", as_number, AT(limit) },
    { "mapping", as_mapping, AT(mapping) },
    { "new_length", as_optional_number, AT(length), GPUC_SET_LENGTH, "length" },
    { "no_replace", as_flag, .flag = GPUC_NO_REPLACE },
    { "offset_bytes", as_number, AT(offset_bytes), .label = "the offset" },
    { "parts", as_parts },
    { "prefix", as_text, AT(prefix) },
    { "resident", as_either_flag, .flag = GPUC_RESIDENT, .false_flag = GPUC_EVICTABLE },
    { "row", as_row, AT(row) },
    { "sink", as_sink, AT(io) },
    { "to", as_text, AT(to) },
    { "type", as_type, AT(type) },
    { "unused_for", as_lifetime, AT(unused_ms) },
    { "value", as_value, AT(value) },
    { "version", as_number, AT(version) },
    { 0 },
};

PyObject *request_make(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t n,
                       PyObject *names)
{
    PyObject *index = n == 2 ? PyDict_GetItem(methods_by_name, arguments[0]) : NULL;
    if (!index)
        return PyErr_Format(PyExc_TypeError, "expected a method's name and a function");

    struct py_request *request = instance_new(request_type);
    if (!request)
        return NULL;
    request->method = &wire_methods[PyLong_AsLong(index)];
    request->decode = Py_NewRef(arguments[1]);
    request->kept = PyList_New(0);
    request->fields.struct_size = sizeof request->fields;
    request->fields.method = request->method->api;

    struct filling filling = { &request->fields, &request->fields.flags, request->kept };
    if (!request->kept || !keywords_apply(keywords, &filling, names, arguments + n))
        Py_CLEAR(request);
    return (PyObject *)request;
}

/* The type */

static bool fields_may_write(const gpuc_request *fields)
{
    for (size_t i = 0; i < fields->n_requests; i++)
        if (fields_may_write(&fields->requests[i]))
            return true;
    return method_for_api(fields->method)->writes ||
           (fields->method == GPUC_EVAL && fields->program && program_may_assign(fields->program));
}

bool request_may_write(const struct py_request *request)
{
    return fields_may_write(&request->fields);
}

static void request_dealloc(struct py_request *request)
{
    Py_XDECREF(request->kept);
    Py_DECREF(request->decode);
    instance_free(request);
}

static PyObject *request_repr(struct py_request *request)
{
    return PyUnicode_FromFormat("<gpuclient.Request: %s>", request->method->name);
}

static PyObject *request_get_decode(struct py_request *request, void *Py_UNUSED(closure))
{
    return Py_NewRef(request->decode);
}

static PyObject *request_get_writes(struct py_request *request, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(request->method->writes);
}

static PyObject *request_get_may_write(struct py_request *request, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(request_may_write(request));
}

static PyObject *request_get_waits(struct py_request *request, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(request->method->waits);
}

static bool methods_index(void)
{
    methods_by_name = PyDict_New();
    for (size_t i = 0; methods_by_name && i < METHOD_COUNT; i++) {
        PyObject *index = PyLong_FromSize_t(i);

        if (!index || (wire_methods[i].api &&
                       PyDict_SetItemString(methods_by_name, wire_methods[i].name, index) < 0))
            Py_CLEAR(methods_by_name);
        Py_XDECREF(index);
    }
    return methods_by_name;
}

bool requests_init(PyObject *module)
{
    static PyMethodDef methods[] = { GENERIC_TYPE_METHOD, { 0 } };
    static PyGetSetDef attributes[] = {
        { "_decode", (getter)request_get_decode },
        { "_may_write", (getter)request_get_may_write },
        { "_waits", (getter)request_get_waits },
        { "_writes", (getter)request_get_writes },
        { 0 },
    };
    static PyType_Slot slots[] = {
        { Py_tp_doc, "A request that gives a T. The functions of `gpuclient.request` make them." },
        { Py_tp_dealloc, request_dealloc },
        { Py_tp_repr, request_repr },
        { Py_tp_methods, methods },
        { Py_tp_getset, attributes },
        { 0 },
    };
    static PyType_Spec spec = { "gpuclient.Request", sizeof(struct py_request), 0, SEALED_TYPE,
                                slots };

    return keywords_init(keywords) && methods_index() &&
           type_register(&request_type, &spec, module);
}
