#include "stream.h"

#include <limits.h>

#include "algorithms/pieces.h"
#include "launch/stage.h"

/* An express copy up to this size is a kernel, since a copy engine ignores priority. */
enum { KERNEL_COPY_BYTES = 1 << 20 };

/* The first of the jobs that share an event is held up by all the others. */
enum { JOBS_PER_EVENT = 8 };

CUresult stream_init(struct stream *stream, struct driver *cu, enum lane lane)
{
    *stream = (struct stream){ .cu = cu, .lane = lane, .waiting_end = &stream->waiting };

    /* A lower number is a higher priority. The driver clamps it to the card's range. */
    int priority = lane == LANE_EXPRESS ? SCHAR_MIN : lane == LANE_SHORT ? -1 : 0;
    CUresult result =
        cu->cuStreamCreateWithPriority(&stream->handle, CU_STREAM_NON_BLOCKING, priority);

    for (unsigned i = 0; i < STREAM_DEPTH && !result; i++)
        result = cu->cuEventCreate(&stream->issued[i].done, CU_EVENT_DISABLE_TIMING);
    if (!result && lane == LANE_EXPRESS)
        result = cu->cuMemHostAlloc((void **)&stream->end_flags,
                                    STREAM_DEPTH * sizeof *stream->end_flags, 0);
    if (!result)
        result = cu->cuMemAlloc(&stream->workspace, WORKSPACE_BYTES);
    if (!result)
        result = cu->cuMemsetD8Async(stream->workspace, 0, WORKSPACE_TICKET_BYTES, stream->handle);
    return result;
}

void stream_deinit(struct stream *stream)
{
    struct driver *cu = stream->cu;

    if (!stream->handle)
        return;
    driver_note(cu, cu->cuStreamSynchronize(stream->handle));
    if (stream->workspace)
        driver_note(cu, cu->cuMemFree(stream->workspace));
    if (stream->end_flags)
        driver_note(cu, cu->cuMemFreeHost(stream->end_flags));
    for (unsigned i = 0; i < STREAM_DEPTH && stream->issued[i].done; i++)
        driver_note(cu, cu->cuEventDestroy(stream->issued[i].done));
    driver_note(cu, cu->cuStreamDestroy(stream->handle));
}

void stream_add(struct stream *stream, struct job *job)
{
    job->next = NULL;
    *stream->waiting_end = job;
    stream->waiting_end = &job->next;
}

static CUresult stream_queue_work(struct stream *stream, struct job *job, uint64_t end_flag)
{
    if (job->kind == JOB_RUN)
        return launch_stage(
            (struct launch){ stream->cu, stream->handle, stream->workspace, job, end_flag });
    if (job->kind == JOB_ZERO)
        return stream->cu->cuMemsetD8Async(job->to, 0, job->size_bytes, stream->handle);
    if (job->kind == JOB_GATHER || job->kind == JOB_SCATTER)
        return cub_move_pieces(stream->handle,
                               (struct piece_move){ job->to, job->from, job->places, job->n_pieces,
                                                    job->piece_bytes, job->window, job->size_bytes,
                                                    .gathers = job->kind == JOB_GATHER });
    if (stream->lane == LANE_EXPRESS && job->size_bytes <= KERNEL_COPY_BYTES)
        return cub_copy(stream->handle, job->to, job->from, (uint32_t)job->size_bytes);
    return stream->cu->cuMemcpyAsync(job->to, job->from, job->size_bytes, stream->handle);
}

/* If an event cannot be recorded or queried, the context has a sticky error, and runs no more. */
static void stream_mark_fatal(const struct stream *stream, struct job *jobs, CUresult result)
{
    for (struct job *job = jobs; job; job = job->next) {
        driver_check(stream->cu, result, "go on using the GPU", job->err);
        job->status = job->err->code = GPUC_E_DEVICE;
        job->fatal = true;
    }
}

/* Take the jobs that are to share an event from the front of those that wait. */
static struct job *stream_take_waiting(struct stream *stream)
{
    struct job *first = stream->waiting, *last = first;

    for (size_t n = 1; stream->lane == LANE_EXPRESS && n < JOBS_PER_EVENT && last->next; n++)
        last = last->next;
    stream->waiting = last->next;
    last->next = NULL;
    if (!stream->waiting)
        stream->waiting_end = &stream->waiting;
    return first;
}

/* A job that fails halfway still waits for its event, since its first steps have been queued. */
static void stream_issue(struct stream *stream)
{
    unsigned slot = (stream->oldest + stream->n_issued++) % STREAM_DEPTH;
    struct job *jobs = stream->issued[slot].jobs = stream_take_waiting(stream);
    _Atomic uint32_t *end_flag = stream->end_flags ? &stream->end_flags[slot] : NULL;
    CUresult result;

    if (end_flag)
        *end_flag = 0;
    for (struct job *job = jobs; job; job = job->next) {
        result = stream_queue_work(stream, job, job->next ? 0 : (uintptr_t)end_flag);
        job->status = driver_check(stream->cu, result, "start work on the GPU", job->err);
        job->started = !result || job->kind == JOB_RUN;
        job->fatal = false;
    }
    result = stream->cu->cuEventRecord(stream->issued[slot].done, stream->handle);
    if (result)
        stream_mark_fatal(stream, jobs, result);
}

static bool stream_finish_oldest(struct stream *stream)
{
    struct job *jobs = stream->issued[stream->oldest].jobs;
    bool has_ended = stream->end_flags && stream->end_flags[stream->oldest];
    CUresult result =
        has_ended ? CUDA_SUCCESS : stream->cu->cuEventQuery(stream->issued[stream->oldest].done);

    if (result == CUDA_ERROR_NOT_READY)
        return false;
    if (result)
        stream_mark_fatal(stream, jobs, result);
    stream->oldest = (stream->oldest + 1) % STREAM_DEPTH;
    stream->n_issued--;
    for (struct job *job = jobs, *next; job; job = next) {
        next = job->next;
        job->finished(job);
    }
    return true;
}

/* It copies within the part of the workspace that holds nothing between kernels. */
void stream_rehearse(struct stream *stream)
{
    CUdeviceptr spare = stream->workspace + WORKSPACE_TICKET_BYTES;
    CUevent event = stream->issued[stream->oldest].done;

    /* A failure that matters is sticky, and the next job reports it. */
    cub_copy(stream->handle, spare, spare + IR_BUFFER_ALIGN, IR_BUFFER_ALIGN);
    stream->cu->cuEventRecord(event, stream->handle);
    stream->cu->cuEventQuery(event);
}

bool stream_advance(struct stream *stream)
{
    bool advanced = false;

    while (stream->n_issued && stream_finish_oldest(stream))
        advanced = true;
    if (stream->waiting && stream->n_issued < STREAM_DEPTH) {
        stream_issue(stream);
        advanced = true;
    }
    return advanced;
}
