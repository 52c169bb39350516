#include "backend/device.h"

enum {
    /* A compile gets this many times the stall timeout, since it can be slow with nothing wrong. */
    COMPILE_TIMEOUT_FACTOR = 10,
    WATCH_INTERVAL_MS = 100,
    /* How long the loop polls for a job. Waking adds little to one that takes longer. */
    JOB_POLL_NS = 8000000,
};

static uint64_t heartbeat_age_ms(struct heartbeat *heartbeat, unsigned progress, uint64_t now_ns)
{
    if (progress != heartbeat->progress)
        *heartbeat = (struct heartbeat){ now_ns, progress };
    return (now_ns - heartbeat->since_ns) / 1000000;
}

/* Only the first job of a lane is running. A compile makes progress whenever any kernel is done. */
static uint64_t device_age_ms(struct device *device, unsigned compile_factor)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t oldest_ms = 0;
    struct device_call *call;

    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        struct device_job *job = TAILQ_FIRST(&device->lanes[lane]);
        if (job)
            oldest_ms =
                max_u64(oldest_ms, heartbeat_age_ms(&job->heartbeat, job->job.progress, now_ns));
    }
    TAILQ_FOREACH(call, &device->calls, link) {
        unsigned progress =
            call->compiles ? (unsigned)device->backend->kernels_compiled : call->progress;
        uint64_t age_ms = heartbeat_age_ms(&call->heartbeat, progress, now_ns);

        oldest_ms = max_u64(oldest_ms, call->compiles ? age_ms / compile_factor : age_ms);
    }
    return oldest_ms;
}

uint64_t device_oldest_ms(struct device *device)
{
    return device_age_ms(device, 1);
}

static bool device_has_jobs(const struct device *device)
{
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        if (device->n_jobs[lane])
            return true;
    return false;
}

static void on_watch(uv_timer_t *timer)
{
    struct device *device = CONTAINER_OF(timer, struct device, watch);

    if (!device_has_jobs(device) && !device->n_calls)
        uv_timer_stop(timer);
    else if (device_age_ms(device, COMPILE_TIMEOUT_FACTOR) > device->config.stall_timeout_ms)
        device->config.give_up(device->config.context, "the device stopped making progress");
}

/* The running timer is also what keeps the loop alive while a job is in flight. */
static void device_start_watching(struct device *device)
{
    if (!uv_is_active((uv_handle_t *)&device->watch))
        uv_timer_start(&device->watch, on_watch, WATCH_INTERVAL_MS, WATCH_INTERVAL_MS);
}

static void job_retire(struct device *device, struct device_job *job)
{
    enum lane lane = job->job.lane;

    if (job->job.fatal)
        device->config.give_up(device->config.context, job->job.err->message);
    TAILQ_REMOVE(&device->lanes[lane], job, link);
    device->n_jobs[lane]--;

    /* The next job's clock starts now, since waiting for its turn is not a stall. */
    struct device_job *next = TAILQ_FIRST(&device->lanes[lane]);
    if (next)
        next->heartbeat.since_ns = next->first_ns = clock_now_ns();
    job->done(job);
}

static void device_collect(struct device *device)
{
    struct job *job = job_list_take(&device->finished);

    if (!job)
        return;
    for (struct job *next; job; job = next) {
        next = job->next;
        job_retire(device, CONTAINER_OF(job, struct device_job, job));
    }
    device_stay_awake(device);
}

static void on_wake(uv_async_t *wake)
{
    device_collect(CONTAINER_OF(wake, struct device, wake));
}

static void device_set_polling(struct device *device, bool polling)
{
    struct backend *be = device->backend;

    device->polling = polling;
    if (be->ops->expect_jobs)
        be->ops->expect_jobs(be, polling);
}

static void on_poll(uv_idle_t *poller)
{
    struct device *device = CONTAINER_OF(poller, struct device, poller);

    /* Clear the flag before the last look at the queue, so that any later job wakes the loop. */
    if (clock_now_ns() >= device->poll_until_ns) {
        device_set_polling(device, false);
        uv_idle_stop(poller);
    }
    device_collect(device);
}

