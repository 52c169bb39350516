/*
 * Finds the daemon of the GPU that a program asks for; see gpuc_options.gpu. It loads no CUDA, so
 * the process may still fork and use that. Any thread.
 */
#pragma once

#include "lib/link/link.h"

/* Greet the daemon at `path`, and hang up. GPUC_E_TIMEOUT if it is silent for that long. */
typedef gpuc_status greet_fn(const char *path, uint32_t timeout_ms, struct greeting *greeting,
                             struct error *err);

/*
 * If the link's options or the environment name a GPU, point the link at that one's socket. After
 * a failure it points nowhere, so that no later call reaches another GPU's daemon.
 */
gpuc_status gpu_choice_apply(struct link *link, greet_fn *greet, struct error *err);
