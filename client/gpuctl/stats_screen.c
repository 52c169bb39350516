/* gpuctl stats: a screen of 80 columns, or the statistics as JSON or metrics. */
#include "gpuctl/stats_screen.h"

#include <string.h>
#include <unistd.h>

#include "gpuctl/overview.h"
#include "gpuctl/prometheus.h"
#include "gpuctl/show.h"
#include "gpuctl/stats.h"
#include "gpuctl/terminal.h"

enum { GAUGE_COLUMNS = 20, MAX_USERS_SHOWN = 5, MIN_METHODS_SHOWN = 4, OTHER_LINES = 19 };

static struct shown bytes_at(const json_t *object, const char *path)
{
    return show_bytes(stats_number(object, path));
}

static struct shown count_at(const json_t *object, const char *path)
{
    return show_count(stats_number(object, path));
}

/* A dash if there is none, as from a daemon of 0.1.0. */
static struct shown time_at(const json_t *object, const char *path)
{
    return stats_find(object, path) ? show_time(stats_number(object, path)) : (struct shown){ "-" };
}

static void print_host_tier(const json_t *host)
{
    double used = stats_number(host, "used_bytes");

    printf("Host     ");
    show_gauge(stdout, GAUGE_COLUMNS, used, used + stats_number(host, "clean_bytes"),
               stats_number(host, "limit_bytes"));
    printf(" %9s away, %9s in copies, of %s\n", show_bytes(used).text,
           bytes_at(host, "clean_bytes").text, bytes_at(host, "limit_bytes").text);
}

static bool has_moved_any(const json_t *stats)
{
    return stats_number(stats, "moves.evictions.count") +
               stats_number(stats, "moves.returns.count") +
               stats_number(stats, "moves.compactions.count") >
           0;
}

static void print_moves(const json_t *moves)
{
    printf("Moved    %s out (%s), %s back (%s), %s packed (%s)\n",
           count_at(moves, "evictions.count").text, bytes_at(moves, "evictions.copied_bytes").text,
           count_at(moves, "returns.count").text, bytes_at(moves, "returns.copied_bytes").text,
           count_at(moves, "compactions.count").text,
           bytes_at(moves, "compactions.copied_bytes").text);
}

static void print_daemon(const json_t *stats)
{
    double restarts = stats_number(stats, "restarts");
    double limit = stats_device_limit(stats);

    stats_print_title(stdout, stats, SCREEN_COLUMNS);
    putchar('\n');
    show_wrapped(stdout, "PROBLEM  ", stats_text(stats, "reason"));
    printf("Daemon   pid %.0f, %.0f restart%s; vectors %s a crash\n", stats_number(stats, "pid"),
           restarts, restarts == 1 ? "" : "s",
           stats_number(stats, "survival") > 0 ? "survive" : "would NOT survive");
    show_wrapped(stdout, "Restart  ", stats_text(stats, "last_restart"));

    printf("Device   ");
    show_gauge(stdout, GAUGE_COLUMNS, stats_number(stats, "device.used_bytes"),
               stats_number(stats, "device.reserved_bytes"), limit);
    printf(" %9s used, %9s reserved, of %s\n", bytes_at(stats, "device.used_bytes").text,
           bytes_at(stats, "device.reserved_bytes").text, show_bytes(limit).text);
    if (stats_has_host_tier(stats))
        print_host_tier(stats_find(stats, "host"));
    printf("Pinned   ");
    show_gauge(stdout, GAUGE_COLUMNS, stats_number(stats, "pinned.used_bytes"),
               stats_number(stats, "pinned.pool_bytes"), stats_number(stats, "pinned.limit_bytes"));
    printf(" %9s lent, %9s in pool,  of %s\n", bytes_at(stats, "pinned.used_bytes").text,
           bytes_at(stats, "pinned.pool_bytes").text, bytes_at(stats, "pinned.limit_bytes").text);
}

