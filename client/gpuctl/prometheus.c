/* The statistics in Prometheus's text format. Every sample is labelled with its device's UUID. */
#include "gpuctl/prometheus.h"

#include <string.h>

/* Where a family's samples are: once at the top, or once for each member of a group. */
enum metric_scope {
    ONCE,
    EACH_ROAD,
    EACH_MOVE,
    EACH_METHOD,
    EACH_USER,
    EACH_USER_TIME,
    EACH_CLIENT
};

struct metric {
    const char *name;
    const char *help; /* NULL if the row adds samples to the family of the row above. */
    enum metric_scope scope;
    const char *path;  /* In the statistics. A value in _ms or _us is turned into seconds. */
    const char *label; /* A fixed label, or NULL. */
};

/* clang-format off */
static const struct metric metrics[] = {
    { "uptime_seconds", "Time since the serving process started.", ONCE, "uptime_ms" },
    { "survival", "Whether the vectors would outlive a crash.", ONCE, "survival" },
    { "restarts_total", "Restarts in this store's life.", ONCE, "restarts" },
    { "clients", "Open connections.", ONCE, "clients" },
    { "vectors", "Vectors, of all users.", ONCE, "vectors" },
    { "damaged_vectors", "Vectors that refuse reads.", ONCE, "torn", "state=\"torn\"" },
    { "damaged_vectors", NULL, ONCE, "lost", "state=\"lost\"" },
    { "mappings", "Live mappings of vectors into clients.", ONCE, "mappings" },
    { "catalog_bytes", "Size of the catalog.", ONCE, "catalog_bytes" },
    { "device_size_bytes", "Memory of the device.", ONCE, "device.total_bytes" },
    { "device_limit_bytes", "Device memory that may be taken.", ONCE, "device.limit_bytes" },
    { "device_reserved_bytes", "Device memory taken from the driver.", ONCE, "device.reserved_bytes" },
    { "device_used_bytes", "Device memory in vectors and scratch.", ONCE, "device.used_bytes" },
    { "device_allocations", "Allocations taken from the driver.", ONCE, "device.allocations" },
    { "device_allocations_limit", "Allocations that may be taken.", ONCE, "device.allocation_limit" },
    { "host_limit_bytes", "Host memory that may hold evicted vectors.", ONCE, "host.limit_bytes" },
    { "host_reserved_bytes", "Host memory taken for evicted vectors.", ONCE, "host.reserved_bytes" },
    { "host_used_bytes", "Host memory in vectors that are off the device.", ONCE, "host.used_bytes" },
    { "host_clean_bytes", "Host memory in copies of vectors on the device.", ONCE, "host.clean_bytes" },
    { "host_values", "Values that are on the host alone.", ONCE, "host.values" },
    { "moves_total", "Values that have changed their place.", EACH_MOVE, "count" },
    { "move_copied_bytes_total", "Bytes copied to change places.", EACH_MOVE, "copied_bytes" },
    { "pinned_limit_bytes", "Host memory that may be pinned.", ONCE, "pinned.limit_bytes" },
    { "pinned_pool_bytes", "Host memory that is pinned.", ONCE, "pinned.pool_bytes" },
    { "pinned_used_bytes", "Pinned memory lent to clients.", ONCE, "pinned.used_bytes" },
    { "durable_vectors", "Vectors that are kept on disk too.", ONCE, "disk.vectors" },
    { "durable_bytes", "The size of those.", ONCE, "disk.bytes" },
    { "disk_saved_bytes", "The size of the vectors that the disk has.", ONCE, "disk.saved_bytes" },
    { "disk_behind_vectors", "Vectors whose last change the disk lacks.", ONCE, "disk.behind_vectors" },
    { "disk_behind_bytes", "About how much has yet to be written.", ONCE, "disk.behind_bytes" },
    { "disk_behind_seconds", "Age of the oldest commit that the disk lacks.", ONCE, "disk.behind_ms" },
    { "disk_checkpoints_total", "Times that the disk has caught up.", ONCE, "disk.checkpoints" },
    { "disk_bytes_total", "Traffic to and from the disk.", ONCE, "disk.written_bytes", "direction=\"write\"" },
    { "disk_bytes_total", NULL, ONCE, "disk.read_bytes", "direction=\"read\"" },
    { "disk_errors_total", "Failures to write or read the disk.", ONCE, "disk.errors" },
    { "requests_in_progress", "Requests that have started.", ONCE, "work.requests" },
    { "requests_queued", "Requests that wait for a name.", ONCE, "work.queued" },
    { "stall_seconds", "Longest time that work has made no progress.", ONCE, "work.oldest_ms" },
    { "jobs", "Device work in flight.", ONCE, "work.upload", "stream=\"upload\"" },
    { "jobs", NULL, ONCE, "work.readback", "stream=\"readback\"" },
    { "jobs", NULL, ONCE, "work.compute", "stream=\"compute\"" },
    { "jobs", NULL, ONCE, "work.express", "stream=\"express\"" },
    { "worker_calls", "Slow calls in flight on workers.", ONCE, "work.calls" },
    { "device_seconds_total", "Time that the device has worked.", ONCE, "work.device_us" },
    { "queued_seconds_total", "Time that requests have waited for the device.", ONCE, "work.queued_us" },
    { "memory_waits_total", "Times that a request has waited for device memory.", ONCE, "work.memory_waits" },
    { "merged_requests_total", "Requests that have shared a job with others.", ONCE, "work.merged_requests" },
    { "merged_jobs_total", "Jobs that have served several requests at once.", ONCE, "work.merged_jobs" },
    { "kernels_compiled_total", "Kernels compiled.", ONCE, "kernels.compiled" },
    { "kernels_from_disk_total", "Kernels read from the disk cache.", ONCE, "kernels.from_disk" },
    { "kernels_cached", "Kernels that are loaded.", ONCE, "kernels.cached" },
    { "moved_bytes_total", "Elements moved.", EACH_ROAD, "up_bytes", "direction=\"up\"" },
    { "moved_bytes_total", NULL, EACH_ROAD, "down_bytes", "direction=\"down\"" },
    { "request_errors_total", "Requests that failed.", EACH_METHOD, "errors" },
    { "request_seconds", "Time to answer a request.", EACH_METHOD, "p50_us", "quantile=\"0.5\"" },
    { "request_seconds", NULL, EACH_METHOD, "p99_us", "quantile=\"0.99\"" },
    { "request_seconds", NULL, EACH_METHOD, "max_us", "quantile=\"1\"" },
    { "request_seconds_sum", NULL, EACH_METHOD, "total_us" },
    { "request_seconds_count", NULL, EACH_METHOD, "count" },
    { "user_device_bytes", "A user's device memory.", EACH_USER, "device_bytes" },
    { "user_host_bytes", "A user's vectors that are on the host.", EACH_USER, "host_bytes" },
    { "user_pinned_bytes", "A user's pinned memory.", EACH_USER, "pinned_bytes" },
    { "user_vectors", "A user's vectors.", EACH_USER, "names" },
    { "user_clients", "A user's connections.", EACH_USER, "connections" },
    { "user_device_seconds_total", "A user's time on the device.", EACH_USER_TIME, "device_us" },
    { "user_queued_seconds_total", "A user's time waiting for the device.", EACH_USER_TIME, "queued_us" },
    { "client_device_seconds_total", "A connection's time on the device.", EACH_CLIENT, "device_us" },
    { "client_queued_seconds_total", "A connection's time waiting for the device.", EACH_CLIENT, "queued_us" },
    { "user_device_limit_bytes", "Device memory for each user.", ONCE, "user_limits.device_bytes" },
    { "user_host_limit_bytes", "The host tier for each user.", ONCE, "user_limits.host_bytes" },
    { "user_pinned_limit_bytes", "Pinned memory for each user.", ONCE, "user_limits.pinned_bytes" },
    { "user_vectors_limit", "Vectors for each user.", ONCE, "user_limits.names" },
    { "user_clients_limit", "Connections for each user.", ONCE, "user_limits.connections" },
};
/* clang-format on */

