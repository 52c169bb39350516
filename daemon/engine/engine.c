#include "engine/engine.h"

#include <stdlib.h>

/* A user's hoards may hold this many times as many names as the user may have, or a million. */
enum { HOARDED_PER_NAME = 4, LEAST_HOARDED_NAMES = 1000000 };

static int user_compare(const struct user *a, const struct user *b)
{
    return compare_u64(a->uid, b->uid);
}

TREE_DEFINE(user_tree, user, node, user_compare)

struct user *engine_find_user(struct engine *engine, uid_t uid)
{
    return RB_FIND(user_tree, &engine->users, &(struct user){ .uid = uid });
}

/* NULL if memory runs out. */
static struct user *engine_get_user(struct engine *engine, uid_t uid)
{
    struct user *user = engine_find_user(engine, uid);

    if (!user && (user = malloc(sizeof *user))) {
        *user = (struct user){ uid, .share.parent = &engine->scheduler.everyone };
        memory_line_init(&user->memory);
        RB_INSERT(user_tree, &engine->users, user);
    }
    return user;
}

/* Memory has been given back, and it may have been any user's. */
static void on_hoard_freed(struct hoard_bin *bin)
{
    struct engine *engine = CONTAINER_OF(bin, struct engine, bin);
    struct user *user;

    memory_line_wake(&engine->memory);
    RB_FOREACH(user, user_tree, &engine->users)
        memory_line_wake(&user->memory);
}

void engine_init(struct engine *engine, struct store *store, const struct options *options)
{
    struct device *device = store->device;

    *engine = (struct engine){
        .store = store,
        .device = device,
        .work_limit = options->work_limit ? options->work_limit : device->backend->work_limit,
        .map_gid = options->map_gid,
    };
    TAILQ_INIT(&engine->callers);
    runner_init(&engine->runner, device->loop);
    scheduler_init(&engine->scheduler, device->loop);
    memory_line_init(&engine->memory);
    hoard_bin_init(&engine->bin, device->loop, on_hoard_freed);
}

void engine_deinit(struct engine *engine)
{
    struct user *user, *next;

    RB_FOREACH_SAFE(user, user_tree, &engine->users, next) {
        RB_REMOVE(user_tree, &engine->users, user);
        free(user);
    }
    hoard_bin_deinit(&engine->bin);
    scheduler_deinit(&engine->scheduler);
    runner_deinit(&engine->runner);
    program_cache_deinit(&engine->programs);
}

gpuc_status engine_add_caller(struct engine *engine, struct caller *caller, struct error *err)
{
    caller->quota = quotas_get(&engine->store->quotas, caller->who.uid);
    caller->user = engine_get_user(engine, caller->who.uid);
    if (!caller->quota || !caller->user)
        return error_no_memory(err);

    gpuc_status st = quota_check(caller->quota, RESOURCE_CONNECTIONS, 1, err);
    if (st != GPUC_OK)
        return st;

    caller->quota->used[RESOURCE_CONNECTIONS]++;
    /* Root saves every user's vectors at once. */
    uint64_t n_names = caller->who.privileged
                           ? UINT32_MAX
                           : min_u64(caller->quota->limits[RESOURCE_NAMES], UINT32_MAX);
    caller->user->hoarded.limit = max_u64(HOARDED_PER_NAME * n_names, LEAST_HOARDED_NAMES);
    caller->engine = engine;
    caller->share.parent = &caller->user->share;
    caller->id = ++engine->last_caller_id;
    caller->opened_ns = clock_now_ns();
    TAILQ_INSERT_TAIL(&engine->callers, caller, link);
    engine->n_callers++;
    return GPUC_OK;
}

void engine_remove_caller(struct caller *caller)
{
    caller->quota->used[RESOURCE_CONNECTIONS]--;
    TAILQ_REMOVE(&caller->engine->callers, caller, link);
    caller->engine->n_callers--;
    hoard_discard(&caller->engine->bin, caller->snapshot);
    hoard_discard(&caller->engine->bin, caller->prepared);
    creator_unref(caller->creator);
    lifeline_detach(caller->lifeline);
    memory_line_wake(&caller->engine->memory); /* Its leases have gone. */
    memory_line_wake(&caller->user->memory);
}
