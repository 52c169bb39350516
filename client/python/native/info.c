/* A gpuc_info as a gpuclient.Info, by a table with a row for each of its attributes. */
#include "info.h"

#include "arrays.h"
#include "library.h"

static PyObject *from_u32(const void *member)
{
    return PyLong_FromUnsignedLong(*(const uint32_t *)member);
}

static PyObject *from_u64(const void *member)
{
    return PyLong_FromUnsignedLongLong(*(const uint64_t *)member);
}

static PyObject *from_flag(const void *member)
{
    return PyBool_FromLong(*(const uint64_t *)member != 0);
}

/* The name of a user or a group need not be UTF-8. NULL gives None. */
static PyObject *from_text(const void *member)
{
    const char *text = *(const char *const *)member;

    if (!text)
        return Py_NewRef(Py_None);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

static PyObject *from_dtype(const void *member)
{
    return dtype_to_python(member);
}

static PyObject *from_shape(const void *member)
{
    const gpuc_type *type = member;

    return shape_to_python(type->ndim, type->shape);
}

static PyObject *from_state(const void *member)
{
    static const char *const names[] = {
        [GPUC_STATE_OK] = "ok",
        [GPUC_STATE_TORN] = "torn",
        [GPUC_STATE_LOST] = "lost",
        [GPUC_STATE_UNKNOWN] = "unknown",
    };
    gpuc_state state = *(const gpuc_state *)member;

    return PyUnicode_FromString(names[state < ARRAY_LEN(names) ? state : GPUC_STATE_UNKNOWN]);
}

static PyObject *from_tier(const void *member)
{
    gpuc_tier tier = *(const gpuc_tier *)member;

    return PyUnicode_FromString(tier == GPUC_TIER_DEVICE ? "device"
                                : tier == GPUC_TIER_HOST ? "host"
                                                         : "disk");
}

static PyObject *from_truth(const void *member)
{
    return PyBool_FromLong(*(const int *)member);
}

/* These two give seconds, and None for 0. */
static PyObject *from_milliseconds(const void *member)
{
    uint64_t ms = *(const uint64_t *)member;

    return ms ? PyFloat_FromDouble((double)ms / 1e3) : Py_NewRef(Py_None);
}

static PyObject *from_microseconds(const void *member)
{
    uint64_t us = *(const uint64_t *)member;

    return us ? PyFloat_FromDouble((double)us / 1e6) : Py_NewRef(Py_None);
}

static PyObject *creator_class;

static PyObject *from_creator(const void *member)
{
    const gpuc_info *info = CONTAINER_OF(member, gpuc_info, creator_pid);

    if (!info->created_us)
        return Py_NewRef(Py_None);
    return PyObject_CallFunction(creator_class, "iz", info->creator_pid, info->creator_command);
}

#define AT(member) offsetof(gpuc_info, member)

static struct info_attribute {
    const char *name;
    PyObject *(*convert)(const void *member);
    size_t offset;
    PyObject *interned;
} attributes[] = {
    { "name", from_text, AT(name) },
    { "dtype", from_dtype, AT(type) },
    { "shape", from_shape, AT(type) },
    { "nbytes", from_u64, AT(size_bytes) },
    { "capacity", from_u64, AT(capacity) },
    { "version", from_u64, AT(version) },
    { "owner", from_text, AT(owner) },
    { "group", from_text, AT(group) },
    { "uid", from_u32, AT(uid) },
    { "gid", from_u32, AT(gid) },
    { "mode", from_u32, AT(mode) },
    { "state", from_state, AT(state) },
    { "mappings", from_u64, AT(n_mappings) },
    { "ttl", from_milliseconds, AT(ttl_ms) },
    { "temporary", from_truth, AT(temporary) },
    { "durable", from_truth, AT(durable) },
    { "unsynced", from_truth, AT(unsynced) },
    { "created", from_microseconds, AT(created_us) },
    { "modified", from_microseconds, AT(modified_us) },
    { "used", from_microseconds, AT(used_us) },
    { "creator", from_creator, AT(creator_pid) },
    { "uncommitted", from_flag, AT(uncommitted) },
    { "first_row", from_u64, AT(first_row) },
    { "tier", from_tier, AT(tier) },
    { "resident", from_truth, AT(resident) },
};

static PyObject *info_class;

bool info_init(void)
{
    for (size_t i = 0; i < ARRAY_LEN(attributes); i++)
        if (!(attributes[i].interned = PyUnicode_InternFromString(attributes[i].name)))
            return false;
    return (creator_class = import_from("gpuclient._info", "Creator")) &&
           (info_class = import_from("gpuclient._info", "Info"));
}

PyObject *info_to_python(const gpuc_info *info)
{
    if (!info)
        return Py_NewRef(Py_None);

    /* A frozen dataclass's own __init__ takes longer than all the rest of a small call. */
    PyObject *object = instance_new((PyTypeObject *)info_class);
    PyObject *dict = object ? PyObject_GenericGetDict(object, NULL) : NULL;

    for (size_t i = 0; dict && i < ARRAY_LEN(attributes); i++) {
        const struct info_attribute *row = &attributes[i];

        /* An attribute that the library lacks keeps the class's default. */
        if (library_is_first_release() && row->offset > AT(n_mappings))
            continue;

        PyObject *value = row->convert((const char *)info + row->offset);
        if (!value || PyDict_SetItem(dict, row->interned, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    if (!dict)
        Py_CLEAR(object);
    Py_XDECREF(dict);
    return object;
}