static void print_activity(const json_t *stats)
{
    static const char *const notable[][2] = { { "mappings", "mapped" },
                                              { "host.values", "on the host" },
                                              { "torn", "TORN" },
                                              { "lost", "LOST" } };
    static const char *const directions[][2] = { { "Up", "up_bytes" }, { "Down", "down_bytes" } };
    const json_t *work = stats_find(stats, "work");

    for (size_t i = 0; i < COUNT(directions); i++)
        printf("%-9s%s by the pinned road, %s inline\n", directions[i][0],
               bytes_at(stats_find(stats, "roads.pinned"), directions[i][1]).text,
               bytes_at(stats_find(stats, "roads.inline"), directions[i][1]).text);

    if (has_moved_any(stats))
        print_moves(stats_find(stats, "moves"));
    printf("Vectors  %s", count_at(stats, "vectors").text);
    for (size_t i = 0; i < COUNT(notable); i++)
        if (stats_number(stats, notable[i][0]) > 0)
            printf(", %s %s", count_at(stats, notable[i][0]).text, notable[i][1]);
    printf("; clients %s\n", count_at(stats, "clients").text);

    printf("Work     %s in progress, %s queued", count_at(work, "requests").text,
           count_at(work, "queued").text);
    if (stats_number(work, "oldest_ms") > 0)
        printf(", no progress for %s", show_time(stats_number(work, "oldest_ms") * 1000).text);
    printf("\nJobs     %s upload, %s readback, %s compute, %s express, %s on workers\n",
           count_at(work, "upload").text, count_at(work, "readback").text,
           count_at(work, "compute").text, count_at(work, "express").text,
           count_at(work, "calls").text);
    if (stats_find(work, "device_us"))
        printf("Time     %s on the device, %s queued for it; waits for memory %s\n",
               time_at(work, "device_us").text, time_at(work, "queued_us").text,
               count_at(work, "memory_waits").text);
    if (stats_number(work, "merged_jobs") > 0)
        printf("Merged   %s requests in %s jobs\n", count_at(work, "merged_requests").text,
               count_at(work, "merged_jobs").text);
    if (strcmp(stats_text(stats, "backend"), "cpu") != 0)
        printf("Kernels  %s compiled, %s from disk, %s cached\n",
               count_at(stats, "kernels.compiled").text, count_at(stats, "kernels.from_disk").text,
               count_at(stats, "kernels.cached").text);
}

static void print_disk(const json_t *stats)
{
    const json_t *disk = stats_find(stats, "disk");

    if (!stats_has_disk(stats))
        return;
    stats_print_durable(stdout, stats);
    printf("Disk     %s written, %s read; checkpoints %s, errors %s\n",
           bytes_at(disk, "written_bytes").text, bytes_at(disk, "read_bytes").text,
           count_at(disk, "checkpoints").text, count_at(disk, "errors").text);
    if (stats_text(disk, "reason")[0])
        show_wrapped(stdout, "PROBLEM  ", stats_text(disk, "reason"));
    else
        show_wrapped(stdout, "Earlier  ", stats_text(disk, "last_error"));
}

/* How many methods can be listed with the rest of the screen still in view. A pipe gets all. */
static size_t methods_room(const json_t *stats)
{
    size_t n_users = json_array_size(stats_find(stats, "users"));
    int columns, rows;

    terminal_size(STDOUT_FILENO, &columns, &rows);
    rows -= OTHER_LINES + (n_users > MAX_USERS_SHOWN ? MAX_USERS_SHOWN + 1 : (int)n_users);
    rows -= !!stats_text(stats, "reason")[0] + !!stats_text(stats, "last_restart")[0];
    rows -= stats_has_host_tier(stats) + has_moved_any(stats);
    rows -= 2 * stats_has_disk(stats) + 2 * (stats_number(stats, "disk.errors") > 0);
    return !isatty(STDOUT_FILENO)     ? SIZE_MAX
           : rows > MIN_METHODS_SHOWN ? (size_t)rows
                                      : MIN_METHODS_SHOWN;
}

/* The name of the method that was called most, or NULL if none was. */
static const char *busiest_method(json_t *methods)
{
    const char *name, *busiest = NULL;
    json_t *method;
    double most = 0;

    json_object_foreach(methods, name, method) {
        if (stats_number(method, "count") > most) {
            most = stats_number(method, "count");
            busiest = name;
        }
    }
    return busiest;
}

