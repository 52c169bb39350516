/* Moves bytes between a client and device memory, by either road. Loop thread. */
#pragma once

#include "engine/lease.h"

/* Bytes within the request's message. */
struct bytes {
    bool given;
    const void *data;
    uint64_t size;
};

/* A place in a pinned buffer. */
struct pinned {
    struct maybe buffer, offset;
};

/* Exactly one of the three is given. */
struct source {
    struct bytes bytes;
    struct pinned pinned;
    struct maybe upload;
};

/* Refuse a range that does not lie within `total_bytes`. `what` names the whole. */
gpuc_status range_check(uint64_t offset, uint64_t size_bytes, uint64_t total_bytes,
                        const char *what, struct error *err);

/* How many bytes there are, where the request may say so with `size`. */
gpuc_status source_measure(struct task *task, const struct source *source, struct maybe size,
                           uint64_t *size_bytes);

/* Use up a whole upload of this size. Its block lasts at least as long as the task. */
gpuc_status source_spend_upload(struct task *task, const struct source *source, uint64_t size_bytes,
                                struct block **block);

/*
 * Going in takes two calls, so that all that can be refused is refused before anything is
 * overwritten. The first checks the source and puts it within the device's reach; the second copies
 * it.
 */
gpuc_status transfer_prepare(struct task *task, const struct source *source, uint64_t size_bytes,
                             task_step *next);
gpuc_status transfer_in(struct task *task, uint64_t to, task_step *next);

gpuc_status transfer_out_pinned(struct task *task, uint64_t from, uint64_t size_bytes,
                                struct pinned to, task_step *next);

/* The next step finds the bytes at `task->slice.host`. */
gpuc_status transfer_out_inline(struct task *task, uint64_t from, uint64_t size_bytes,
                                task_step *next);

/* Whether the reply may carry this many bytes. If so, they are counted as sent. */
bool transfer_admit_inline(struct task *task, uint64_t size_bytes, struct maybe max_inline);
void transfer_count_up(struct task *task, enum road road, uint64_t size_bytes);

/* The operation that adds one piece to an upload. */
gpuc_status piece_start(struct task *task, uint64_t upload, uint64_t offset,
                        const struct source *source, struct maybe size);
