/*
 * Waiting for another request to change a name. Each ends after `params->timeout_ms`. Loop thread.
 */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"

/*
 * Waits until the name has a version later than `params->version`, by default its present one. The
 * vector is the store's, and valid until the task next waits.
 */
gpuc_status wait_for_version(struct task *task, const struct params *params,
                             struct vector **vector);

/* Waits until the name has no vector, if only for an instant. */
gpuc_status wait_for_removal(struct task *task, const struct params *params);

/* Waits until a name with the prefix has changed after `params->version`, by default after now. */
gpuc_status wait_for_change(struct task *task, const struct params *params);
