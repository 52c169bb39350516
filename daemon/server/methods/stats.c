/* The daemon's account of itself: hello and stats. Neither waits for the device. */
#include <stdlib.h>
#include <unistd.h>

#include "engine/attributes.h"
#include "engine/disk/flusher.h"
#include "server/methods/handlers.h"
#include "wire/limits.h"
#include "wire/type_codec.h"

enum {
    STALLED_MS = 1000, /* Work that has shown no progress for this long counts as stalled. */
    SHOWN_CONNECTIONS = 256,
};

static void put_u64(struct pack_map *map, const char *key, uint64_t value)
{
    pack_u64(pack_key(map, key), value);
}

static void put_str(struct pack_map *map, const char *key, const char *text)
{
    pack_str(pack_key(map, key), text);
}

static struct pack_map put_map(struct pack_map *map, const char *key)
{
    return pack_map(pack_key(map, key));
}

/* The keys that hello and stats share. Returns the map of `device`, still open. */
static struct pack_map put_identity(struct pack_map *result, const struct backend *be)
{
    put_str(result, "version", GPUSTAGE_VERSION);
    put_str(result, "backend", be->name);

    struct pack_map device = put_map(result, "device");
    put_str(&device, "name", be->device_name);
    put_str(&device, "uuid", be->uuid);
    return device;
}

gpuc_status handle_hello(struct request *request)
{
    static const struct {
        const char *key;
        uint64_t value;
    } limits[] = {
        { "message_bytes", WIRE_MESSAGE_BYTES },
        { "message_depth", WIRE_MESSAGE_DEPTH },
        { "message_items", WIRE_MESSAGE_ITEMS },
        { "inline_bytes", WIRE_INLINE_BYTES },
        { "program_bytes", WIRE_PROGRAM_BYTES },
        { "bindings", WIRE_BINDINGS },
        { "reply_bytes", WIRE_REPLY_BYTES },
        { "requests_in_flight", WIRE_REQUESTS_IN_FLIGHT },
        { "batch_requests", WIRE_BATCH_REQUESTS },
        { "leases", WIRE_LEASES },
        { "name_bytes", WIRE_NAME_BYTES },
        { "ring_bytes", WIRE_STAGING_BYTES },
    };
    const struct store *store = task_store(request->task);
    struct pack_map *result = &request->result;

    if (request->params.dtypes)
        request->task->caller->dtypes = request->params.dtypes;
    if (request->params.command &&
        caller_set_command(request->task->caller, request->params.command, request->task->err) !=
            GPUC_OK)
        return GPUC_E_NO_MEMORY;

    put_u64(result, "protocol", WIRE_PROTOCOL);
    put_identity(result, store->device->backend);
    put_str(result, "store", store->journal.header.identity.store);
    put_str(result, "run", request->state->run_id);

    pack_array(pack_key(result, "features"), METHOD_COUNT);
    for (size_t i = 0; i < METHOD_COUNT; i++)
        pack_str(result->pack, wire_methods[i].name);
    dtypes_pack(pack_key(result, "dtypes"), DTYPES_ALL);
    /*
     * The library says what a mapping is for without being asked to, so it must know that it may.
     */
    pack_bool(pack_key(result, "writable_maps"), true);

    struct pack_map map = put_map(result, "limits");
    for (size_t i = 0; i < ARRAY_LEN(limits); i++)
        put_u64(&map, limits[i].key, limits[i].value);
    return GPUC_OK;
}

static void put_health(struct pack_map *result, const struct server_state *server,
                       uint64_t oldest_ms)
{
    const struct store *store = server->engine->store;
    uint64_t n_runs = store->journal.header.n_runs;
    const char *state = "ok", *reason = NULL;

    if (store->unavailable.code != GPUC_OK) {
        state = "unavailable";
        reason = store->unavailable.message;
    } else if (oldest_ms >= STALLED_MS) {
        state = "stalled";
        reason = "the device or its compiler is making no progress";
    }
    put_u64(result, "pid", (uint64_t)getpid());
    put_u64(result, "uptime_ms", (clock_now_ns() - server->started_ns) / 1000000);
    put_str(result, "state", state);
    put_str(result, "reason", reason);
    pack_bool(pack_key(result, "survival"), supervisor_store_budget(store->supervisor) > 0);
    put_u64(result, "restarts", n_runs ? n_runs - 1 : 0);
    put_str(result, "last_restart", *store->last_restart ? store->last_restart : NULL);
}

