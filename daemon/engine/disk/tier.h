/*
 * What reading and writing the state folder have in common: threads that wait for the disk, pinned
 * buffers between it and the device, and the figures for `stats`. Loop thread.
 */
#pragma once

#include "engine/engine.h"
#include "store/disk/workers.h"

enum {
    DISK_DEPTH = DISK_WORKERS / 2, /* The transfers in flight, in each direction. */
    DISK_RUN_CHUNKS = 16,          /* In one transfer, and so in one buffer. */
};

/* Each is pinned when it is first needed. Its lock is held by whoever uses it. */
struct disk_buffers {
    struct disk_buffer {
        struct segment segment;
        struct lock lock;
    } all[DISK_DEPTH];
    size_t n_waits;
};

struct disk_tier {
    struct disk_workers workers;
    /* Apart, since a checkpoint may hold a buffer while it waits for a request that reads. */
    struct disk_buffers reading, writing;

    uint64_t n_calls; /* That have returned, as a sign of progress. */
    uint64_t read_bytes, written_bytes, n_errors;
    struct error last_error;
};

void disk_tier_init(struct disk_tier *tier); /* The workers are not started yet. */
void disk_tier_deinit(struct disk_tier *tier, struct backend *be); /* Once the loop has ended. */

/* Count a failure, and log it unless it is the same as the last. */
void disk_tier_note_error(struct disk_tier *tier, const struct error *err);

/* Runs `call` on one of the disk's threads. Nothing ends the wait early. */
typedef gpuc_status disk_call_fn(void *context, struct error *err);
gpuc_status await_disk(struct task *task, disk_call_fn *call, void *context);

/* A buffer, which is the task's until it releases `claim`. Do that even after a failure. */
gpuc_status await_disk_buffer(struct task *task, struct disk_buffers *buffers, struct claim *claim,
                              struct sink *buffer);
