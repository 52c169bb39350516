/* Copies between the host tier and the device, or a client's pinned memory. Loop thread. */
#pragma once

#include "engine/engine.h"

/* Waits. A new image of these bytes of a block, which nothing may write meanwhile. */
gpuc_status spill_write(struct task *task, const struct block *block, struct range range,
                        struct image **image);

image_read_fn spill_read;

/* Waits. Overwrites a part of the image of an upload, which nobody can read yet. */
void spill_fill(struct task *task, struct image *image, struct range part, const char *from);
