/* gpuctl top: samples the statistics at an interval, charts the rates, and lists them by client. */
#include "gpuctl/top.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuctl/overview.h"
#include "gpuctl/show.h"
#include "gpuctl/terminal.h"

enum {
    HISTORY = 512,
    MAX_USERS = 3,
    CHART_MARGIN = 36,
    COLUMNS_WITH_AGE = 90,
};
enum series { UP, DOWN, DEVICE, PINNED, HOST, EVICTED, RETURNED, N_SERIES };

struct top {
    struct watch_list daemons;
    bool is_all;
    double history[N_SERIES][HISTORY]; /* Of the one daemon, without --all. */
    size_t n_samples;
};

static void top_extend_history(struct top *top)
{
    const struct watched *daemon = STAILQ_FIRST(&top->daemons);
    if (top->is_all || daemon->problem[0])
        return;

    size_t slot = top->n_samples++ % HISTORY;
    top->history[UP][slot] = watched_link_rate(daemon, "up");
    top->history[DOWN][slot] = watched_link_rate(daemon, "down");
    top->history[DEVICE][slot] = stats_number(daemon->now, "device.used_bytes");
    top->history[PINNED][slot] = stats_number(daemon->now, "pinned.used_bytes");
    top->history[HOST][slot] = stats_number(daemon->now, "host.used_bytes");
    top->history[EVICTED][slot] = watched_rate(daemon, "moves.evictions.copied_bytes");
    top->history[RETURNED][slot] = watched_rate(daemon, "moves.returns.copied_bytes");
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

/* The device's time in all, and that of the users who have had most. */
static void print_device_time(FILE *out, const struct top *top)
{
    const struct watched *daemon = STAILQ_FIRST(&top->daemons);
    const json_t *stats = daemon->now;
    if (!stats_find(stats, "work.device_us"))
        return;

    size_t n_users;
    struct client_rates *users = watch_rates(&top->daemons, "user_times", "uid", &n_users);

    fprintf(out, "\n%-16s%6s busy,%7s queued; waits for memory %s/s; merged %s/s\n", "Device time",
            stats_show_share(stats, watched_rate(daemon, "work.device_us")).text,
            stats_show_share(stats, watched_rate(daemon, "work.queued_us")).text,
            show_count(watched_rate(daemon, "work.memory_waits")).text,
            show_count(watched_rate(daemon, "work.merged_requests")).text);
    for (size_t i = 0; i < n_users && i < MAX_USERS; i++) {
        fputs("  ", out);
        show_cell(out, stats_text(users[i].now, "user"), 14);
        fprintf(out, "%6s busy,%7s queued\n",
                stats_show_share(stats, users[i].device_us_per_s).text,
                stats_show_share(stats, users[i].queued_us_per_s).text);
    }
    free(users);
}

/* With --all, its daemon's socket takes the place of its pinned memory. */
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
    fprintf(out, "%11s%11s%7s ", show_rate(client->up_rate).text, show_rate(client->down_rate).text,
            show_count(client->request_rate).text);
    if (top->is_all)
        overview_print_socket(out, client->daemon);
    else
        fprintf(out, "%9s", show_bytes(stats_number(client->now, "pinned_bytes")).text);
    fprintf(out, "%5s%7s", stats_show_share(client->daemon->now, client->device_us_per_s).text,
            stats_show_share(client->daemon->now, client->queued_us_per_s).text);
    if (with_age)
        fprintf(out, "%10s", show_time(stats_number(client->now, "age_ms") * 1000).text);
    fputc('\n', out);
}

static void print_clients(FILE *out, const struct top *top, int columns)
{
    size_t n;
    struct client_rates *clients = watch_rates(&top->daemons, "connections", "id", &n);
    bool with_age = columns >= COLUMNS_WITH_AGE;

    fprintf(out, "\n%7s %-9s %-11s%11s%11s%7s%10s%5s%7s%s\n", "PID", "USER", "PROGRAM", "UP",
            "DOWN", "REQ/S", top->is_all ? "SOCKET   " : "PINNED", "BUSY", "QUEUED",
            with_age ? "       AGE" : "");
    for (size_t i = 0; i < n; i++)
        print_client(out, top, &clients[i], with_age);
    free(clients);
}

static void print_disk(FILE *out, const struct watched *daemon)
{
    if (!stats_has_disk(daemon->now))
        return;
    stats_print_durable(out, daemon->now);
    fprintf(out, "Disk     writing %s, reading %s; errors %s%s\n",
            show_rate(watched_rate(daemon, "disk.written_bytes")).text,
            show_rate(watched_rate(daemon, "disk.read_bytes")).text,
            show_count(stats_number(daemon->now, "disk.errors")).text,
            stats_text(daemon->now, "disk.reason")[0] ? "; FAILING: see gpuctl stats" : "");
}

static void print_daemon(FILE *out, const struct top *top, int columns)
{
    const struct watched *daemon = STAILQ_FIRST(&top->daemons);
    const json_t *stats = daemon->now;

    stats_print_title(out, stats, columns > 40 ? columns : 40);
    fprintf(out, "Vectors %.0f, clients %.0f, requests in progress %.0f, restarts %.0f\n",
            stats_number(stats, "vectors"), stats_number(stats, "clients"),
            stats_number(stats, "work.requests"), stats_number(stats, "restarts"));
    print_disk(out, daemon);
    show_text(out, daemon->problem[0] ? daemon->problem : stats_text(stats, "reason"));
    fprintf(out, "\n%22s%*s\n", "NOW", columns > CHART_MARGIN ? columns - CHART_MARGIN + 8 : 9,
            "PEAK");
    for (int series = 0; series < (stats_has_host_tier(stats) ? N_SERIES : HOST); series++)
        print_chart(out, top, (enum series)series, columns);
    print_device_time(out, top);
}

static void print_screen(FILE *out, const struct top *top, int columns)
{
    if (top->is_all)
        overview_print_rates(out, &top->daemons);
    else
        print_daemon(out, top, columns);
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
static void top_run(struct cli_call *call, struct top *top, uint32_t interval_ms, uint64_t count)
{
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);

    bool live = terminal_enter();
    if (live)
        draw(top);
    for (uint64_t n = 0; n < count && fflush(stdout) == 0; n++) {
        if (!terminal_wait(seconds_now() + interval_ms / 1000.0))
            break;

        watch_sample(&top->daemons, call);
        top_extend_history(top);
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
    struct top top = { .is_all = call->options[OPT_ALL] };

    if (interval && !parse_seconds(interval, &interval_ms))
        return fail_usage(call, "'%s' is no number of seconds above 0", interval);
    if (count_text && !parse_count(count_text, &count))
        return fail_usage(call, "'%s' is no count", count_text);

    int status = watch_begin(&top.daemons, call);
    if (status)
        return status;

    top_extend_history(&top);
    top_run(call, &top, interval_ms, count);
    return watch_end(&top.daemons);
}