void device_stay_awake(struct device *device)
{
    if (!device->config.poll_ns)
        return;
    device->poll_until_ns =
        clock_now_ns() + max_u64(device_has_jobs(device) ? JOB_POLL_NS : 0, device->config.poll_ns);
    if (!device->polling) {
        device_set_polling(device, true);
        uv_idle_start(&device->poller, on_poll);
    }
}

void device_wake_with(struct device *device, int fd)
{
    if (device->config.poll_ns && device->backend->ops->wake_with)
        device->backend->ops->wake_with(device->backend, fd);
}

/* On the backend's thread. The job may be gone as soon as it is pushed. */
static void job_finished(struct job *job)
{
    struct device *device = CONTAINER_OF(job, struct device_job, job)->device;

    job_list_push(&device->finished, job);
    if (!device->polling)
        uv_async_send(&device->wake);
}

void device_submit(struct device *device, struct device_job *job)
{
    job->device = device;
    job->job.finished = job_finished;
    job->first_ns = clock_now_ns();
    job->heartbeat = (struct heartbeat){ .since_ns = job->first_ns };
    TAILQ_INSERT_TAIL(&device->lanes[job->job.lane], job, link);
    device->n_jobs[job->job.lane]++;
    device_stay_awake(device);
    device->backend->ops->submit(device->backend, &job->job);
    device_start_watching(device);
}

static void call_start(struct device *device, struct device_call *call);

static void on_call_work(uv_work_t *work)
{
    struct device_call *call = CONTAINER_OF(work, struct device_call, work);

    call->run(call);
}

static void on_call_done(uv_work_t *work, int status)
{
    struct device_call *call = CONTAINER_OF(work, struct device_call, work);
    struct device *device = call->device;
    struct device_call *waiting = TAILQ_FIRST(&device->waiting_compiles);

    (void)status; /* It only tells of cancellation, and no call is ever cancelled. */
    TAILQ_REMOVE(&device->calls, call, link);
    device->n_calls--;
    device->n_compiles -= call->compiles;
    if (call->compiles && waiting) {
        TAILQ_REMOVE(&device->waiting_compiles, waiting, link);
        call_start(device, waiting);
    }
    call->done(call);
}

static void call_start(struct device *device, struct device_call *call)
{
    call->heartbeat = (struct heartbeat){ clock_now_ns(), call->progress };
    TAILQ_INSERT_TAIL(&device->calls, call, link);
    device->n_compiles += call->compiles;
    uv_queue_work(device->loop, &call->work, on_call_work, on_call_done);
    device_start_watching(device);
}

void device_call(struct device *device, struct device_call *call)
{
    call->device = device;
    device->n_calls++;
    if (call->compiles && device->n_compiles == DEVICE_MAX_COMPILES)
        TAILQ_INSERT_TAIL(&device->waiting_compiles, call, link);
    else
        call_start(device, call);
}

gpuc_status device_init(struct device *device, uv_loop_t *loop, struct backend *backend,
                        const struct device_config *config, struct error *err)
{
    *device = (struct device){ .loop = loop, .backend = backend, .config = *config };

    int result = uv_async_init(loop, &device->wake, on_wake);
    if (result < 0)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot set up the loop: %s", uv_strerror(result));
    uv_unref((uv_handle_t *)&device->wake);
    uv_idle_init(loop, &device->poller);
    uv_timer_init(loop, &device->watch);

    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        TAILQ_INIT(&device->lanes[lane]);
    TAILQ_INIT(&device->calls);
    TAILQ_INIT(&device->waiting_compiles);
    return GPUC_OK;
}

void device_deinit(struct device *device)
{
    uv_close((uv_handle_t *)&device->wake, NULL);
    uv_close((uv_handle_t *)&device->poller, NULL);
    uv_close((uv_handle_t *)&device->watch, NULL);
}
