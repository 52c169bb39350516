/* Moves elements between a client and device memory, by either road. Loop thread. */
#pragma once

#include "engine/lease.h"
#include "engine/params.h"

/* Refuse a range that does not lie within `total_bytes`. `what` names the whole. */
gpuc_status range_check(uint64_t offset, uint64_t size_bytes, uint64_t total_bytes,
                        const char *what, struct error *err);

void traffic_count_up(struct task *task, enum road road, uint64_t size_bytes);
void traffic_count_down(struct task *task, enum road road, uint64_t size_bytes);

/* The device's address for `size_bytes` at the request's `buffer` and `buffer_offset`. */
gpuc_status buffer_address(struct task *task, const struct params *params, uint64_t size_bytes,
                           uint64_t *address);

/*
 * Going in. A request names its bytes by `data`, `buffer` or `upload`. They first become a source,
 * and are then copied, so that all that can be refused is refused before anything is overwritten.
 */

struct source {
    const void *bytes; /* If they are in ordinary memory; else they are at `address`. */
    enum job_kind copy_kind;
    uint64_t address, size_bytes;
    const char *pinned; /* Where the host finds them, if they are in a buffer. */
};

/* How many bytes a request has, where no type tells. */
gpuc_status source_measure(struct task *task, const struct params *params, uint64_t *size_bytes);

/* Waits, for an upload that has been evicted. */
gpuc_status source_from_request(struct task *task, const struct params *params, uint64_t size_bytes,
                                struct source *source);

/* Waits. Bytes in ordinary memory pass through the task's slice, which is given back afterwards. */
gpuc_status source_copy(struct task *task, const struct source *source, uint64_t to);

/* Waits. Adds the request's bytes to its `upload`, at its `offset`. */
gpuc_status upload_add_piece(struct task *task, const struct params *params);

/* An upload that has this size, and all of its pieces. It may be away, but will not now leave. */
gpuc_status upload_find_whole(struct task *task, uint64_t id, uint64_t size_bytes,
                              struct lease **found);

/* Use up such an upload. Its block lasts at least until the request ends. */
gpuc_status upload_spend(struct task *task, uint64_t id, uint64_t size_bytes, struct block **block);

/* Going out. */

/* Where the client finds some bytes: in the reply, behind a handle, or else in its own buffer. */
struct delivery {
    uint64_t size_bytes;
    const void *data; /* For the reply. Valid until the task takes another slice. */
    uint64_t handle;
    struct maybe buffer_offset; /* Where a program's value is, if it is in the buffer. */
};

/* Whether the reply may carry this many more bytes. */
bool delivery_fits_inline(const struct task *task, const struct params *params,
                          uint64_t size_bytes);

/* Deliver bytes that are on the host already, and that fit in the reply. */
struct delivery deliver_from_host(struct task *task, const void *bytes, uint64_t size_bytes);

/*
 * Waits. Delivers a range of a block that the task has locked or owns: into the request's `buffer`
 * if it names one, else in the reply if it fits, else behind a new handle. `block` may be NULL if
 * the range is empty.
 */
gpuc_status deliver_from_device(struct task *task, const struct params *params, struct block *block,
                                uint64_t offset, uint64_t size_bytes, struct delivery *delivery);

/* Waits. Delivers a part of a reader's range, into the request's `buffer` or else in the reply. */
gpuc_status deliver_from_reader(struct task *task, const struct params *params,
                                const struct reader *reader, struct range part,
                                struct delivery *delivery);
