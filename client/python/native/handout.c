/* Owns what the library has handed out; see handout.h. */
#include "handout.h"

#include "library.h"

PyTypeObject *handout_type;

/* This is quick, and is part of every call, so it keeps the GIL. */
static void free_result(struct guard *guard, void *result)
{
    (void)guard;
    library.result_free(result);
}

static void free_buffer(struct guard *guard, void *buffer)
{
    guard_drop_gil(guard);
    library.buffer_free(buffer);
    guard_take_gil(guard);
}

static void free_mapping(struct guard *guard, void *mapping)
{
    guard_drop_gil(guard);
    library.unmap(mapping);
    guard_take_gil(guard);
}

static chore_fn *const frees[] = {
    [HANDOUT_RESULT] = free_result,
    [HANDOUT_BUFFER] = free_buffer,
    [HANDOUT_MAPPING] = free_mapping,
};

/* A result that is only the memory of an array must not keep a forgotten connection open. */
static bool needs_socket(enum handout_kind kind)
{
    return kind != HANDOUT_RESULT;
}

struct py_handout *handout_adopt(struct guard *guard, enum handout_kind kind, void *pointer)
{
    struct py_handout *handout = instance_new(handout_type);

    if (!handout) {
        guard_defer(guard, frees[kind], pointer);
        return NULL;
    }
    handout->guard = guard_ref(guard, needs_socket(kind));
    handout->era = guard->era;
    handout->kind = kind;
    handout->pointer = pointer;
    return handout;
}

static void handout_dealloc(struct py_handout *handout)
{
    struct guard *guard = handout->guard;

    guard_check_fork(guard);
    if (handout->era == guard->era)
        guard_defer(guard, frees[handout->kind], handout->pointer);
    guard_unref(guard, needs_socket(handout->kind));
    instance_free(handout);
}

static int handout_get_buffer(struct py_handout *handout, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, &handout->ob_base, handout->bytes,
                             (Py_ssize_t)handout->size_bytes, handout->is_read_only, flags);
}

bool handouts_init(PyObject *module)
{
    static PyType_Slot slots[] = {
        { Py_tp_dealloc, handout_dealloc },
        { Py_bf_getbuffer, handout_get_buffer },
        { 0 },
    };
    static PyType_Spec spec = { "gpuclient._native.Handout", sizeof(struct py_handout), 0,
                                SEALED_TYPE, slots };

    return type_register(&handout_type, &spec, module);
}
