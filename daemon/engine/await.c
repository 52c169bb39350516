/*
 * The layers below take a request and call back when it is done. Here each such request lives on
 * the stack of the task that makes it, and the callback wakes that task.
 */
#include "engine/await.h"

#include "engine/attempt.h"
#include "store/spares.h"

enum {
    EXPRESS_COST = 1 << 22,      /* A stage this cheap runs for a few tens of microseconds. */
    EXPRESS_BYTES = 256 << 10,   /* A copy this small takes about ten microseconds on the link. */
    LONG_COPY_BYTES = 256 << 20, /* The daemon's threads may fall asleep before such a copy ends. */
    TAIL_BYTES = 32 << 20,       /* Copying this takes longer than waking them does. */
    SERIES_DEPTH = 8,            /* So many parts keep the link busy through a turn of the loop. */
};

struct pending {
    struct task *task;
    bool done;
    gpuc_status status;
    union {
        struct heap_request heap;
        struct host_request host;
        struct pool_request pool;
        struct bounce_request bounce;
        struct device_job job;
        struct {
            struct device_call call;
            struct ir_stage stage;
            struct error *err;
            struct kernels *kernels;
        } compile;
        struct {
            struct device_call call;
            void *to;
            const void *from;
            size_t size_bytes;
        } copy;
    };
};

static void pending_finish(struct pending *pending, gpuc_status status)
{
    pending->done = true;
    pending->status = status;
    task_wake(pending->task);
}

static gpuc_status pending_await(struct pending *pending, enum task_state state)
{
    while (!pending->done)
        task_sleep(pending->task, state);
    return pending->status;
}

/* Locks */

gpuc_status await_claims(struct task *task)
{
    if (!task->claimant.n_waiting)
        return GPUC_OK;

    attempt_leave_line(task);
    task_engine(task)->n_awaiting_locks++;
    while (task->claimant.n_waiting && !task_should_end(task))
        task_sleep(task, TASK_AWAITING_LOCK);
    task_engine(task)->n_awaiting_locks--;
    return task->claimant.n_waiting ? task_refuse_cancelled(task) : GPUC_OK;
}

/* Memory */

static void on_block(struct heap_request *request, gpuc_status status)
{
    struct pending *pending = CONTAINER_OF(request, struct pending, heap);

    /* It counts at once, since a request that has been refused may run before this task does. */
    if (status == GPUC_OK && request->quota && request->hold->block)
        pending->task->attempt->taken_bytes += request->hold->block->size_bytes;
    pending_finish(pending, status);
}

/* Waits for the heap's answer, whatever it is. */
static gpuc_status await_heap_request(struct task *task, struct heap_request *request)
{
    struct pending pending = { task, .heap = *request };

    pending.heap.err = task->err;
    pending.heap.done = on_block;
    heap_acquire(&task_store(task)->heap, &pending.heap);
    pending_await(&pending, TASK_AWAITING_MEMORY);
    request->found_no_room = pending.heap.found_no_room;
    return pending.status;
}

/* Waits. Asks the heap for as long as room can be made. */
static gpuc_status await_room(struct task *task, struct heap_request *request)
{
    gpuc_status st =
        attempt_adds_data(task->attempt)
            ? host_check_new_data(&task_store(task)->host, request->size_bytes, task->err)
            : GPUC_OK;
    if (st != GPUC_OK)
        return st;

    do
        st = await_heap_request(task, request);
    while (request->found_no_room && task_engine(task)->make_room(task, request, st));
    return st != GPUC_OK && task_should_end(task) ? task_refuse_cancelled(task) : st;
}

static gpuc_status await_heap(struct task *task, struct heap_request request)
{
    uint64_t size_bytes = request.size_bytes;

    gpuc_status st = size_bytes ? attempt_hold_memory(task) : GPUC_OK;
    if (st != GPUC_OK || !size_bytes)
        return st;

    const struct vector *at_risk =
        task->writing_in_place ? NULL : spares_find_at_risk(task_store(task), size_bytes);
    if (at_risk) {
        task->attempt->crowded = name_copy_of(&at_risk->name);
        return attempt_start_over(task);
    }

    st = await_room(task, &request);
    attempt_note_block(task, size_bytes, request.quota, st);
    return st;
}

gpuc_status await_block(struct task *task, uint64_t size_bytes, struct quota *quota,
                        struct hold *hold)
{
    return await_heap(task, (struct heap_request){ size_bytes, false, quota, hold });
}

gpuc_status await_whole_block(struct task *task, uint64_t size_bytes, struct quota *quota,
                              struct hold *hold)
{
    return await_heap(task, (struct heap_request){ size_bytes, true, quota, hold });
}

