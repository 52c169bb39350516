#include "server/transport/ring_watch.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    BUSY_NS = 1000000,      /* A connection counts as busy for this long after any activity, */
    WORKING_NS = 100000000, /* or for this long while it has a request in progress. */
    COPYING_NS = 300000,    /* A client that is copying is likely to ask again within this. */
};

static void on_poll(uv_idle_t *poller);

/* The timer is left as it is, since to fire for nothing is cheaper than to be set again. */
void ring_watch_stop(struct ring_watch *watch, struct ring_watcher *watcher)
{
    if (watcher->state == WATCHER_EXPECTED)
        TAILQ_REMOVE(&watch->expected, watcher, link);
    if (watcher->state == WATCHER_BUSY) {
        TAILQ_REMOVE(&watch->busy, watcher, link);
        watch->n_copying -= watcher->activity.is_copying;
        if (--watch->n_busy == 0)
            uv_idle_stop(&watch->poller);
    }
    watcher->state = WATCHER_ASLEEP;
}

static void watcher_become_busy(struct ring_watch *watch, struct ring_watcher *watcher)
{
    ring_watch_stop(watch, watcher);
    watcher->state = WATCHER_BUSY;
    TAILQ_INSERT_TAIL(&watch->busy, watcher, link);
    watch->n_copying += watcher->activity.is_copying;
    if (watch->n_busy++ == 0)
        uv_idle_start(&watch->poller, on_poll);
    rings_decline_bell(watcher->rings);
}

/* Waking in time for a request */

static void timer_set(struct ring_watch *watch)
{
    const struct ring_watcher *first = TAILQ_FIRST(&watch->expected);
    uint64_t due_ns = first ? first->forecast.from_ns : 0;
    struct itimerspec due = { .it_value = { (time_t)(due_ns / 1000000000),
                                            (long)(due_ns % 1000000000) } };

    timerfd_settime(watch->timer_fd, TFD_TIMER_ABSTIME, &due, NULL); /* It clears the event too. */
}

static void on_timer(uv_poll_t *timer, int status, int events)
{
    struct ring_watch *watch = CONTAINER_OF(timer, struct ring_watch, timer);
    uint64_t now_ns = clock_now_ns();
    struct ring_watcher *watcher;

    (void)status, (void)events;
    while ((watcher = TAILQ_FIRST(&watch->expected)) && watcher->forecast.from_ns <= now_ns) {
        watcher_become_busy(watch, watcher);
        watcher->busy_until_ns = watcher->awake_until_ns = watcher->forecast.until_ns;
    }
    timer_set(watch);
}

/* Stop looking at a ring whose client has been asked for a bell, until its next request is due. */
static void watcher_fall_asleep(struct ring_watch *watch, struct ring_watcher *watcher,
                                uint64_t now_ns)
{
    struct ring_watcher *earlier;

    ring_watch_stop(watch, watcher);
    if (!watch->device->config.poll_ns || !rhythm_forecast(&watcher->rhythm, &watcher->forecast) ||
        watcher->forecast.until_ns <= now_ns)
        return;

    watcher->state = WATCHER_EXPECTED;
    TAILQ_FOREACH_REVERSE(earlier, &watch->expected, ring_watchers, link) {
        if (earlier->forecast.from_ns <= watcher->forecast.from_ns) {
            TAILQ_INSERT_AFTER(&watch->expected, earlier, watcher, link);
            return;
        }
    }
    TAILQ_INSERT_HEAD(&watch->expected, watcher, link);
    timer_set(watch);
}

/* Polling */

static void on_poll(uv_idle_t *poller)
{
    struct ring_watch *watch = CONTAINER_OF(poller, struct ring_watch, poller);
    uint64_t now_ns = clock_now_ns();
    struct ring_watcher *watcher, *next;
    bool stays_awake = false;

    TAILQ_FOREACH_SAFE(watcher, &watch->busy, link, next) {
        struct ring_wants wants = watcher->activity.wants;

        if (rings_are_ready(watcher->rings, wants))
            watcher->ready(watcher);
        else if (now_ns < watcher->awake_until_ns)
            stays_awake = true;
        else if ((!watch->device->polling || now_ns > watcher->busy_until_ns) &&
                 rings_ask_for_bell(watcher->rings, wants))
            watcher_fall_asleep(watch, watcher, now_ns);
    }
    if (stays_awake)
        device_stay_awake(watch->device);
}

/* A store would take the cache line from the client, so it is made only for a change. */
static void advise(_Atomic uint64_t *word, uint64_t value)
{
    if (atomic_load_explicit(word, memory_order_relaxed) != value)
        atomic_store_explicit(word, value, memory_order_relaxed);
}

void ring_watch_start(struct ring_watch *watch, struct ring_watcher *watcher,
                      struct ring_activity activity)
{
    uint64_t now_ns = clock_now_ns();
    bool expects_more = activity.is_copying && watch->device->config.poll_ns;

    if (watcher->state != WATCHER_BUSY)
        watcher_become_busy(watch, watcher);
    watch->n_copying = watch->n_copying - watcher->activity.is_copying + activity.is_copying;
    watcher->activity = activity;
    watcher->busy_until_ns = now_ns + (activity.is_working ? WORKING_NS : BUSY_NS);
    watcher->awake_until_ns = expects_more ? now_ns + COPYING_NS : 0;
    rhythm_note(&watcher->rhythm, activity.is_working, now_ns);
    advise(&watcher->rings->header->n_busy, watch->n_busy);
    advise(&watcher->rings->header->n_copying, watch->n_copying);
}

gpuc_status ring_watch_init(struct ring_watch *watch, struct device *device, struct error *err)
{
    *watch = (struct ring_watch){
        .device = device,
        .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
    };

    int result =
        watch->timer_fd < 0 ? -errno : uv_poll_init(device->loop, &watch->timer, watch->timer_fd);
    if (result < 0) {
        close(watch->timer_fd);
        return error_set(err, GPUC_E_UNAVAILABLE, "cannot make a timer: %s", uv_strerror(result));
    }
    uv_poll_start(&watch->timer, UV_READABLE, on_timer);
    uv_unref((uv_handle_t *)&watch->timer);
    uv_idle_init(device->loop, &watch->poller);
    TAILQ_INIT(&watch->busy);
    TAILQ_INIT(&watch->expected);
    return GPUC_OK;
}

void ring_watch_deinit(struct ring_watch *watch)
{
    uv_close((uv_handle_t *)&watch->poller, NULL);
    uv_close((uv_handle_t *)&watch->timer, NULL);
    close(watch->timer_fd);
}
