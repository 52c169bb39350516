/*
 * gpuctl top: samples the statistics at an interval, and turns the difference between two samples
 * into rates, which it charts and lists by client.
 */
#include "gpuctl/top.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuctl/show.h"
#include "gpuctl/stats.h"
#include "gpuctl/terminal.h"

enum {
    HISTORY = 512,
    MAX_USERS = 3,
    CHART_MARGIN = 36,
    COLUMNS_WITH_AGE = 90,
};
enum series { UP, DOWN, DEVICE, PINNED, HOST, EVICTED, RETURNED, N_SERIES };

/* The rates of one connection, or of one user. */
struct client_rates {
    const json_t *now;
    double up_rate, down_rate, request_rate;
    double device_us_per_s, queued_us_per_s;
};

struct top {
    json_t *now, *before; /* `before` is NULL at first, and after the daemon has restarted. */
    double now_s, elapsed_s;
    double history[N_SERIES][HISTORY];
    size_t n_samples;
    char problem[256]; /* Why the last sample failed, or "". */
};

/* The rate of the counter at `path`. One that the earlier sample lacks counts from 0. */
static double rate_of(const struct top *top, const json_t *now, const json_t *before,
                      const char *path)
{
    return top->before ? (stats_number(now, path) - stats_number(before, path)) / top->elapsed_s
                       : 0;
}

/* The part of the time that a rate makes up. A dash for a 0.1.0 daemon, which has no times. */
static struct shown show_percent(const struct top *top, double us_per_s)
{
    struct shown out = { "-" };

    if (stats_find(top->now, "work.device_us"))
        snprintf(out.text, sizeof out.text, "%.0f%%", us_per_s / 1e4);
    return out;
}

/* Take over `stats` as the newest sample. */
static void top_record(struct top *top, json_t *stats)
{
    bool same_run = top->now && stats_number(stats, "pid") == stats_number(top->now, "pid") &&
                    stats_number(stats, "uptime_ms") >= stats_number(top->now, "uptime_ms");
    size_t slot = top->n_samples++ % HISTORY;

    json_decref(top->before);
    if (!same_run)
        json_decref(top->now);
    top->before = same_run ? top->now : NULL;
    top->now = stats;
    top->elapsed_s = seconds_now() - top->now_s;
    top->now_s += top->elapsed_s;

    top->history[UP][slot] = rate_of(top, stats, top->before, "roads.inline.up_bytes") +
                             rate_of(top, stats, top->before, "roads.pinned.up_bytes");
    top->history[DOWN][slot] = rate_of(top, stats, top->before, "roads.inline.down_bytes") +
                               rate_of(top, stats, top->before, "roads.pinned.down_bytes");
    top->history[DEVICE][slot] = stats_number(stats, "device.used_bytes");
    top->history[PINNED][slot] = stats_number(stats, "pinned.used_bytes");
    top->history[HOST][slot] = stats_number(stats, "host.used_bytes");
    top->history[EVICTED][slot] = rate_of(top, stats, top->before, "moves.evictions.copied_bytes");
    top->history[RETURNED][slot] = rate_of(top, stats, top->before, "moves.returns.copied_bytes");
}

