/*
 * One lane: its CUDA stream, the jobs that have been issued on it, and those that wait for room. An
 * event follows each job on the stream, and shows when that job is done. Express jobs that are
 * issued together share one event, since each event costs a call to record and more to poll.
 *
 * An event comes microseconds after a tiny kernel's last write. So each event of the express lane
 * also has an end flag in pinned memory. The last kernel before it may set that once all its writes
 * have landed, and then the event is not asked. Most kernels set no flag, and one that a fault has
 * stopped never gets that far, so the event is still needed. Device thread.
 */
#pragma once

#include "driver/driver.h"

/* This many jobs keep the device busy. Many more would fill the driver's queue, and calls block. */
enum { STREAM_DEPTH = 16 };

struct stream {
    struct driver *cu;
    enum lane lane;
    CUstream handle;
    CUdeviceptr workspace; /* See launch/launch.h. */

    struct job *waiting, **waiting_end;
    struct {
        struct job *jobs; /* Linked by `next`. */
        CUevent done;
    } issued[STREAM_DEPTH]; /* A circular queue, of `n_issued` from `oldest` on. */
    unsigned oldest, n_issued;
    _Atomic uint32_t *end_flags; /* By place in `issued`, and at this address on the device too. */
};

/* The stream needs stream_deinit even if it fails. */
CUresult stream_init(struct stream *stream, struct driver *cu, enum lane lane);
void stream_deinit(struct stream *stream);

void stream_add(struct stream *stream, struct job *job);

/* Finishes the jobs that are done, and issues one more if it can. False if it did neither. */
bool stream_advance(struct stream *stream);

/*
 * For an idle stream: go through the motions of a tiny job, and do not wait for it. After a sleep,
 * that brings the driver's code and data back into the caches while the loop is still planning.
 */
void stream_rehearse(struct stream *stream);

static inline bool stream_is_idle(const struct stream *stream)
{
    return !stream->n_issued && !stream->waiting;
}
