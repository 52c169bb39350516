/*
 * Does for rings what libuv does for sockets: calls back when one is ready. Loop thread.
 *
 * While the loop is polling, it looks in each turn at the rings of the connections that have been
 * busy lately, and those clients need no system call. Every other connection is asked to send a
 * bell, which comes as an event on its socket. So the cost of a turn follows the number of busy
 * connections, and not that of open ones. A connection that keeps a rhythm is looked at again,
 * by a timer, just before its next request is due.
 *
 * The number of busy connections also goes to each of their clients, so that those stop polling,
 * and copy on fewer threads, before they crowd the daemon's own threads off their CPUs.
 */
#pragma once

#include "backend/device.h"
#include "server/transport/rhythm.h"
#include "wire/ring.h"

struct ring_watch {
    struct device *device;
    TAILQ_HEAD(ring_watchers, ring_watcher) busy, expected; /* The latter by `forecast.from_ns`. */
    size_t n_busy, n_copying;
    size_t n_rings; /* Of all connections, watched or not. */
    uv_idle_t poller;
    int timer_fd; /* libuv's own timers count only milliseconds. */
    uv_poll_t timer;
};

/* What a connection is doing. */
struct ring_activity {
    struct ring_wants wants;
    bool is_working; /* A request is in progress, and is likely to end soon. */
    bool is_copying; /* It has pinned memory, so its client's staging threads may be at work. */
};

/* One connection's part in it. Zero it, and set the first two members. */
struct ring_watcher {
    struct rings *rings;
    void (*ready)(struct ring_watcher *watcher); /* It may stop this watcher, but no other. */

    struct ring_activity activity;
    struct rhythm rhythm;
    struct forecast forecast;
    uint64_t busy_until_ns;
    uint64_t awake_until_ns; /* Until then, the loop goes on polling for its sake. */
    enum { WATCHER_ASLEEP, WATCHER_BUSY, WATCHER_EXPECTED } state;
    TAILQ_ENTRY(ring_watcher) link;
};

gpuc_status ring_watch_init(struct ring_watch *watch, struct device *device, struct error *err);
void ring_watch_deinit(struct ring_watch *watch);

/* Something has happened on the connection. */
void ring_watch_start(struct ring_watch *watch, struct ring_watcher *watcher,
                      struct ring_activity activity);
void ring_watch_stop(struct ring_watch *watch, struct ring_watcher *watcher);
