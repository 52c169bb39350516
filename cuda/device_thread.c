#include "device_thread.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    SPIN_NS = 8000000, /* How long to spin after a job starts or ends, if polling is allowed. */
    COLD_NS = 2000000, /* After a longer sleep, the core's caches hold nothing of the driver. */
    NAP_MIN_NS = 20000,
    NAP_MAX_NS = 1000000,
    NAP_FRACTION = 512,    /* After that it naps, each time for the wait so far divided by this. */
    TIMER_SLACK_NS = 1000, /* The default, 50 microseconds, would be longer than a short nap. */
};

static bool device_thread_advance(struct device_thread *device)
{
    bool advanced = false;

    for (struct job *job = job_list_take(&device->queue.jobs), *next; job; job = next) {
        next = job->next;
        stream_add(&device->streams[job->lane], job);
        device->has_had_jobs = true;
    }
    /* Go backwards, so that the express lane is served first. */
    for (int lane = LANE_COUNT - 1; lane >= 0; lane--)
        advanced |= stream_advance(&device->streams[lane]);
    return advanced;
}

static bool device_thread_is_idle(const struct device_thread *device)
{
    for (int lane = 0; lane < LANE_COUNT; lane++)
        if (!stream_is_idle(&device->streams[lane]))
            return false;
    return true;
}

/* For when jobs are running, and none has started or ended for `quiet_ns`. A new job ends it. */
static void device_thread_pause(struct device_thread *device, uint64_t quiet_ns)
{
    if (device->poll_ns && quiet_ns < max_u64(SPIN_NS, device->poll_ns)) {
        cpu_relax();
        return;
    }
    job_queue_sleep(&device->queue, -1,
                    min_u64(max_u64(quiet_ns / NAP_FRACTION, NAP_MIN_NS), NAP_MAX_NS));
}

/* For when there is no job. Gives the time from which the thread has been awake and idle. */
static uint64_t device_thread_rest(struct device_thread *device, uint64_t since_ns)
{
    if (device->expects_jobs || clock_now_ns() - since_ns < device->poll_ns) {
        cpu_relax();
        return since_ns;
    }

    /* Forget the bytes that have come so far. The loop may have reason to leave them unread. */
    struct epoll_event events[64];
    while (epoll_wait(device->sockets_fd, events, ARRAY_LEN(events), 0) == ARRAY_LEN(events))
        continue;

    uint64_t asleep_ns = clock_now_ns();
    job_queue_sleep(&device->queue, device->sockets_fd, UINT64_MAX);

    /* Clients that only ask for names and statistics should cause no work on the card. */
    if (device->has_had_jobs && device->poll_ns && !device->queue.jobs.newest &&
        clock_now_ns() - asleep_ns > COLD_NS)
        stream_rehearse(&device->streams[LANE_EXPRESS]);
    device->has_had_jobs = false;
    return clock_now_ns();
}

void device_thread_expect_jobs(struct device_thread *device, bool soon)
{
    device->expects_jobs = soon;
    if (soon)
        job_queue_wake(&device->queue);
}

/* If this fails, the loop wakes the thread a little later. */
void device_thread_wake_with(struct device_thread *device, int fd)
{
    epoll_ctl(device->sockets_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN | EPOLLET });
}

static void *device_thread_run(void *argument)
{
    struct device_thread *device = argument;
    uint64_t advanced_ns = 0;

    prctl(PR_SET_NAME, "device");
    prctl(PR_SET_TIMERSLACK, (unsigned long)TIMER_SLACK_NS);
    driver_enter(device->cu);
    for (;;) {
        if (device_thread_advance(device))
            advanced_ns = clock_now_ns();
        else if (!device_thread_is_idle(device))
            device_thread_pause(device, clock_now_ns() - advanced_ns);
        else if (!job_queue_is_over(&device->queue))
            advanced_ns = device_thread_rest(device, advanced_ns);
        else
            return NULL;
    }
}

static void device_thread_deinit(struct device_thread *device)
{
    for (int lane = 0; lane < LANE_COUNT; lane++)
        stream_deinit(&device->streams[lane]);
    job_queue_deinit(&device->queue);
    close(device->sockets_fd);
}

gpuc_status device_thread_start(struct device_thread *device, struct driver *cu, uint64_t poll_ns,
                                struct error *err)
{
    CUresult result = CUDA_SUCCESS;

    device->cu = cu;
    device->poll_ns = poll_ns;
    if (!job_queue_init(&device->queue) ||
        (device->sockets_fd = epoll_create1(EPOLL_CLOEXEC)) < 0) {
        error_set(err, GPUC_E_NO_MEMORY, "cannot start the device thread: %m");
        job_queue_deinit(&device->queue);
        return err->code;
    }
    for (enum lane lane = 0; lane < LANE_COUNT && !result; lane++)
        result = stream_init(&device->streams[lane], cu, lane);

    gpuc_status st = driver_check(cu, result, "create the GPU's streams", err);
    if (!st && pthread_create(&device->thread, NULL, device_thread_run, device) != 0)
        st = error_set(err, GPUC_E_NO_MEMORY, "cannot start the device thread");
    if (st)
        device_thread_deinit(device);
    return st;
}

void device_thread_stop(struct device_thread *device)
{
    job_queue_close(&device->queue);
    pthread_join(device->thread, NULL);
    device_thread_deinit(device);
}