/* A chart is two lines high, has the newest sample on the right, and is scaled to its peak. */
static void print_chart(FILE *out, const struct top *top, enum series series, int columns)
{
    static const char *const labels[] = { "Link up",     "Link down", "Device used", "Pinned lent",
                                          "On the host", "Evicting",  "Returning" };
    struct shown (*show)(double) = series >= DEVICE && series <= HOST ? show_bytes : show_rate;
    size_t width = columns > CHART_MARGIN ? (size_t)(columns - CHART_MARGIN) : 1;
    double values[HISTORY] = { 0 }, peak = 0;

    width = width < HISTORY ? width : HISTORY;
    for (size_t age = 0; age < width && age < top->n_samples; age++) {
        values[age] = top->history[series][(top->n_samples - 1 - age) % HISTORY];
        peak = values[age] > peak ? values[age] : peak;
    }
    for (int upper = 1; upper >= 0; upper--) {
        fprintf(out, "%-11s %10s |", upper ? labels[series] : "",
                upper ? show(values[0]).text : "");
        for (size_t age = width; age--;)
            fputs(show_level(peak > 0 ? 2 * values[age] / peak - upper : 0), out);
        fprintf(out, "|%s%s\n", upper ? " " : "", upper ? show(peak).text : "");
    }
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

/* The rates of a list's items, which `key` tells apart, with the busiest first. Free the result. */
static struct client_rates *rates_of_list(const struct top *top, const char *list, const char *key,
                                          size_t *count)
{
    const json_t *items = stats_find(top->now, list), *now;
    struct client_rates *rates = allocate((json_array_size(items) + 1) * sizeof *rates);
    size_t i;

    json_array_foreach(items, i, now) {
        const json_t *before = stats_match(stats_find(top->before, list), now, key);

        /* The daemon lists only its busiest clients. An old one new to the list has no rate. */
        if (!before && stats_number(now, "age_ms") > top->elapsed_s * 1000)
            before = now;
        rates[i] = (struct client_rates){
            now,
            rate_of(top, now, before, "up_bytes"),
            rate_of(top, now, before, "down_bytes"),
            rate_of(top, now, before, "requests"),
            rate_of(top, now, before, "device_us"),
            rate_of(top, now, before, "queued_us"),
        };
    }
    *count = json_array_size(items);
    qsort(rates, *count, sizeof *rates, client_compare);
    return rates;
}

/* The device's time in all, and that of the users who have had most. */
static void print_device_time(FILE *out, const struct top *top)
{
    if (!stats_find(top->now, "work.device_us"))
        return;

    size_t n_users;
    struct client_rates *users = rates_of_list(top, "user_times", "uid", &n_users);

    fprintf(out, "\n%-16s%6s busy,%7s queued; waits for memory %s/s; merged %s/s\n", "Device time",
            show_percent(top, rate_of(top, top->now, top->before, "work.device_us")).text,
            show_percent(top, rate_of(top, top->now, top->before, "work.queued_us")).text,
            show_count(rate_of(top, top->now, top->before, "work.memory_waits")).text,
            show_count(rate_of(top, top->now, top->before, "work.merged_requests")).text);
    for (size_t i = 0; i < n_users && i < MAX_USERS; i++) {
        fputs("  ", out);
        show_cell(out, stats_text(users[i].now, "user"), 14);
        fprintf(out, "%6s busy,%7s queued\n", show_percent(top, users[i].device_us_per_s).text,
                show_percent(top, users[i].queued_us_per_s).text);
    }
    free(users);
}

static void print_client(FILE *out, const struct top *top, const struct client_rates *client,
                         bool with_age)
{
    double pid = stats_number(client->now, "pid");
    char path[48], program[32] = "";

    snprintf(path, sizeof path, "/proc/%.0f/comm", pid);
    FILE *comm = fopen(path, "re");
    if (comm) {
        if (fgets(program, sizeof program, comm))
            program[strcspn(program, "\n")] = '\0';
        fclose(comm);
    }
    fprintf(out, "%7.0f ", pid);
    show_cell(out, stats_text(client->now, "user"), 9);
    fputc(' ', out);
    show_cell(out, program, 11);
    fprintf(out, "%11s%11s%7s%10s%5s%7s", show_rate(client->up_rate).text,
            show_rate(client->down_rate).text, show_count(client->request_rate).text,
            show_bytes(stats_number(client->now, "pinned_bytes")).text,
            show_percent(top, client->device_us_per_s).text,
            show_percent(top, client->queued_us_per_s).text);
    if (with_age)
        fprintf(out, "%10s", show_time(stats_number(client->now, "age_ms") * 1000).text);
    fputc('\n', out);
}

static void print_clients(FILE *out, const struct top *top, int columns)
{
    size_t n;
    struct client_rates *clients = rates_of_list(top, "connections", "id", &n);
    bool with_age = columns >= COLUMNS_WITH_AGE;

    fprintf(out, "\n%7s %-9s %-11s%11s%11s%7s%10s%5s%7s%s\n", "PID", "USER", "PROGRAM", "UP",
            "DOWN", "REQ/S", "PINNED", "BUSY", "QUEUED", with_age ? "       AGE" : "");
    for (size_t i = 0; i < n; i++)
        print_client(out, top, &clients[i], with_age);
    free(clients);
}

static void print_disk(FILE *out, const struct top *top)
{
    if (!stats_has_disk(top->now))
        return;
    stats_print_durable(out, top->now);
    fprintf(out, "Disk     writing %s, reading %s; errors %s%s\n",
            show_rate(rate_of(top, top->now, top->before, "disk.written_bytes")).text,
            show_rate(rate_of(top, top->now, top->before, "disk.read_bytes")).text,
            show_count(stats_number(top->now, "disk.errors")).text,
            stats_text(top->now, "disk.reason")[0] ? "; FAILING: see gpuctl stats" : "");
}

static void print_screen(FILE *out, const struct top *top, int columns)
{
    const char *problem = top->problem[0] ? top->problem : stats_text(top->now, "reason");

    stats_print_title(out, top->now, columns > 40 ? columns : 40);
    fprintf(out, "Vectors %.0f, clients %.0f, requests in progress %.0f, restarts %.0f\n",
            stats_number(top->now, "vectors"), stats_number(top->now, "clients"),
            stats_number(top->now, "work.requests"), stats_number(top->now, "restarts"));
    print_disk(out, top);
    show_text(out, problem);
    fprintf(out, "\n%22s%*s\n", "NOW", columns > CHART_MARGIN ? columns - CHART_MARGIN + 8 : 9,
            "PEAK");
    for (int series = 0; series < (stats_has_host_tier(top->now) ? N_SERIES : HOST); series++)
        print_chart(out, top, (enum series)series, columns);
    print_device_time(out, top);
    print_clients(out, top, columns);
}

/* Overwrite the old screen line by line, in one write, so that it does not flicker. */
static void draw(const struct top *top)
{
    char *text = NULL;
    size_t size;
    int columns, rows;
    FILE *screen = open_memstream(&text, &size);
    if (!screen)
        return;

    terminal_size(STDOUT_FILENO, &columns, &rows);
    print_screen(screen, top, columns);
    if (fclose(screen) == 0) {
        char *rest = text;

        for (int row = 1; row <= rows; row++)
            printf("\033[%dH\033[K%s", row, rest ? strsep(&rest, "\n") : "");
    }
    free(text);
}

/* Show `count` screens: in place on a terminal, and otherwise one below the other. */
static void watch(struct cli_call *call, struct top *top, uint32_t interval_ms, uint64_t count)
{
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);

    bool live = terminal_enter();
    if (live)
        draw(top);
    for (uint64_t n = 0; n < count && fflush(stdout) == 0; n++) {
        if (!terminal_wait(seconds_now() + interval_ms / 1000.0))
            break;

        json_t *stats;
        top->problem[0] = '\0';
        if (stats_fetch(call->conn, &stats) == GPUC_OK)
            top_record(top, stats);
        else
            snprintf(top->problem, sizeof top->problem, "%s", gpuc_message(call->conn));
        if (live) {
            draw(top);
        } else {
            print_screen(stdout, top, SCREEN_COLUMNS);
            putchar('\n');
        }
    }
    fflush(stdout);
    terminal_leave();
}

int run_top(struct cli_call *call)
{
    const char *interval = call->options[OPT_INTERVAL], *count_text = call->options[OPT_COUNT];
    uint32_t interval_ms = 1000;
    uint64_t count = UINT64_MAX;
    struct top top = { 0 };

    if (interval && !parse_seconds(interval, &interval_ms))
        return fail_usage(call, "'%s' is no number of seconds above 0", interval);
    if (count_text && !parse_count(count_text, &count))
        return fail_usage(call, "'%s' is no count", count_text);

    json_t *stats = NULL;
    gpuc_status st = call_connect(call);
    if (st != GPUC_OK || (st = stats_fetch(call->conn, &stats)) != GPUC_OK)
        return call_report(call, st);

    top_record(&top, stats);
    watch(call, &top, interval_ms, count);
    json_decref(top.now);
    json_decref(top.before);
    return top.problem[0] ? fail("%s", top.problem) : 0;
}