gpuc_status await_exact_block(struct task *task, uint64_t size_bytes, struct quota *quota,
                              struct hold *hold)
{
    return await_heap(task, (struct heap_request){ size_bytes, true, quota, hold, .exact = true });
}

gpuc_status await_spare_block(struct task *task, uint64_t size_bytes, struct quota *quota,
                              struct hold *hold)
{
    gpuc_status st = await_block(task, size_bytes, quota, hold);

    if (st != GPUC_E_NO_MEMORY && st != GPUC_E_QUOTA && st != GPUC_E_LIMIT)
        return st;
    attempt_forget_shortage(task);
    return GPUC_OK;
}

gpuc_status await_unpaid_block(struct task *task, uint64_t size_bytes, struct hold *hold)
{
    return await_heap_request(task, &(struct heap_request){ size_bytes, true, NULL, hold });
}

void await_heap_trimmed(struct task *task)
{
    await_heap_request(task, &(struct heap_request){ .trims = true });
}

static void on_host_image(struct host_request *request, gpuc_status status)
{
    pending_finish(CONTAINER_OF(request, struct pending, host), status);
}

gpuc_status await_host_image(struct task *task, struct range range, struct host_image **image)
{
    struct pending pending = { task, .host = { range, image, task->err, on_host_image } };
    struct host *host = &task_store(task)->host;

    for (size_t round = 0; image && host_drop_one_clean(host, range.size_bytes); round++)
        task_pace(task, round);
    host_acquire(host, &pending.host);
    return pending_await(&pending, TASK_AWAITING_MEMORY);
}

/* On a worker. */
static void copy_run(struct device_call *call)
{
    struct pending *pending = CONTAINER_OF(call, struct pending, copy.call);

    memcpy(pending->copy.to, pending->copy.from, pending->copy.size_bytes);
}

static void on_copied(struct device_call *call)
{
    pending_finish(CONTAINER_OF(call, struct pending, copy.call), GPUC_OK);
}

void await_memcpy(struct task *task, void *to, const void *from, size_t size_bytes)
{
    struct pending pending = { task, .copy = { { copy_run, on_copied }, to, from, size_bytes } };

    if (size_bytes <= EXPRESS_BYTES) {
        copy_run(&pending.copy.call);
        task_yield(task);
    } else {
        device_call(task_engine(task)->device, &pending.copy.call);
        pending_await(&pending, TASK_RUNNING);
    }
}

gpuc_status await_unpaid_value(struct task *task, uint64_t size_bytes, struct hold *hold)
{
    return await_heap_request(task, &(struct heap_request){ size_bytes, false, NULL, hold });
}

static gpuc_status await_span(struct span_opener *opener, struct span *span)
{
    struct task *task = CONTAINER_OF(opener, struct task_opener, opener)->task;

    return await_heap_request(task, &(struct heap_request){ .span = span });
}

struct task_opener task_opener(struct task *task)
{
    return (struct task_opener){ { await_span, task->err }, task };
}

static void on_segment(struct pool_request *request, gpuc_status status)
{
    pending_finish(CONTAINER_OF(request, struct pending, pool), status);
}

gpuc_status await_segment(struct task *task, uint64_t size_bytes, uint64_t min_bytes,
                          uint64_t mapped_id, struct segment **segment)
{
    struct pending pending = {
        task,
        .pool = { size_bytes, min_bytes, task->caller->quota, segment, task->err, on_segment,
                  mapped_id },
    };

    pool_lend(&task_store(task)->pool, &pending.pool);
    return pending_await(&pending, TASK_AWAITING_MEMORY);
}

static void on_slice(struct bounce_request *request, gpuc_status status)
{
    pending_finish(CONTAINER_OF(request, struct pending, bounce), status);
}

gpuc_status await_slice(struct task *task, uint64_t size_bytes)
{
    struct pending pending = { task, .bounce = { size_bytes, &task->slice, task->err, on_slice } };

    bounce_give(&task_store(task)->bounce, &task->slice);
    bounce_take(&task_store(task)->bounce, &pending.bounce);
    return pending_await(&pending, TASK_AWAITING_MEMORY);
}

/* The device */

enum lane lane_for_cost(const struct task *task, uint64_t cost)
{
    if (cost <= EXPRESS_COST)
        return LANE_EXPRESS;
    return cost <= task_engine(task)->device->backend->short_cost ? LANE_SHORT : LANE_LONG;
}

