/* The operation that waits for a name to have a later version. Loop thread. */
#pragma once

#include "engine/task.h"

typedef gpuc_status wait_answer(struct task *task, const struct vector *vector);

gpuc_status wait_start(struct task *task, const struct name *name, struct maybe version,
                       struct maybe timeout_ms, wait_answer *answer);
