/*
 * All that a task can wait for from the layers below. Each call blocks the task until it is over,
 * and returns at once where there is nothing to wait for. A wait for other requests ends early if
 * the task should end. Errors go to `task->err`. Loop thread.
 */
#pragma once

#include "engine/engine.h"
#include "store/memory/pieces.h"

/* The claims just made for `task->claimant`. Release them even after a failure. */
gpuc_status await_claims(struct task *task);

/* Device memory: a new block in `hold`, charged to `quota`. A size of 0 gets none. */
gpuc_status await_block(struct task *task, uint64_t size_bytes, struct quota *quota,
                        struct hold *hold);

/* The same, but in an allocation of its own, so that a client can map it. */
gpuc_status await_whole_block(struct task *task, uint64_t size_bytes, struct quota *quota,
                              struct hold *hold);

/* The same, where an idle allocation that is a little larger will not do. */
gpuc_status await_exact_block(struct task *task, uint64_t size_bytes, struct quota *quota,
                              struct hold *hold);

/* As await_block, for memory that the request can do without: if there is no room, `hold` stays
 * empty. */
gpuc_status await_spare_block(struct task *task, uint64_t size_bytes, struct quota *quota,
                              struct hold *hold);

/* The same, of just this size, and charged to no one. A shortage earns the request no other try. */
gpuc_status await_unpaid_block(struct task *task, uint64_t size_bytes, struct hold *hold);

/* The same for a value that needs no allocation of its own, and so may be put in a slab. */
gpuc_status await_unpaid_value(struct task *task, uint64_t size_bytes, struct hold *hold);

/* Until the heap has given its idle allocations back to the driver. */
void await_heap_trimmed(struct task *task);

/* Host memory for an image of `range`. With no `image`, only until jobs can reach all the tier. */
gpuc_status await_host_image(struct task *task, struct range range, struct host_image **image);

/* A copy within the host, which a worker does if it is large. */
void await_memcpy(struct task *task, void *to, const void *from, size_t size_bytes);

/* What the functions of store/memory/pieces.h wait with. */
struct task_opener {
    struct span_opener opener;
    struct task *task;
};

struct task_opener task_opener(struct task *task);

/* Pinned memory for the caller to borrow. The numbers are those of a pool_request. */
gpuc_status await_segment(struct task *task, uint64_t size_bytes, uint64_t min_bytes,
                          uint64_t mapped_id, struct segment **segment);

/* The daemon's own pinned memory: gives `task->slice` back, and takes one of this size. */
gpuc_status await_slice(struct task *task, uint64_t size_bytes);

/* The lane for work within the device that costs this much. */
enum lane lane_for_cost(const struct task *task, uint64_t cost);

/*
 * The scheduler's leave to submit one job on a lane; the express lane needs none. `turn` starts
 * zeroed, and may be awaited again for the next job. Call turn_end even after a failure.
 */
gpuc_status await_turn(struct task *task, enum lane lane, struct turn *turn);
void turn_end(struct turn *turn);

/* A job on the device, for which the task has its turn. */
gpuc_status await_job(struct task *task, const struct job *job);

/* The same for a stage. One on the long lane may yield, and then awaits `turn` again. */
gpuc_status await_stage_job(struct task *task, const struct job *job, struct turn *turn);

/* A turn and a job that copies or zeroes, on the lane that suits its size, which may be 0. */
gpuc_status await_copy(struct task *task, enum job_kind kind, uint64_t to, uint64_t from,
                       uint64_t size_bytes);

/* The same for a job that moves bytes, and is ready but for its lane, such as a gather. */
gpuc_status await_move(struct task *task, struct job *job);

/* Many copies within the device, which are submitted some at a time. Start with only `task` set. */
struct copies {
    struct task *task;
    size_t n_waiting;
    uint64_t waiting_bytes;
    struct waiting_copy {
        uint64_t to, from, size_bytes;
    } waiting[64];
};

/* The first may put its copy off, and the second does all that have been put off. */
gpuc_status copies_add(struct copies *copies, uint64_t to, uint64_t from, uint64_t size_bytes);
gpuc_status await_copies(struct copies *copies);

/* A long copy over the link, in parts. `next` fills in a job but for its lane, or says false. */
struct copy_series {
    bool (*next)(struct copy_series *series, struct job *job);
};

/* Only a few of its jobs are queued at a time, so that others get their share of the link. */
gpuc_status await_series(struct task *task, struct copy_series *series);

/* A stage's kernels, compiled on a worker. The caller releases them. */
gpuc_status await_compile(struct task *task, const struct ir_stage *stage,
                          struct kernels **kernels);

/* The same for each step by itself, which only leaves the kernels in the backend's cache. */
gpuc_status await_compile_steps(struct task *task, const struct ir_stage *stage);