/* The daemon whose samples are being printed. */
struct metric_origin {
    const json_t *stats;
    const char *socket; /* NULL if it is no label. */
};

static void print_label(char before, const char *name, const char *value)
{
    printf("%c%s=\"", before, name);
    for (; *value; value++) {
        if (*value == '\\' || *value == '"' || *value == '\n')
            putchar('\\');
        putchar(*value == '\n' ? 'n' : *value);
    }
    putchar('"');
}

/* Label a sample with the number that `object` has at `key`, if it has one. */
static void print_number_label(const char *name, const json_t *object, const char *key)
{
    if (json_is_number(stats_find(object, key)))
        printf(",%s=\"%.0f\"", name, stats_number(object, key));
}

static void print_family(const char *name, const char *help, const char *type)
{
    printf("# HELP gpustage_%s %s\n# TYPE gpustage_%s %s\n", name, help, name, type);
}

static void begin_sample(struct metric_origin origin, const char *name)
{
    printf("gpustage_%s", name);
    print_label('{', "uuid", stats_text(origin.stats, "device.uuid"));
    if (origin.socket)
        print_label(',', "socket", origin.socket);
}

/* `key` and `member` make the label that tells this sample from the others in its group. */
static void print_sample(struct metric_origin origin, const struct metric *metric,
                         const json_t *object, const char *key, const char *member)
{
    const json_t *value = stats_find(object, metric->path);
    double per_unit = strstr(metric->path, "_ms") ? 1e3 : strstr(metric->path, "_us") ? 1e6 : 1;

    if (!json_is_number(value) && !json_is_boolean(value))
        return;
    begin_sample(origin, metric->name);
    if (key)
        print_label(',', key, member);
    print_number_label("uid", object, "uid");
    if (metric->scope == EACH_CLIENT) {
        print_number_label("connection", object, "id");
        print_number_label("pid", object, "pid");
    }
    printf("%s%s} %.*f\n", metric->label ? "," : "", metric->label ? metric->label : "",
           per_unit > 1 ? 6 : 0, stats_number(object, metric->path) / per_unit);
}