gpuc_status await_turn(struct task *task, enum lane lane, struct turn *turn)
{
    if (lane != LANE_SHORT && lane != LANE_LONG)
        return GPUC_OK;

    if (!turn->listed)
        *turn = (struct turn){ task, &task->caller->share, lane, .offer = turn->offer };
    return scheduler_await_turn(&task_engine(task)->scheduler, turn);
}

void turn_end(struct turn *turn)
{
    if (turn->listed)
        scheduler_end_turn(&task_engine(turn->task)->scheduler, turn);
}

static void on_job_done(struct device_job *job)
{
    struct pending *pending = CONTAINER_OF(job, struct pending, job);
    struct task *task = pending->task;

    if (job->job.lane == LANE_EXPRESS)
        share_count(&task->caller->share, task,
                    (struct device_time){ .running_ns = clock_now_ns() - job->first_ns });
    task->n_jobs_started += job->job.started || job->job.status == GPUC_OK;
    pending_finish(pending, job->job.status);
}

static void job_submit(struct pending *pending, struct task *task, const struct job *job)
{
    *pending = (struct pending){ task, .job = { .job = *job, .done = on_job_done } };
    pending->job.job.err = task->err;
    device_submit(task_engine(task)->device, &pending->job);
}

gpuc_status await_job(struct task *task, const struct job *job)
{
    struct pending pending;

    job_submit(&pending, task, job);
    while (!pending.done) {
        if (job->lane != LANE_EXPRESS && task_should_end(task))
            pending.job.job.abandoned = true;
        task_sleep(task, TASK_RUNNING);
    }
    return pending.status == GPUC_E_CANCELLED ? task_refuse_cancelled(task) : pending.status;
}

gpuc_status await_stage_job(struct task *task, const struct job *job, struct turn *turn)
{
    struct job_rest *rest = NULL;
    struct job part = *job;

    part.rest = job->lane == LANE_LONG ? &rest : NULL;
    gpuc_status st = await_job(task, &part);
    while (rest && st == GPUC_OK) {
        st = await_turn(task, job->lane, turn);
        if (st == GPUC_OK)
            st = await_job(task, &part);
    }
    if (rest) {
        struct error cause = *task->err;

        part.abandoned = true;
        await_job(task, &part);
        *task->err = cause;
    }
    return st;
}

/* Requests that overlap must all take the same lane, which keeps them in order. */
static enum lane lane_for(const struct task *task, enum job_kind kind, uint64_t size_bytes)
{
    if (size_bytes <= EXPRESS_BYTES && !task->overlaps)
        return LANE_EXPRESS;
    if (kind == JOB_UPLOAD || kind == JOB_READBACK)
        return kind == JOB_UPLOAD ? LANE_UPLOAD : LANE_READBACK;
    return lane_for_cost(task, size_bytes) == LANE_LONG ? LANE_LONG : LANE_SHORT;
}

gpuc_status await_move(struct task *task, struct job *job)
{
    struct turn turn = { 0 };

    job->lane = lane_for(task, job->kind,
                         job->n_pieces ? job->n_pieces * job->piece_bytes : job->size_bytes);

    gpuc_status st = await_turn(task, job->lane, &turn);
    if (st == GPUC_OK)
        st = await_job(task, job);
    turn_end(&turn);
    return st;
}

gpuc_status await_copy(struct task *task, enum job_kind kind, uint64_t to, uint64_t from,
                       uint64_t size_bytes)
{
    struct job job = {
        .kind = kind,
        .lane = lane_for(task, kind, size_bytes),
        .to = to,
        .from = from,
        .size_bytes = size_bytes,
    };

    if (size_bytes == 0)
        return GPUC_OK;
    if (size_bytes < LONG_COPY_BYTES || kind == JOB_COPY || kind == JOB_ZERO)
        return await_move(task, &job);

    /* In two jobs, so that the end of the first wakes the threads while the tail is on the link. */
    struct pending head;
    job.size_bytes -= TAIL_BYTES;
    job_submit(&head, task, &job);
    job.to += job.size_bytes;
    job.from += job.size_bytes;
    job.size_bytes = TAIL_BYTES;

    gpuc_status tail_status = await_job(task, &job);
    gpuc_status head_status = pending_await(&head, TASK_RUNNING);
    return tail_status != GPUC_OK ? tail_status : head_status;
}