static void put_access(struct pack_map *result, const struct access_policy *policy)
{
    struct pack_map map = put_map(result, "access");

    pack_bool(pack_key(&map, "restrict_root"), policy->restrict_root);
    pack_bool(pack_key(&map, "refuse_unmapped"), policy->refuse_unmapped);
    pack_bool(pack_key(&map, "maps_all_users"), policy->maps_all_users);
}

static void put_memory(struct pack_map *result, const struct store *store)
{
    struct pack_map map = put_identity(result, store->device->backend);
    put_u64(&map, "total_bytes", store->device->backend->total_bytes);
    put_u64(&map, "limit_bytes", store->heap.limit_bytes);
    put_u64(&map, "reserved_bytes", store->heap.reserved_bytes);
    put_u64(&map, "used_bytes", store->heap.used_bytes);
    put_u64(&map, "allocations", store->heap.n_allocations);
    put_u64(&map, "allocation_limit", store->heap.allocation_limit);

    map = put_map(result, "host");
    put_u64(&map, "limit_bytes", store->host.limit_bytes);
    put_u64(&map, "reserved_bytes", store->host.reserved_bytes);
    put_u64(&map, "used_bytes", store->host.used_bytes - store->host.clean_bytes);
    put_u64(&map, "clean_bytes", store->host.clean_bytes);
    put_u64(&map, "values", store->host.n_images - store->host.n_clean);
    put_u64(&map, "files", store->host.n_files);

    map = put_map(result, "pinned");
    put_u64(&map, "limit_bytes", store->pool.limit_bytes);
    put_u64(&map, "pool_bytes", store->pool.pinned_bytes);
    put_u64(&map, "used_bytes", store->pool.lent_bytes);
    put_u64(&map, "segments", store->pool.n_segments);

    put_u64(result, "vectors", store->n_vectors);
    put_u64(result, "torn", store->n_torn);
    put_u64(result, "lost", store->n_lost);
    put_u64(result, "catalog_bytes",
            store->journal.header.range.end - store->journal.header.range.start);
}

static void put_disk(struct pack_map *result, const struct engine *engine)
{
    const struct store *store = engine->store;
    const struct flusher *flusher = engine->flusher;
    const struct disk_tier *tier = engine->disk;
    const char *state = "ok", *reason = NULL;

    if (!store_has_disk(store)) {
        state = store->disk.folder.path ? "unavailable" : "off";
        reason = store->disk.folder.path ? store->disk_refusal.message : NULL;
    } else if (flusher->n_failures) {
        state = "failing";
        reason = flusher->failure.message;
    }

    struct pack_map map = put_map(result, "disk");
    put_str(&map, "state", state);
    put_str(&map, "reason", reason);
    put_u64(&map, "vectors", store->n_durable);
    put_u64(&map, "bytes", store->durable_bytes);
    put_u64(&map, "saved_bytes", store->disk.index.vector_bytes);
    put_u64(&map, "behind_vectors", store->backlog.n_files);
    put_u64(&map, "behind_bytes", store->backlog.lag_bytes);
    put_u64(&map, "behind_ms", flusher_lag_ms(flusher));
    pack_bool(pack_key(&map, "writing"), flusher->is_running);
    put_u64(&map, "checkpoints", flusher->n_checkpoints);
    put_u64(&map, "written_bytes", tier->written_bytes);
    put_u64(&map, "read_bytes", tier->read_bytes);
    put_u64(&map, "errors", tier->n_errors);
    put_str(&map, "last_error", tier->n_errors ? tier->last_error.message : NULL);
}

static void put_traffic(struct pack_map *map, struct traffic traffic)
{
    put_u64(map, "up_bytes", traffic.up_bytes);
    put_u64(map, "down_bytes", traffic.down_bytes);
}