static void print_samples_by_user(struct metric_origin origin, const struct metric *metric,
                                  const char *list)
{
    const json_t *member;
    size_t i;

    json_array_foreach(stats_find(origin.stats, list), i, member)
        print_sample(origin, metric, member, "user", stats_text(member, "user"));
}

static void print_samples(struct metric_origin origin, const struct metric *metric)
{
    const json_t *stats = origin.stats;
    const char *name;
    json_t *member;

    switch (metric->scope) {
    case ONCE:
        print_sample(origin, metric, stats, NULL, NULL);
        break;
    case EACH_ROAD:
        json_object_foreach(stats_find(stats, "roads"), name, member)
            print_sample(origin, metric, member, "road", name);
        break;
    case EACH_MOVE:
        json_object_foreach(stats_find(stats, "moves"), name, member)
            print_sample(origin, metric, member, "kind", name);
        break;
    case EACH_METHOD:
        json_object_foreach(stats_find(stats, "methods"), name, member)
            print_sample(origin, metric, member, "method", name);
        break;
    case EACH_USER:
        print_samples_by_user(origin, metric, "users");
        break;
    case EACH_USER_TIME:
        print_samples_by_user(origin, metric, "user_times");
        break;
    case EACH_CLIENT:
        print_samples_by_user(origin, metric, "connections");
        break;
    }
}

static struct metric_origin origin_of(const struct watched *daemon, bool by_socket)
{
    return (struct metric_origin){ watched_stats(daemon), by_socket ? daemon->path : NULL };
}

static void print_info(struct metric_origin origin)
{
    if (!origin.stats)
        return;
    begin_sample(origin, "info");
    print_label(',', "version", stats_text(origin.stats, "version"));
    print_label(',', "backend", stats_text(origin.stats, "backend"));
    print_label(',', "device", stats_text(origin.stats, "device.name"));
    puts("} 1");
}

/* A sample for each of `states`, which ends with NULL. */
static void print_states(struct metric_origin origin, const char *name, const char *path,
                         const char *const *states)
{
    for (; *states && stats_find(origin.stats, path); states++) {
        begin_sample(origin, name);
        print_label(',', "state", *states);
        printf("} %d\n", strcmp(stats_text(origin.stats, path), *states) == 0);
    }
}

static void print_answering(const struct watch_list *list)
{
    const struct watched *daemon;

    print_family("up", "Whether the daemon has answered.", "gauge");
    STAILQ_FOREACH(daemon, list, link) {
        fputs("gpustage_up", stdout);
        print_label('{', "socket", daemon->path);
        printf("} %d\n", !daemon->problem[0]);
    }
}

/* The format wants a family's samples together, so each one goes through all the daemons. */
void prometheus_print(const struct watch_list *list, bool by_socket)
{
    static const char *const states[] = { "ok", "stalled", "unavailable", NULL };
    static const char *const disk_states[] = { "off", "ok", "failing", "unavailable", NULL };
    const struct watched *daemon;

    if (by_socket)
        print_answering(list);
    print_family("info", "The daemon's release, backend and device.", "gauge");
    STAILQ_FOREACH(daemon, list, link)
        print_info(origin_of(daemon, by_socket));
    print_family("state", "1 for the state that the daemon is in.", "gauge");
    STAILQ_FOREACH(daemon, list, link)
        print_states(origin_of(daemon, by_socket), "state", "state", states);
    print_family("disk_state", "1 for the state that the disk is in.", "gauge");
    STAILQ_FOREACH(daemon, list, link)
        print_states(origin_of(daemon, by_socket), "disk_state", "disk.state", disk_states);

    for (const struct metric *metric = metrics; metric < metrics + COUNT(metrics); metric++) {
        bool summary = metric->label && strstr(metric->label, "quantile");
        const char *type = strstr(metric->name, "_total") ? "counter" : "gauge";

        if (metric->help)
            print_family(metric->name, metric->help, summary ? "summary" : type);
        STAILQ_FOREACH(daemon, list, link)
            print_samples(origin_of(daemon, by_socket), metric);
    }
}
