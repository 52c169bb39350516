/* A gpuc_info as a gpuclient.Info. */
#pragma once

#include "support.h"

bool info_init(void);

/* NULL gives None. */
PyObject *info_to_python(const gpuc_info *info);
