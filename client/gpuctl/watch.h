/*
 * The daemons that stats and top look at: one, or with --all those of a folder. Each has its last
 * two samples, whose difference gives rates.
 */
#pragma once

#include <sys/queue.h>

#include "gpuctl/stats.h"

struct watched {
    char *path;
    gpuc_conn *conn;      /* NULL until it is needed, and after a failure. */
    json_t *now, *before; /* `before` is NULL at first, and after the daemon has restarted. */
    double now_s, elapsed_s;
    char problem[256]; /* Why the last sample failed, or "". Then `now` is older, or NULL. */
    STAILQ_ENTRY(watched) link;
};

STAILQ_HEAD(watch_list, watched);

/*
 * Fill an empty list, and take the first samples. Returns 0, or the exit status after a message.
 * With --all, a daemon that does not answer is no failure: it has a `problem`.
 */
int watch_begin(struct watch_list *list, struct cli_call *call);

/* Sample each daemon again. With --all, the list follows the sockets that come and go. */
void watch_sample(struct watch_list *list, const struct cli_call *call);

/* Free the list. Returns 0 if any daemon gave its last sample, and else 1 after a message. */
int watch_end(struct watch_list *list);

/* Its last sample, unless that failed. */
const json_t *watched_stats(const struct watched *daemon);

/* The rate of the counter at `path` in the statistics. 0 until there are two samples. */
double watched_rate(const struct watched *daemon, const char *path);

/* The rate on both roads together. `direction` is "up" or "down". */
double watched_link_rate(const struct watched *daemon, const char *direction);

/* The rates of one connection, or of one user. */
struct client_rates {
    const struct watched *daemon;
    const json_t *now;
    double up_rate, down_rate, request_rate;
    double device_us_per_s, queued_us_per_s;
};

/*
 * The rates of the items of the array `name` in every daemon's statistics, with the busiest first.
 * `key` tells one daemon's items apart. Free the result.
 */
struct client_rates *watch_rates(const struct watch_list *list, const char *name, const char *key,
                                 size_t *count);