/* Print the busiest methods first. This removes them from `stats`. */
static void print_methods(const json_t *stats)
{
    json_t *methods = stats_find(stats, "methods");
    size_t room = methods_room(stats), n = 0;

    printf("\n%-14s%11s%11s%11s%11s%11s%11s\n", "METHOD", "COUNT", "ERRORS", "MEAN", "MEDIAN",
           "P99", "MAX");
    for (const char *name; (name = busiest_method(methods)); json_object_del(methods, name)) {
        const json_t *method = json_object_get(methods, name);
        double count = stats_number(method, "count");

        if (n++ >= room)
            continue;
        show_cell(stdout, name, 14);
        printf("%11s%11s%11s%11s%11s%11s\n", show_count(count).text,
               count_at(method, "errors").text,
               show_time(stats_number(method, "total_us") / count).text,
               show_time(stats_number(method, "p50_us")).text,
               show_time(stats_number(method, "p99_us")).text,
               show_time(stats_number(method, "max_us")).text);
    }
    if (n > room)
        printf("(%zu more: gpuctl stats | less)\n", n - room);
}

/* The last is shown only if there is a host tier. */
static const struct {
    const char *heading, *key;
    int width;
} use_columns[] = {
    { "DEVICE", "device_bytes", 10 }, { "PINNED", "pinned_bytes", 10 }, { "VECTORS", "names", 8 },
    { "CLIENTS", "connections", 8 },  { "HOST", "host_bytes", 10 },
};

/* Start a row with a user's use, or with the limits. A limit that is not set shows as a dash. */
static void print_use(const char *label, const json_t *use, bool with_host)
{
    show_cell(stdout, label, 14);
    for (size_t i = 0; i < COUNT(use_columns) - !with_host; i++) {
        const char *key = use_columns[i].key;

        printf("%*s", use_columns[i].width,
               !json_is_number(stats_find(use, key)) ? "-"
               : strstr(key, "bytes")                ? bytes_at(use, key).text
                                                     : count_at(use, key).text);
    }
}

/* Print the users with most memory on the device. This removes them from `stats`. */
static void print_users(const json_t *stats)
{
    json_t *users = stats_find(stats, "users");
    bool with_host = stats_has_host_tier(stats);

    printf("\n%-14s", "USER");
    for (size_t i = 0; i < COUNT(use_columns) - !with_host; i++)
        printf("%*s", use_columns[i].width, use_columns[i].heading);
    printf("%10s%10s\n", "TIME", "QUEUED");
    for (int shown = 0; shown < MAX_USERS_SHOWN && json_array_size(users); shown++) {
        size_t most = 0;

        for (size_t i = 1; i < json_array_size(users); i++)
            if (stats_number(json_array_get(users, i), "device_bytes") >
                stats_number(json_array_get(users, most), "device_bytes"))
                most = i;

        const json_t *user = json_array_get(users, most);
        const json_t *times = stats_match(stats_find(stats, "user_times"), user, "uid");
        print_use(stats_text(user, "user"), user, with_host);
        printf("%10s%10s\n", time_at(times, "device_us").text, time_at(times, "queued_us").text);
        json_array_remove(users, most);
    }
    if (json_array_size(users))
        printf("(%zu more)\n", json_array_size(users));
    print_use("(limit, each)", stats_find(stats, "user_limits"), with_host);
    putchar('\n');
}

static void print_screen(const json_t *stats)
{
    print_daemon(stats);
    print_activity(stats);
    print_disk(stats);
    print_methods(stats);
    print_users(stats);
}

/* An array of each daemon's statistics, or of why there are none, with its socket. */
static json_t *json_of_all(const struct watch_list *list)
{
    json_t *all = json_array();
    const struct watched *daemon;

    STAILQ_FOREACH(daemon, list, link) {
        json_t *item = json_pack("{s:o?}", "socket", json_string(daemon->path));

        if (daemon->problem[0])
            json_object_set_new(item, "error", json_string(daemon->problem));
        else
            json_object_update(item, daemon->now);
        json_array_append_new(all, item);
    }
    return all;
}

int run_stats(struct cli_call *call)
{
    if (call->options[OPT_JSON] && call->options[OPT_PROMETHEUS])
        return fail_usage(call, "give either --json or --prometheus");

    bool is_all = call->options[OPT_ALL];
    struct watch_list list;
    int status = watch_begin(&list, call);
    if (status)
        return status;

    if (call->options[OPT_JSON]) {
        json_t *json = is_all ? json_of_all(&list) : json_incref(STAILQ_FIRST(&list)->now);

        json_dumpf(json, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(json);
    } else if (call->options[OPT_PROMETHEUS]) {
        prometheus_print(&list, is_all);
    } else if (is_all) {
        overview_print_holdings(stdout, &list);
    } else {
        print_screen(STAILQ_FIRST(&list)->now);
    }
    return watch_end(&list);
}
