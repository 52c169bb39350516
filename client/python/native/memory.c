/* Pinned buffers, mappings and DLPack; see memory.h. */
#include "memory.h"

#include "info.h"
#include "library.h"
#include "pipeline.h"

PyObject *memory_pin(struct guard *guard, PyObject *size)
{
    struct py_handout *handout = NULL;
    gpuc_buffer *buffer;
    uint64_t size_bytes;

    if (!number_convert(size, PY_SSIZE_T_MAX, "the array's size", &size_bytes) ||
        !pipeline_enter_alone(guard))
        return NULL;
    guard_drop_gil(guard);
    gpuc_status st = library.buffer_new(guard->conn, size_bytes, &buffer);
    guard_take_gil(guard);
    if (guard_check(guard, st) && (handout = handout_adopt(guard, HANDOUT_BUFFER, buffer))) {
        handout->bytes = buffer->data;
        handout->size_bytes = size_bytes;
    }
    guard_leave(guard);
    return (PyObject *)handout;
}

/* Takes over the mapping, even if it fails. If it is on a device, nothing may read its buffer. */
static PyObject *mapping_to_python(struct guard *guard, gpuc_mapping *mapping)
{
    struct py_handout *handout = handout_adopt(guard, HANDOUT_MAPPING, mapping);
    if (!handout)
        return NULL;

    const gpuc_info *info = mapping->info;
    gpuc_type room = info->type;
    room.shape[0] = room.ndim ? info->capacity : 0;
    handout->bytes = mapping->data;
    handout->size_bytes = library.type_bytes(&room);
    /* PyTorch and CuPy have no read-only arrays. On a device, the page tables refuse a write. */
    handout->is_read_only = mapping->device < 0 && !(mapping->flags & GPUC_MAP_WRITE);
    return Py_BuildValue("NNKi", handout, info_to_python(info),
                         (unsigned long long)(uintptr_t)mapping->data, mapping->device);
}

PyObject *memory_map(struct guard *guard, PyObject *name, bool is_writeable)
{
    struct filling filling = { .kept = PyList_New(0) };
    const char *text = filling.kept ? filling_text(&filling, name) : NULL;
    PyObject *mapped = NULL;
    gpuc_mapping *mapping;

    if (text && pipeline_enter_alone(guard)) {
        guard_drop_gil(guard);
        gpuc_status st =
            library.map(guard->conn, text, is_writeable ? GPUC_MAP_WRITE : 0, &mapping);
        guard_take_gil(guard);
        if (guard_check(guard, st))
            mapped = mapping_to_python(guard, mapping);
        guard_leave(guard);
    }
    Py_XDECREF(filling.kept);
    return mapped;
}

/* Takes over the mappings, even if it fails. */
static PyObject *mappings_to_python(struct guard *guard, gpuc_mappings *mappings)
{
    PyObject *dict = PyDict_New();

    for (size_t i = 0; dict && i < mappings->n_items; i++) {
        gpuc_mapping *mapping = mappings->items[i];
        PyObject *mapped = mapping_to_python(guard, mapping);

        mappings->items[i] = NULL;
        if (!mapped || PyDict_SetItemString(dict, mapping->suffix, mapped) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(mapped);
    }
    library.unmap_all(mappings);
    return dict;
}

PyObject *memory_map_prefix(struct guard *guard, PyObject *prefix, bool is_writeable)
{
    if (!library.map_prefix)
        return raise_status(GPUC_E_UNSUPPORTED, "map_prefix needs a later libgpuclient");

    struct filling filling = { .kept = PyList_New(0) };
    const char *text = filling.kept ? filling_text(&filling, prefix) : NULL;
    PyObject *mapped = NULL;
    gpuc_mappings *mappings;

    if (text && pipeline_enter_alone(guard)) {
        guard_drop_gil(guard);
        gpuc_status st =
            library.map_prefix(guard->conn, text, is_writeable ? GPUC_MAP_WRITE : 0, &mappings);
        guard_take_gil(guard);
        if (guard_check(guard, st))
            mapped = mappings_to_python(guard, mappings);
        guard_leave(guard);
    }
    Py_XDECREF(filling.kept);
    return mapped;
}

/*
 * The start of a DLTensor, and of a DLManagedTensorVersioned. Debian's dlpack.h lacks the latter.
 */
struct dl_tensor {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t type_code;
};

struct dl_versioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    struct dl_tensor tensor;
};

PyObject *memory_retarget_dlpack(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int device_type, device_id;
    unsigned char type_code;
    struct dl_tensor *tensor;
    PyObject *capsule;

    if (!PyArg_ParseTuple(arguments, "Oiib", &capsule, &device_type, &device_id, &type_code))
        return NULL;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
        tensor =
            &((struct dl_versioned *)PyCapsule_GetPointer(capsule, "dltensor_versioned"))->tensor;
    else if (!(tensor = PyCapsule_GetPointer(capsule, "dltensor")))
        return NULL;

    tensor->device_type = device_type;
    tensor->device_id = device_id;
    if (type_code)
        tensor->type_code = type_code;
    return Py_NewRef(Py_None);
}