static void put_moves(struct pack_map *result, const struct engine *engine)
{
    static const char *const keys[MOVE_COUNT] = {
        [MOVE_EVICTION] = "evictions",
        [MOVE_RETURN] = "returns",
        [MOVE_COMPACTION] = "compactions",
    };
    struct pack_map moves = put_map(result, "moves");

    for (enum move_kind kind = 0; kind < MOVE_COUNT; kind++) {
        struct pack_map map = put_map(&moves, keys[kind]);

        put_u64(&map, "count", engine->moves[kind].count);
        put_u64(&map, "copied_bytes", engine->moves[kind].size_bytes);
    }
}

static void put_work(struct pack_map *result, const struct engine *engine, uint64_t oldest_ms)
{
    static const char *const road_names[ROAD_COUNT] = { "inline", "pinned" };
    const size_t *n_jobs = engine->device->n_jobs;
    struct backend *be = engine->device->backend;

    struct pack_map map = put_map(result, "roads");
    for (size_t road = 0; road < ROAD_COUNT; road++) {
        struct pack_map traffic = put_map(&map, road_names[road]);
        put_traffic(&traffic, engine->roads[road]);
    }

    map = put_map(result, "work");
    put_u64(&map, "requests", engine->runner.n_tasks - 1); /* Not this one. */
    put_u64(&map, "queued", engine->n_awaiting_locks);
    put_u64(&map, "oldest_ms", oldest_ms);
    put_u64(&map, "upload", n_jobs[LANE_UPLOAD]);
    put_u64(&map, "readback", n_jobs[LANE_READBACK]);
    put_u64(&map, "compute", n_jobs[LANE_LONG] + n_jobs[LANE_SHORT] + engine->scheduler.n_waiting);
    put_u64(&map, "express", n_jobs[LANE_EXPRESS]);
    put_u64(&map, "calls", engine->device->n_calls);
    reply_device_time(&map, engine->scheduler.everyone.time);
    put_u64(&map, "memory_waits", engine->n_memory_waits);
    put_u64(&map, "merged_requests", engine->n_merged_requests);
    put_u64(&map, "merged_jobs", engine->n_merged_jobs);

    map = put_map(result, "kernels");
    put_u64(&map, "compiled", be->kernels_compiled);
    put_u64(&map, "from_disk", be->kernels_from_disk);
    put_u64(&map, "cached", be->kernels_cached);
}

static uint64_t to_us(uint64_t duration_ns)
{
    return (duration_ns + 999) / 1000;
}

static void put_methods(struct pack_map *result, const struct server_state *server)
{
    struct pack_map methods = put_map(result, "methods");

    for (size_t i = 0; i < METHOD_COUNT; i++) {
        const struct latency *latency = &server->latencies[i];
        struct pack_map map = put_map(&methods, wire_methods[i].name);

        put_u64(&map, "count", latency->n_requests);
        put_u64(&map, "errors", latency->n_errors);
        put_u64(&map, "total_us", to_us(latency->total_ns));
        put_u64(&map, "p50_us", to_us(latency_percentile_ns(latency, 50)));
        put_u64(&map, "p99_us", to_us(latency_percentile_ns(latency, 99)));
        put_u64(&map, "max_us", to_us(latency->max_ns));
    }
}

/* UINT64_MAX is no limit, and shows as nil. */
static void put_resources(struct pack_map *map, const uint64_t amounts[RESOURCE_COUNT])
{
    static const char *const keys[RESOURCE_COUNT] = {
        [RESOURCE_DEVICE_BYTES] = "device_bytes",
        [RESOURCE_PINNED_BYTES] = "pinned_bytes",
        [RESOURCE_BUFFERS] = "buffers",
        [RESOURCE_MAPPED] = "mapped",
        [RESOURCE_NAMES] = "names",
        [RESOURCE_CONNECTIONS] = "connections",
        [RESOURCE_DESCRIPTORS] = "descriptors",
        [RESOURCE_HOST_BYTES] = "host_bytes",
    };

    for (size_t resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (amounts[resource] == UINT64_MAX)
            pack_nil(pack_key(map, keys[resource]));
        else
            put_u64(map, keys[resource], amounts[resource]);
    }
}

