/* The calls of gpuclient_files.h. Each runs to its end, and cannot be interrupted. */
#pragma once

#include "guard.h"

bool files_init(void);

/* Link.file(function, /, **fields), where `function` is "put" for gpuc_file_put, and so on. */
PyObject *files_call(struct guard *guard, const char *function, PyObject *names,
                     PyObject *const *values);
