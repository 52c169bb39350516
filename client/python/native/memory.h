/* Pinned buffers and mappings, and the one thing that DLPack needs from C. */
#pragma once

#include "guard.h"

/* A Handout whose buffer is the pinned memory. */
PyObject *memory_pin(struct guard *guard, PyObject *size_bytes);

/* A tuple of a Handout, the vector's Info, the address and the device. */
PyObject *memory_map(struct guard *guard, PyObject *name, bool is_writeable);

/* A dict of such tuples, by the name without the prefix. */
PyObject *memory_map_prefix(struct guard *guard, PyObject *prefix, bool is_writeable);

/* retarget_dlpack(capsule, device_type, device_id, type_code), where a code of 0 changes none. */
PyObject *memory_retarget_dlpack(PyObject *module, PyObject *arguments);
