/* Samples of daemons' statistics, and the rates between them. See watch.h. */
#include "gpuctl/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "gpuctl/terminal.h"

/* The daemons are asked in turn, so one that hangs delays the others' lines by this much. */
enum { SAMPLE_TIMEOUT_MS = 2000 };

static struct watched *watched_new(const char *path)
{
    struct watched *daemon = allocate(sizeof *daemon + strlen(path) + 1);

    daemon->path = memcpy(daemon + 1, path, strlen(path));
    return daemon;
}

/* Take over `stats` as the newest sample. */
static void watched_record(struct watched *daemon, json_t *stats)
{
    const json_t *last = daemon->now;
    bool same_run = last && stats_number(stats, "pid") == stats_number(last, "pid") &&
                    stats_number(stats, "uptime_ms") >= stats_number(last, "uptime_ms");

    json_decref(daemon->before);
    if (!same_run)
        json_decref(daemon->now);
    daemon->before = same_run ? daemon->now : NULL;
    daemon->now = stats;
    daemon->elapsed_s = seconds_now() - daemon->now_s;
    daemon->now_s += daemon->elapsed_s;
    daemon->problem[0] = '\0';
}

static void watched_sample(struct watched *daemon, const struct cli_call *call)
{
    gpuc_options options = call_options(call);
    json_t *stats = NULL;

    options.socket_path = daemon->path;
    options.gpu = NULL;
    if (!call->options[OPT_TIMEOUT])
        options.timeout_ms = SAMPLE_TIMEOUT_MS;

    gpuc_status st = daemon->conn ? GPUC_OK : gpuc_connect(&options, &daemon->conn);
    if (st == GPUC_OK && stats_fetch(daemon->conn, &stats) == GPUC_OK) {
        watched_record(daemon, stats);
        return;
    }
    /* A new connection fails at once where no daemon is, so the others' samples are not delayed. */
    snprintf(daemon->problem, sizeof daemon->problem, "%s", gpuc_message(daemon->conn));
    gpuc_close(daemon->conn);
    daemon->conn = NULL;
}

static void watch_clear(struct watch_list *list)
{
    for (struct watched *daemon; (daemon = STAILQ_FIRST(list)); free(daemon)) {
        STAILQ_REMOVE_HEAD(list, link);
        gpuc_close(daemon->conn);
        json_decref(daemon->now);
        json_decref(daemon->before);
    }
}

/* Make the list that of the folder's sockets. False, with errno set, if they cannot be listed. */
static bool watch_follow_folder(struct watch_list *list, const struct cli_call *call)
{
    char **paths = gpuc_list_sockets(call->options[OPT_SOCKET]);
    struct watch_list old = STAILQ_HEAD_INITIALIZER(old);

    if (!paths)
        return false;
    STAILQ_CONCAT(&old, list);
    for (char **path = paths; *path; path++) {
        struct watched *daemon = STAILQ_FIRST(&old);

        while (daemon && strcmp(daemon->path, *path) != 0)
            daemon = STAILQ_NEXT(daemon, link);
        if (daemon)
            STAILQ_REMOVE(&old, daemon, watched, link);
        else
            daemon = watched_new(*path);
        STAILQ_INSERT_TAIL(list, daemon, link);
    }
    watch_clear(&old);
    free(paths);
    return true;
}

void watch_sample(struct watch_list *list, const struct cli_call *call)
{
    struct watched *daemon;

    if (call->options[OPT_ALL])
        watch_follow_folder(list, call);
    STAILQ_FOREACH(daemon, list, link)
        watched_sample(daemon, call);
}

static int watch_begin_one(struct watch_list *list, struct cli_call *call)
{
    json_t *stats = NULL;
    gpuc_status st = call_connect(call);

    if (st != GPUC_OK || (st = stats_fetch(call->conn, &stats)) != GPUC_OK)
        return call_report(call, st);

    struct watched *daemon = watched_new(gpuc_socket_path(call->conn));
    daemon->conn = call->conn;
    call->conn = NULL;
    watched_record(daemon, stats);
    STAILQ_INSERT_TAIL(list, daemon, link);
    return 0;
}

