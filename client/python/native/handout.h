/* A Handout owns a result, a pinned buffer or a mapping of the library's, until it is collected. */
#pragma once

#include "guard.h"

enum handout_kind { HANDOUT_RESULT, HANDOUT_BUFFER, HANDOUT_MAPPING };

struct py_handout {
    PyObject ob_base;
    struct guard *guard;
    unsigned era;
    enum handout_kind kind;
    void *pointer;
    /*
     * What it offers by the buffer protocol, so that an array can be made over that with no copy.
     */
    void *bytes;
    uint64_t size_bytes;
    bool is_read_only;
};

extern PyTypeObject *handout_type;

bool handouts_init(PyObject *module);

/* It takes over `pointer`, even if it fails. */
struct py_handout *handout_adopt(struct guard *guard, enum handout_kind kind, void *pointer);
