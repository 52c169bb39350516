/*
 * The caller's pinned memory in an eval: where bound arrays may lie, and where values may go.
 * Loop thread.
 *
 * A kernel can work on that memory directly, reading and writing across the link at once, which
 * saves two jobs and their copies. That suits only one pass in order: anything else would cross the
 * link again and again, and the client could change the bytes between two looks at them.
 */
#pragma once

#include "engine/transfer.h"

/* The part of the request's `buffer` that values may fill. All zero if it names none. */
struct value_room {
    uint64_t buffer_address;
    uint64_t next_offset, end_offset;
};

gpuc_status value_room_open(struct value_room *room, struct task *task,
                            const struct params *params);

/*
 * Take room for a value, and give its offset in the buffer. That is not `given` if there is none.
 */
struct maybe value_room_take(struct value_room *room, uint64_t size_bytes);

/* The device's address for a bound array that lies in a buffer. */
gpuc_status pinned_array_find(struct task *task, const struct binding *binding, uint64_t *address);

/* Whether the stage's kernels may use pinned memory as its buffer number `index`. */
bool pinned_suits(const struct plan_stage *stage, size_t index);
