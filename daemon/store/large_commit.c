#include "store/large_commit.h"

enum { STEP_NAMES = 1024 }; /* A step takes a millisecond or two. */

/* Where the step that begins with `update` ends. */
static struct update *step_end(struct update *update)
{
    for (uint64_t weight = 0; update && weight < STEP_NAMES; update = update->next)
        weight += max_u64(vector_weight(update->after), 1);
    return update;
}

static struct quota *update_owner(const struct update *update)
{
    return (update->after ? update->after : update->before)->hold.quota;
}

/* In names. It wraps around for a loss. */
static uint64_t update_growth(const struct update *update)
{
    return vector_weight(update->after) - vector_weight(update->before);
}

/* An owner is charged for all its updates at once, or a rename could seem to double its names. */
static void updates_stage(struct store *store, struct update *updates, const bool *published,
                          store_pause_fn *pause, void *context)
{
    uint64_t growth = 0;
    size_t round = 0;

    for (struct update *update = updates; update; update = update->next) {
        store_stage(store, update, published);
        growth += update_growth(update);
        if (!update->next || update_owner(update->next) != update_owner(update)) {
            update_owner(update)->used[RESOURCE_NAMES] += growth;
            growth = 0;
        }
        if (++round % STEP_NAMES == 0)
            pause(context);
    }
}

/* All the updates have been staged, so each owner is charged as the whole commit leaves it. */
static gpuc_status step_check_quotas(const struct update *update, const struct update *end,
                                     struct error *err)
{
    gpuc_status st = GPUC_OK;

    for (; st == GPUC_OK && update != end; update = update->next)
        if (vector_weight(update->after) > vector_weight(update->before))
            st = quota_check(update->after->hold.quota, RESOURCE_NAMES, 0, err);
    return st;
}

/* It does not pause after the last part, which is when the commit takes effect. */
static gpuc_status parts_write(struct store *store, struct update *updates, store_pause_fn *pause,
                               void *context, struct error *err)
{
    /* A version is a number that no other commit of any daemon will have. */
    uint64_t id = ++store->last_version;
    gpuc_status st = GPUC_OK;

    for (struct update *first = updates, *end; st == GPUC_OK && first; first = end) {
        pause(context);
        end = step_end(first);
        st = step_check_quotas(first, end, err);
        if (st == GPUC_OK) {
            store_pack_updates(store, first, end, (struct catalog_part){ id, .is_last = !end });
            st = store_append(store, false, err);
        }
    }
    return st;
}

gpuc_status store_commit_paced(struct store *store, struct update *updates, store_pause_fn *pause,
                               void *context, struct error *err)
{
    bool published = false;
    size_t round = 0;

    if (!step_end(updates))
        return store_commit(store, updates, err);

    updates_stage(store, updates, &published, pause, context);

    /* One at a time, or a stream of them could keep the catalog from ever being rewritten. */
    while (store->has_open_commit)
        pause(context);
    store->has_open_commit = true;
    gpuc_status st = parts_write(store, updates, pause, context, err);
    published = st == GPUC_OK;
    store->has_open_commit = false;
    store_tidy(store, st == GPUC_OK);

    for (struct update *update = updates; update; update = update->next) {
        update_owner(update)->used[RESOURCE_NAMES] -= update_growth(update);
        store_settle(store, update);
        if (++round % STEP_NAMES == 0)
            pause(context);
    }
    return st;
}