static struct pack_map put_user(struct pack_list *list, struct server_state *server, uid_t uid)
{
    struct pack_map map = pack_map(pack_item(list));

    put_str(&map, "user", accounts_name(&server->accounts, ACCOUNT_USER, uid));
    put_u64(&map, "uid", uid);
    return map;
}

static void put_users(struct pack_map *result, struct server_state *server)
{
    static const uint64_t nothing[RESOURCE_COUNT];
    struct quotas *quotas = &server->engine->store->quotas;
    struct pack_map limits = put_map(result, "user_limits");

    put_resources(&limits, quotas->limits);

    struct pack_list list = pack_list(pack_key(result, "users"));
    for (struct quota *quota = NULL;
         list.n_items < UINT16_MAX && (quota = quotas_next(quotas, quota));) {
        if (memcmp(quota->used, nothing, sizeof nothing) != 0) {
            struct pack_map map = put_user(&list, server, quota->uid);
            put_resources(&map, quota->used);
        }
    }
}

/* These are apart from `users`, which drops a user who holds nothing: a counter has to stay. */
static void put_user_times(struct pack_map *result, struct server_state *server)
{
    struct quotas *quotas = &server->engine->store->quotas;
    struct pack_list list = pack_list(pack_key(result, "user_times"));

    for (struct quota *quota = NULL;
         list.n_items < UINT16_MAX && (quota = quotas_next(quotas, quota));) {
        const struct user *user = engine_find_user(server->engine, quota->uid);

        if (user) {
            struct pack_map map = put_user(&list, server, user->uid);
            reply_device_time(&map, user->share.time);
        }
    }
}

static int busiest_first(const void *left, const void *right)
{
    const struct caller *a = *(const struct caller *const *)left;
    const struct caller *b = *(const struct caller *const *)right;
    int order = compare_u64(b->traffic.up_bytes + b->traffic.down_bytes,
                            a->traffic.up_bytes + a->traffic.down_bytes);

    return order ? order : compare_u64(a->id, b->id);
}

static gpuc_status put_connections(struct pack_map *result, struct server_state *server,
                                   struct error *err)
{
    const struct caller **callers = calloc(server->engine->n_callers, sizeof(struct caller *));
    const struct caller *caller;
    size_t n_callers = 0;

    if (!callers)
        return error_no_memory(err);
    TAILQ_FOREACH(caller, &server->engine->callers, link)
        callers[n_callers++] = caller;
    qsort(callers, n_callers, sizeof(struct caller *), busiest_first);

    struct pack_list list = pack_list(pack_key(result, "connections"));
    for (size_t i = 0; i < min_u64(n_callers, SHOWN_CONNECTIONS); i++) {
        caller = callers[i];

        struct pack_map map = put_user(&list, server, caller->who.uid);
        put_u64(&map, "id", caller->id);
        put_u64(&map, "pid", (uint64_t)caller->who.pid);
        put_u64(&map, "age_ms", (clock_now_ns() - caller->opened_ns) / 1000000);
        put_u64(&map, "requests", caller->n_requests);
        put_traffic(&map, caller->traffic);
        put_u64(&map, "pinned_bytes", caller->pinned_bytes);
        put_u64(&map, "leases", caller->n_leases);
        reply_device_time(&map, caller->share.time);
    }
    free(callers);
    return GPUC_OK;
}

gpuc_status handle_stats(struct request *request)
{
    struct server_state *server = request->state;
    struct pack_map *result = &request->result;
    uint64_t oldest_ms = device_oldest_ms(server->engine->device);

    scheduler_count_all(&server->engine->scheduler);
    put_health(result, server, oldest_ms);
    put_u64(result, "clients", server->engine->n_callers);
    put_u64(result, "mappings", server->engine->n_mappings);
    put_memory(result, server->engine->store);
    put_disk(result, server->engine);
    put_work(result, server->engine, oldest_ms);
    put_moves(result, server->engine);
    put_methods(result, server);
    put_access(result, &server->engine->store->access);
    put_users(result, server);
    put_user_times(result, server);
    return put_connections(result, server, request->task->err);
}
