/* Tables of several daemons, for 80 columns. See overview.h. */
#include "gpuctl/overview.h"

#include <string.h>

#include "gpuctl/show.h"

enum { DEVICE_COLUMNS = 21, STATE_COLUMNS = 11, USER_COLUMNS = 14 };

void overview_print_socket(FILE *out, const struct watched *daemon)
{
    show_cell(out, basename(daemon->path), SOCKET_COLUMNS);
}

static void print_state(FILE *out, const json_t *stats)
{
    fputc(' ', out);
    show_cell(out, stats ? stats_text(stats, "state") : "NO ANSWER", STATE_COLUMNS);
}

static void print_problem(FILE *out, const struct watched *daemon, const char *problem)
{
    char text[1024];

    snprintf(text, sizeof text, "%s: %s", basename(daemon->path), problem);
    if (problem[0])
        show_wrapped(out, "PROBLEM  ", text);
}

static void print_problems(FILE *out, const struct watch_list *list)
{
    const struct watched *daemon;

    STAILQ_FOREACH(daemon, list, link) {
        const json_t *stats = watched_stats(daemon);
        double n_damaged = stats_number(stats, "torn") + stats_number(stats, "lost");

        print_problem(out, daemon, stats ? stats_text(stats, "reason") : daemon->problem);
        print_problem(out, daemon, stats_text(stats, "disk.reason"));
        print_problem(out, daemon, n_damaged > 0 ? "some vectors are torn or lost" : "");
    }
}

/* Holdings */

struct holding {
    double used_bytes, limit_bytes, n_vectors, n_clients;
};

static void print_holding(FILE *out, struct holding holding)
{
    fprintf(out, "%10s%10s%8s%8s\n", show_bytes(holding.used_bytes).text,
            show_bytes(holding.limit_bytes).text, show_count(holding.n_vectors).text,
            show_count(holding.n_clients).text);
}

static void print_daemons(FILE *out, const struct watch_list *list)
{
    const struct watched *daemon;
    struct holding total = { 0 };

    fprintf(out, "%-*s %-*s %-*s%10s%10s%8s%8s\n", SOCKET_COLUMNS, "SOCKET", DEVICE_COLUMNS,
            "DEVICE", STATE_COLUMNS, "STATE", "USED", "LIMIT", "VECTORS", "CLIENTS");
    STAILQ_FOREACH(daemon, list, link) {
        const json_t *stats = watched_stats(daemon);
        struct holding own = { stats_number(stats, "device.used_bytes"), stats_device_limit(stats),
                               stats_number(stats, "vectors"), stats_number(stats, "clients") };

        overview_print_socket(out, daemon);
        fputc(' ', out);
        show_cell(out, stats_text(stats, "device.name"), DEVICE_COLUMNS);
        print_state(out, stats);
        if (stats)
            print_holding(out, own);
        else
            fputc('\n', out);
        total =
            (struct holding){ total.used_bytes + own.used_bytes,
                              total.limit_bytes + own.limit_bytes, total.n_vectors + own.n_vectors,
                              total.n_clients + own.n_clients };
    }
    fprintf(out, "%-*s", SOCKET_COLUMNS + DEVICE_COLUMNS + STATE_COLUMNS + 2, "(all)");
    print_holding(out, total);
}

static const json_t *find_user(const struct watched *daemon, const json_t *user)
{
    return stats_match(stats_find(watched_stats(daemon), "users"), user, "uid");
}

/* What `user` has at `key`, summed over the daemons from `first` on. */
static double user_total(const struct watched *first, const json_t *user, const char *key)
{
    double total = 0;

    for (const struct watched *daemon = first; daemon; daemon = STAILQ_NEXT(daemon, link))
        total += stats_number(find_user(daemon, user), key);
    return total;
}

/* Each user's line is printed for the first daemon that knows them. */
static void print_users(FILE *out, const struct watch_list *list)
{
    const struct watched *daemon, *first;
    const json_t *user;
    size_t i;

    fprintf(out, "\n%-*s%10s%10s%10s%8s%8s\n", USER_COLUMNS, "USER", "DEVICE", "HOST", "PINNED",
            "VECTORS", "CLIENTS");
    STAILQ_FOREACH(daemon, list, link) {
        json_array_foreach(stats_find(watched_stats(daemon), "users"), i, user) {
            for (first = STAILQ_FIRST(list); first != daemon && !find_user(first, user);)
                first = STAILQ_NEXT(first, link);
            if (first != daemon)
                continue;
            show_cell(out, stats_text(user, "user"), USER_COLUMNS);
            fprintf(out, "%10s%10s%10s%8s%8s\n",
                    show_bytes(user_total(first, user, "device_bytes")).text,
                    show_bytes(user_total(first, user, "host_bytes")).text,
                    show_bytes(user_total(first, user, "pinned_bytes")).text,
                    show_count(user_total(first, user, "names")).text,
                    show_count(user_total(first, user, "connections")).text);
        }
    }
}

void overview_print_holdings(FILE *out, const struct watch_list *list)
{
    print_daemons(out, list);
    print_problems(out, list);
    print_users(out, list);
}

/* Rates */

void overview_print_rates(FILE *out, const struct watch_list *list)
{
    const struct watched *daemon;

    fprintf(out, "%-*s %-*s%10s%10s%11s%11s%6s%7s\n", SOCKET_COLUMNS, "SOCKET", STATE_COLUMNS,
            "STATE", "USED", "LIMIT", "UP", "DOWN", "BUSY", "QUEUED");
    STAILQ_FOREACH(daemon, list, link) {
        const json_t *stats = watched_stats(daemon);

        overview_print_socket(out, daemon);
        print_state(out, stats);
        if (stats)
            fprintf(out, "%10s%10s%11s%11s%6s%7s",
                    show_bytes(stats_number(stats, "device.used_bytes")).text,
                    show_bytes(stats_device_limit(stats)).text,
                    show_rate(watched_link_rate(daemon, "up")).text,
                    show_rate(watched_link_rate(daemon, "down")).text,
                    stats_show_share(stats, watched_rate(daemon, "work.device_us")).text,
                    stats_show_share(stats, watched_rate(daemon, "work.queued_us")).text);
        fputc('\n', out);
    }
    print_problems(out, list);
}
