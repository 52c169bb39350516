#include "engine/disk/tier.h"

#include <unistd.h>

#include "engine/await.h"

void disk_tier_init(struct disk_tier *tier)
{
    *tier = (struct disk_tier){ 0 };
    for (size_t i = 0; i < DISK_DEPTH; i++) {
        lock_init(&tier->reading.all[i].lock);
        lock_init(&tier->writing.all[i].lock);
    }
}

static void disk_buffers_deinit(struct disk_buffers *buffers, struct backend *be)
{
    for (size_t i = 0; i < DISK_DEPTH; i++)
        if (buffers->all[i].segment.host)
            segment_destroy(&buffers->all[i].segment, be);
}

void disk_tier_deinit(struct disk_tier *tier, struct backend *be)
{
    if (tier->workers.n_threads)
        disk_workers_deinit(&tier->workers);
    disk_buffers_deinit(&tier->reading, be);
    disk_buffers_deinit(&tier->writing, be);
}

void disk_tier_note_error(struct disk_tier *tier, const struct error *err)
{
    if (strcmp(tier->last_error.message, err->message) != 0)
        log_error("%s", err->message);
    tier->last_error = *err;
    tier->n_errors++;
}

/* Calls */

struct awaited_call {
    struct task *task;
    bool is_done;
    gpuc_status status;
    disk_call_fn *function;
    void *context;
    union {
        struct disk_call on_disk;
        struct device_call on_device;
    };
};

static void awaited_call_finish(struct awaited_call *awaited)
{
    awaited->is_done = true;
    task_wake(awaited->task);
}

/* Waits. */
static gpuc_status awaited_call_join(struct awaited_call *awaited, enum task_state state)
{
    while (!awaited->is_done)
        task_sleep(awaited->task, state);
    return awaited->status;
}

/* On a worker. */
static void disk_call_run(struct disk_call *call)
{
    struct awaited_call *awaited = CONTAINER_OF(call, struct awaited_call, on_disk);

    awaited->status = awaited->function(awaited->context, awaited->task->err);
}

static void on_disk_call_done(struct disk_call *call)
{
    awaited_call_finish(CONTAINER_OF(call, struct awaited_call, on_disk));
}

gpuc_status await_disk(struct task *task, disk_call_fn *call, void *context)
{
    struct disk_tier *tier = task_engine(task)->disk;
    struct awaited_call awaited = { task, .function = call, .context = context,
                                    .on_disk = { disk_call_run, on_disk_call_done } };

    disk_workers_submit(&tier->workers, &awaited.on_disk);

    gpuc_status st = awaited_call_join(&awaited, TASK_AWAITING_DISK);
    tier->n_calls++;
    return st;
}

/* Buffers */

/* On a worker. */
static void pinning_run(struct device_call *call)
{
    struct awaited_call *awaited = CONTAINER_OF(call, struct awaited_call, on_device);

    awaited->status = segment_create(awaited->context, call->device->backend, &call->progress,
                                     awaited->task->err);
}

static void on_pinned(struct device_call *call)
{
    awaited_call_finish(CONTAINER_OF(call, struct awaited_call, on_device));
}

/* Waits. */
static gpuc_status disk_buffer_pin(struct task *task, struct disk_buffer *buffer)
{
    struct segment segment = { .size_bytes = (uint64_t)DISK_RUN_CHUNKS * DISK_CHUNK_BYTES };
    struct awaited_call awaited = { task, .context = &segment,
                                    .on_device = { pinning_run, on_pinned } };

    device_call(task_engine(task)->device, &awaited.on_device);

    gpuc_status st = awaited_call_join(&awaited, TASK_AWAITING_MEMORY);
    if (st == GPUC_OK) {
        close(segment.fd); /* Nobody else will map it. */
        segment.fd = -1;
        buffer->segment = segment;
    }
    return st;
}

gpuc_status await_disk_buffer(struct task *task, struct disk_buffers *buffers, struct claim *claim,
                              struct sink *buffer)
{
    struct disk_buffer *chosen = buffers->all;

    while (chosen < buffers->all + DISK_DEPTH && !lock_is_available(&chosen->lock, true))
        chosen++;
    if (chosen == buffers->all + DISK_DEPTH)
        chosen = &buffers->all[buffers->n_waits++ % DISK_DEPTH];
    lock_claim(&chosen->lock, claim, &task->claimant, true);

    gpuc_status st = await_claims(task);
    if (st == GPUC_OK && !chosen->segment.host)
        st = disk_buffer_pin(task, chosen);
    *buffer = (struct sink){ chosen->segment.host, chosen->segment.address };
    return st;
}