int watch_begin(struct watch_list *list, struct cli_call *call)
{
    STAILQ_INIT(list);
    if (!call->options[OPT_ALL])
        return watch_begin_one(list, call);
    if (call->options[OPT_GPU])
        return fail_usage(call, "give either --all or --gpu");
    if (!watch_follow_folder(list, call))
        return fail("cannot list the socket's folder: %s; try 'gpuctl doctor'", strerror(errno));
    if (STAILQ_EMPTY(list))
        return fail("the socket's folder has no daemon's socket; try 'gpuctl doctor'");
    watch_sample(list, call);
    return 0;
}

int watch_end(struct watch_list *list)
{
    const struct watched *daemon = STAILQ_FIRST(list);
    const char *problem = daemon ? daemon->problem : "the sockets have gone";

    while (daemon && daemon->problem[0])
        daemon = STAILQ_NEXT(daemon, link);

    int status = daemon ? 0 : fail("%s", problem);
    watch_clear(list);
    return status;
}

const json_t *watched_stats(const struct watched *daemon)
{
    return daemon->problem[0] ? NULL : daemon->now;
}

/* Rates */

/* A counter that the earlier sample lacks counts from 0. */
static double rate_of(const struct watched *daemon, const json_t *now, const json_t *before,
                      const char *path)
{
    if (!daemon->before)
        return 0;
    return (stats_number(now, path) - stats_number(before, path)) / daemon->elapsed_s;
}

double watched_rate(const struct watched *daemon, const char *path)
{
    return rate_of(daemon, daemon->now, daemon->before, path);
}

double watched_link_rate(const struct watched *daemon, const char *direction)
{
    char on_socket[32], pinned[32];

    snprintf(on_socket, sizeof on_socket, "roads.inline.%s_bytes", direction);
    snprintf(pinned, sizeof pinned, "roads.pinned.%s_bytes", direction);
    return watched_rate(daemon, on_socket) + watched_rate(daemon, pinned);
}

/* The busiest first: by the device's time, then by bytes, then by requests, then the oldest. */
static int client_compare(const void *a, const void *b)
{
    const struct client_rates *x = a, *y = b;
    double order = y->device_us_per_s - x->device_us_per_s;

    if (order == 0)
        order = (y->up_rate + y->down_rate) - (x->up_rate + x->down_rate);
    if (order == 0)
        order = y->request_rate - x->request_rate;
    if (order == 0)
        order = stats_number(x->now, "id") - stats_number(y->now, "id");
    return (order > 0) - (order < 0);
}

static struct client_rates client_rates_of(const struct watched *daemon, const json_t *now,
                                           const json_t *before)
{
    /* The daemon lists only its busiest clients. An old one new to the list has no rate. */
    if (!before && stats_number(now, "age_ms") > daemon->elapsed_s * 1000)
        before = now;
    return (struct client_rates){
        daemon,
        now,
        rate_of(daemon, now, before, "up_bytes"),
        rate_of(daemon, now, before, "down_bytes"),
        rate_of(daemon, now, before, "requests"),
        rate_of(daemon, now, before, "device_us"),
        rate_of(daemon, now, before, "queued_us"),
    };
}

struct client_rates *watch_rates(const struct watch_list *list, const char *name, const char *key,
                                 size_t *count)
{
    const struct watched *daemon;
    const json_t *item;
    size_t most = 1, i;

    STAILQ_FOREACH(daemon, list, link)
        most += json_array_size(stats_find(watched_stats(daemon), name));

    struct client_rates *rates = allocate(most * sizeof *rates);
    *count = 0;
    STAILQ_FOREACH(daemon, list, link)
        json_array_foreach(stats_find(watched_stats(daemon), name), i, item)
            rates[(*count)++] = client_rates_of(
                daemon, item, stats_match(stats_find(daemon->before, name), item, key));
    qsort(rates, *count, sizeof *rates, client_compare);
    return rates;
}
