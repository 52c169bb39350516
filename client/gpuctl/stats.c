/* Fetches the statistics, and reads values out of their JSON. */
#include "gpuctl/stats.h"

#include <string.h>

gpuc_status stats_fetch(gpuc_conn *conn, json_t **stats)
{
    gpuc_result *result = NULL;

    gpuc_status st = gpuc_call(conn, &GPUC_REQUEST(GPUC_STATS), &result);
    *stats = st == GPUC_OK ? json_loads(result->json, JSON_ALLOW_NUL, NULL) : NULL;
    gpuc_result_free(result);
    return st;
}

json_t *stats_find(const json_t *object, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        char key[32];

        snprintf(key, sizeof key, "%.*s", (int)(dot - path), path);
        object = json_object_get(object, key);
    }
    return json_object_get(object, path);
}

double stats_number(const json_t *object, const char *path)
{
    const json_t *value = stats_find(object, path);

    return json_is_true(value) ? 1 : json_number_value(value);
}

const char *stats_text(const json_t *object, const char *path)
{
    const char *text = json_string_value(stats_find(object, path));

    return text ? text : "";
}

const json_t *stats_match(const json_t *list, const json_t *item, const char *key)
{
    const json_t *candidate;
    size_t i;

    json_array_foreach(list, i, candidate)
        if (json_equal(json_object_get(candidate, key), json_object_get(item, key)))
            return candidate;
    return NULL;
}

double stats_device_limit(const json_t *stats)
{
    double total = stats_number(stats, "device.total_bytes");
    double limit = stats_number(stats, "device.limit_bytes");

    return limit > 0 && limit < total ? limit : total;
}

struct shown stats_show_share(const json_t *stats, double us_per_s)
{
    struct shown out = { "-" };

    if (stats_find(stats, "work.device_us"))
        snprintf(out.text, sizeof out.text, "%.0f%%", us_per_s / 1e4);
    return out;
}

bool stats_has_disk(const json_t *stats)
{
    return stats_find(stats, "disk") && (strcmp(stats_text(stats, "disk.state"), "off") != 0 ||
                                         stats_number(stats, "disk.vectors") > 0);
}

void stats_print_durable(FILE *out, const json_t *stats)
{
    const json_t *disk = stats_find(stats, "disk");
    double n_vectors = stats_number(disk, "vectors");

    fprintf(out, "Durable  %s vector%s, %s; ", show_count(n_vectors).text,
            n_vectors == 1 ? "" : "s", show_bytes(stats_number(disk, "bytes")).text);
    if (strcmp(stats_text(disk, "state"), "off") == 0)
        fputs("NOT WRITTEN, as there is no --state-dir\n", out);
    else if (strcmp(stats_text(disk, "state"), "unavailable") == 0)
        fputs("NOT WRITTEN\n", out);
    else if (stats_number(disk, "behind_vectors") > 0)
        fprintf(out, "%s unsynced, %s and %s behind\n",
                show_count(stats_number(disk, "behind_vectors")).text,
                show_bytes(stats_number(disk, "behind_bytes")).text,
                show_time(stats_number(disk, "behind_ms") * 1000).text);
    else
        fputs("all on disk\n", out);
}

void stats_print_title(FILE *out, const json_t *stats, int columns)
{
    char left[256], right[64];

    snprintf(left, sizeof left, "gpustaged %s, %s backend, on %s", stats_text(stats, "version"),
             stats_text(stats, "backend"), stats_text(stats, "device.name"));
    snprintf(right, sizeof right, "  %.16s, up %s", stats_text(stats, "state"),
             show_time(stats_number(stats, "uptime_ms") * 1000).text);
    show_cell(out, left, columns - show_width(right));
    show_text(out, right);
    fputc('\n', out);
}

bool stats_has_host_tier(const json_t *stats)
{
    return stats_number(stats, "host.limit_bytes") > 0 || stats_number(stats, "host.files") > 0;
}