gpuc_status await_copies(struct copies *copies)
{
    struct task *task = copies->task;
    struct pending jobs[ARRAY_LEN(copies->waiting)];
    enum lane lane = lane_for(task, JOB_COPY, copies->waiting_bytes);
    struct turn turn = { 0 };
    size_t n_submitted = 0;

    gpuc_status st = copies->n_waiting ? await_turn(task, lane, &turn) : GPUC_OK;
    for (; st == GPUC_OK && n_submitted < copies->n_waiting; n_submitted++) {
        struct waiting_copy copy = copies->waiting[n_submitted];

        job_submit(&jobs[n_submitted], task,
                   &(struct job){ JOB_COPY, lane, .to = copy.to, .from = copy.from,
                                  .size_bytes = copy.size_bytes });
    }
    while (n_submitted--)
        if (pending_await(&jobs[n_submitted], TASK_RUNNING) != GPUC_OK)
            st = jobs[n_submitted].status;
    turn_end(&turn);
    *copies = (struct copies){ task };
    return st;
}

gpuc_status copies_add(struct copies *copies, uint64_t to, uint64_t from, uint64_t size_bytes)
{
    if (size_bytes)
        copies->waiting[copies->n_waiting++] = (struct waiting_copy){ to, from, size_bytes };
    copies->waiting_bytes += size_bytes;
    if (copies->n_waiting < ARRAY_LEN(copies->waiting) && copies->waiting_bytes < LONG_COPY_BYTES)
        return GPUC_OK;
    return await_copies(copies);
}

gpuc_status await_series(struct task *task, struct copy_series *series)
{
    struct pending parts[SERIES_DEPTH];
    size_t n_submitted = 0, n_done = 0;
    gpuc_status st = GPUC_OK;
    struct job job;

    for (;;) {
        while (st == GPUC_OK && n_submitted < n_done + SERIES_DEPTH && series->next(series, &job)) {
            job.lane = lane_for(task, job.kind, job.size_bytes);
            job_submit(&parts[n_submitted++ % SERIES_DEPTH], task, &job);
        }
        if (n_done == n_submitted)
            return st == GPUC_E_CANCELLED ? task_refuse_cancelled(task) : st;

        gpuc_status part_status = pending_await(&parts[n_done++ % SERIES_DEPTH], TASK_RUNNING);
        if (st == GPUC_OK)
            st = part_status == GPUC_OK && task_should_end(task) ? GPUC_E_CANCELLED : part_status;
    }
}

/* On a worker. */
static void compile_run(struct device_call *call)
{
    struct pending *pending = CONTAINER_OF(call, struct pending, compile.call);
    struct backend *be = call->device->backend;

    pending->status = be->ops->compile(be, &pending->compile.stage, &pending->compile.kernels,
                                       pending->compile.err);
}

static void on_compiled(struct device_call *call)
{
    struct pending *pending = CONTAINER_OF(call, struct pending, compile.call);

    pending_finish(pending, pending->status);
}

static void compile_submit(struct pending *pending, struct task *task, struct ir_stage stage,
                           struct error *err)
{
    *pending = (struct pending){
        task,
        .compile = { { .run = compile_run, .done = on_compiled, .compiles = true }, stage, err },
    };
    device_call(task_engine(task)->device, &pending->compile.call);
}

gpuc_status await_compile(struct task *task, const struct ir_stage *stage, struct kernels **kernels)
{
    struct pending pending;

    compile_submit(&pending, task, *stage, task->err);

    gpuc_status st = pending_await(&pending, TASK_COMPILING);
    *kernels = st == GPUC_OK ? pending.compile.kernels : NULL;
    return st;
}

/* No more steps are asked for than there are workers, so a long program takes turns with others. */
gpuc_status await_compile_steps(struct task *task, const struct ir_stage *stage)
{
    struct backend *be = task_engine(task)->device->backend;
    struct pending calls[DEVICE_MAX_COMPILES];
    struct error errors[DEVICE_MAX_COMPILES];
    size_t n_asked = 0, n_done = 0;
    gpuc_status st = GPUC_OK;

    for (;;) {
        if (st == GPUC_OK && n_asked < stage->n_steps && task_should_end(task))
            st = task_refuse_cancelled(task);
        for (; st == GPUC_OK && n_asked < min_u64(stage->n_steps, n_done + ARRAY_LEN(calls));
             n_asked++) {
            size_t at = n_asked % ARRAY_LEN(calls);

            compile_submit(&calls[at], task, (struct ir_stage){ 1, &stage->steps[n_asked] },
                           &errors[at]);
        }
        if (n_done == n_asked)
            return st;

        struct pending *oldest = &calls[n_done++ % ARRAY_LEN(calls)];
        if (pending_await(oldest, TASK_COMPILING) == GPUC_OK) {
            if (oldest->compile.kernels)
                be->ops->release_kernels(be, oldest->compile.kernels);
        } else if (st == GPUC_OK) {
            *task->err = *oldest->compile.err;
            st = oldest->status;
        }
    }
}
