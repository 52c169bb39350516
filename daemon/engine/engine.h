/*
 * What all requests share: the store, the names in use, and the queue of tasks that can go on.
 * Loop thread.
 */
#pragma once

#include "engine/names.h"
#include "engine/program_cache.h"
#include "store/access.h"
#include "store/store.h"

/* A number that a request may leave out. */
struct maybe {
    bool given;
    uint64_t value;
};

static inline uint64_t maybe_or(struct maybe maybe, uint64_t fallback)
{
    return maybe.given ? maybe.value : fallback;
}

enum road { ROAD_INLINE, ROAD_PINNED, ROAD_COUNT };

struct traffic {
    uint64_t up_bytes, down_bytes;
};

struct engine {
    struct store *store;
    struct device *device;
    uint64_t work_limit;
    int64_t map_gid; /* -1: anyone may map. */

    struct names names;
    struct program_cache programs;

    TAILQ_HEAD(, task) ready;
    uv_prepare_t runner; /* Runs them before the loop waits, and keeps it alive for any task. */
    uv_idle_t backlog;   /* Keeps the loop from waiting while some are left over. */

    size_t n_tasks, n_queued, n_mappings;
    struct traffic roads[ROAD_COUNT];
};

/* One connection, as the engine sees it. */
struct caller {
    struct engine *engine;
    struct credentials who;
    struct quota *quota;

    RB_HEAD(lease_tree, lease) leases;
    size_t n_leases;
    uint64_t last_lease_id;

    uint64_t pinned_bytes;
    struct traffic traffic;
};

void engine_init(struct engine *engine, struct store *store, const struct options *options);
void engine_deinit(struct engine *engine); /* With no task left. */
