/*
 * An eval's workspace: the memory behind each of its plan's numbered buffers.
 *
 * Small things stay in the daemon's pinned memory, which kernels read and write across the link,
 * and so save a copy each way. The task's slice holds the stages' report, and behind it the bound
 * arrays if they are small. Each small result gets a slice of its own, if one is free. Larger ones
 * may be in the caller's pinned memory; see pinned.h. Loop thread.
 */
#pragma once

#include "engine/eval/pinned.h"
#include "engine/eval/scope.h"

struct eval_buffer {
    /* Where its elements are: in a block, on the host, or else in the request's `buffer`. */
    struct block *block;
    uint64_t offset;
    const void *host;
    struct maybe buffer_offset;

    /* What the eval owns of that. A vector's block and a bound array are only borrowed. */
    struct hold hold;
    struct slice slice;
    void *copy;
};

struct workspace {
    struct task *task;
    struct scope *scope;

    uint64_t bound_address; /* Where the bound arrays are laid out, for the device. */
    struct hold bound;      /* Their copy on the device, if they are large. */
    struct value_room room;
    uint64_t pinned_bytes; /* What the kernels read and write in the caller's pinned memory. */

    size_t n_buffers;
    struct eval_buffer **buffers; /* Each is allocated apart, since a hold may not move. */
    uint64_t *addresses;          /* The same buffers, as the device knows them. */
    uint64_t host_bound_bytes, host_result_bytes; /* What it keeps in slices. */
};

/*
 * Waits. Takes the task's slice, and puts the bound arrays within the device's reach. `space`
 * starts zeroed. Call workspace_deinit even after a failure.
 */
gpuc_status workspace_open(struct workspace *space, struct scope *scope,
                           const struct params *params);
void workspace_deinit(struct workspace *space); /* It may be called twice. */

/* The device memory that a stage's own buffers take, at the least. */
uint64_t workspace_needed_bytes(const struct plan_stage *stage);

/* Waits. Frees the buffers that are dead by this stage, and finds memory for its new ones. */
gpuc_status workspace_fit(struct workspace *space, const struct plan_stage *stage,
                          const struct params *params);

/* Move the results out of their slices. Only a task that holds none may wait for another. */
gpuc_status workspace_give_slices(struct workspace *space, const struct plan_stage *stage);
