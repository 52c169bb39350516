#include "store/store.h"

#include "store/base/descriptors.h"
#include "store/persist/catalog.h"

enum {
    REWRITE_NAMES = 256,           /* In each commit of a rewritten catalog. */
    KEPT_COMMIT_BYTES = 256 << 10, /* More than any one entry needs. */
};

/* The index */

static int vector_compare(const struct vector *a, const struct vector *b)
{
    return name_compare(&a->name, &b->name);
}

TREE_DEFINE(vector_tree, vector, node, vector_compare)

/* The vector that a node of the index stands for now. NULL if a staged update hides it. */
static struct vector *node_vector(struct vector *node)
{
    if (!node || !node->staged)
        return node;
    return *node->staged->published ? node->staged->after : node->staged->before;
}

static struct vector *node_first_vector(struct vector *node)
{
    while (node && !node_vector(node))
        node = RB_NEXT(vector_tree, NULL, node);
    return node_vector(node);
}

struct vector *store_find(struct store *store, const struct name *name)
{
    return node_vector(RB_FIND(vector_tree, &store->vectors, &(struct vector){ .name = *name }));
}

struct vector *store_seek(struct store *store, const struct name *name)
{
    return node_first_vector(
        RB_NFIND(vector_tree, &store->vectors, &(struct vector){ .name = *name }));
}

struct vector *store_next(struct vector *vector)
{
    struct vector *node =
        vector->staged && vector->staged->before ? vector->staged->before : vector;

    return node_first_vector(RB_NEXT(vector_tree, NULL, node));
}

static void block_set_vector(struct block *block, struct vector *vector)
{
    block->vector = vector;
    block->is_resident = vector && vector->life.is_resident;
    block_refile(block);
}

static void store_count_in(struct store *store, struct vector *vector)
{
    vector_ref(vector);
    vector->hold.quota->used[RESOURCE_NAMES] += vector_weight(vector);
    store->n_vectors++;
    store->n_torn += vector->torn;
    store->n_lost += vector_is_lost(vector);
    expiry_add(&store->expiry, &vector->life);
    if (vector->spare_bytes)
        LIST_INSERT_HEAD(&store->with_spare, vector, spare_link);
    if (vector->hold.block)
        block_set_vector(vector->hold.block, vector);
    if (vector->file) {
        vector->file->vector = vector;
        store->n_durable++;
        store->durable_bytes += type_bytes(&vector->type);
    }
}

static void store_count_out(struct store *store, struct vector *vector)
{
    vector->hold.quota->used[RESOURCE_NAMES] -= vector_weight(vector);
    store->n_vectors--;
    store->n_torn -= vector->torn;
    store->n_lost -= vector_is_lost(vector);
    expiry_remove(&store->expiry, &vector->life);
    if (vector->spare_bytes)
        LIST_REMOVE(vector, spare_link);
    /* After a rename, the new name may have been counted in first. */
    if (vector->hold.block && vector->hold.block->vector == vector)
        block_set_vector(vector->hold.block, NULL);
    if (vector->file) {
        if (vector->file->vector == vector)
            vector->file->vector = NULL;
        store->n_durable--;
        store->durable_bytes -= type_bytes(&vector->type);
    }
    vector_unref(vector);
}

void store_link(struct store *store, struct vector *vector)
{
    RB_INSERT(vector_tree, &store->vectors, vector);
    store_count_in(store, vector);
}

static void store_unlink(struct store *store, struct vector *vector)
{
    RB_REMOVE(vector_tree, &store->vectors, vector);
    store_count_out(store, vector);
}

/* The two have the same name, so `in` takes the other's place in the tree, with no search. */
static void store_relink(struct store *store, struct vector *out, struct vector *in)
{
    struct vector *parent = RB_PARENT(out, node);

    in->node = out->node;
    if (!parent)
        RB_ROOT(&store->vectors) = in;
    else if (RB_LEFT(parent, node) == out)
        RB_LEFT(parent, node) = in;
    else
        RB_RIGHT(parent, node) = in;
    if (RB_LEFT(in, node))
        RB_PARENT(RB_LEFT(in, node), node) = in;
    if (RB_RIGHT(in, node))
        RB_PARENT(RB_RIGHT(in, node), node) = in;

    store_count_out(store, out);
    store_count_in(store, in);
}

/* Writing the catalog */

static void store_begin_part(struct store *store, struct catalog_part part, size_t n_entries)
{
    struct catalog_counters counters = { store->last_version, store->heap.last_id };

    catalog_pack_commit(&store->commit, counters, part, n_entries);
}

static void store_begin_commit(struct store *store, size_t n_entries)
{
    store_begin_part(store, (struct catalog_part){ 0 }, n_entries);
}

void store_pack_updates(struct store *store, const struct update *first, const struct update *end,
                        struct catalog_part part)
{
    size_t n_entries = 0;

    for (const struct update *update = first; update != end; update = update->next)
        n_entries++;
    store_begin_part(store, part, n_entries);
    for (const struct update *update = first; update != end; update = update->next) {
        if (update->after)
            catalog_pack_vector(&store->commit, update->after);
        else
            catalog_pack_removal(&store->commit, &update->before->name);
    }
}

/* A journal_writer. Even an empty store gets one commit, which carries the counters. */
static bool rewrite_produce(void *context, struct pack *commit, bool first)
{
    struct store *store = context;
    struct name resume = { store->rewrite_next.uid, store->rewrite_next.text };
    struct vector *vector = first ? node_first_vector(RB_MIN(vector_tree, &store->vectors))
                                  : store_seek(store, &resume);
    struct vector *batch[REWRITE_NAMES];
    size_t n_entries = 0;

    for (uint64_t weight = 0; vector && weight < REWRITE_NAMES; vector = store_next(vector)) {
        weight += vector_weight(vector);
        batch[n_entries++] = vector;
    }
    store_begin_commit(store, n_entries);
    for (size_t i = 0; i < n_entries; i++)
        catalog_pack_vector(commit, batch[i]);

    if (vector)
        store->rewrite_next = name_copy_of(&vector->name);
    return vector != NULL;
}

/* Runs once in each turn of the loop while the catalog is being rewritten. */
static void on_rewrite_turn(uv_idle_t *rewriter)
{
    struct store *store = CONTAINER_OF(rewriter, struct store, rewriter);
    struct error err;

    /* A new log that began among a commit's parts lacks some, so it must list what they came to. */
    if (store->has_open_commit)
        return;
    if (journal_step_rewrite(&store->journal, &store->commit, rewrite_produce, store, &err) !=
        GPUC_OK)
        log_warning("the catalog stays long for now: %s", err.message);
    if (!journal_is_rewriting(&store->journal)) {
        uv_idle_stop(rewriter);
        pack_shrink(&store->commit, KEPT_COMMIT_BYTES);
    }
}

/* Start a rewrite if most of the catalog is out of date, and let go of a large commit's buffer. */
void store_tidy(struct store *store, bool committed)
{
    pack_shrink(&store->commit, KEPT_COMMIT_BYTES);
    if (journal_begin_rewrite(&store->journal)) {
        uv_idle_start(&store->rewriter, on_rewrite_turn);
        /* A small catalog needs just this. A failed write must first put its blocks back. */
        if (committed)
            on_rewrite_turn(&store->rewriter);
    }
}

/* Commits */

/* Apply the updates to the index, or `undo` them. Neither can fail. */
static void store_swap(struct store *store, const struct update *updates, bool undo)
{
    for (const struct update *update = updates; update; update = update->next) {
        struct vector *out = undo ? update->after : update->before;
        struct vector *in = undo ? update->before : update->after;

        if (out && in)
            store_relink(store, out, in);
        else if (out)
            store_unlink(store, out);
        else if (in)
            store_link(store, in);
    }
}

/* Tell those who wait that an update has taken effect. Its stamp may need a version of its own. */
static void store_announce(struct store *store, const struct update *update)
{
    if (update->is_quiet)
        return;
    store->last_version += store->last_version == store->changes.last_stamp;
    store->changes.last_stamp = store->last_version;
    changes_note(&store->changes, update->before, update->after);
    backlog_note(&store->backlog, update->before, update->after);
}

gpuc_status store_append(struct store *store, bool ends_write_in_place, struct error *err)
{
    gpuc_status st =
        ends_write_in_place ? GPUC_OK : journal_check_room(&store->journal, &store->commit, err);

    return st == GPUC_OK ? journal_append(&store->journal, &store->commit, err) : st;
}

static void vector_set_staged(struct vector *vector, const struct update *staged)
{
    if (!vector)
        return;
    vector->staged = staged;
    if (vector->hold.block)
        vector->hold.block->n_staged += staged ? 1U : -1U;
}

static void update_set_staged(const struct update *update, const struct update *staged)
{
    vector_set_staged(update->before, staged);
    vector_set_staged(update->after, staged);
}

void store_stage(struct store *store, struct update *update, const bool *published)
{
    update->published = published;
    update_set_staged(update, update);
    if (!update->before)
        RB_INSERT(vector_tree, &store->vectors, update->after);
}

void store_settle(struct store *store, const struct update *update)
{
    update_set_staged(update, NULL);
    if (!*update->published) {
        if (!update->before)
            RB_REMOVE(vector_tree, &store->vectors, update->after);
        return;
    }

    if (!update->before)
        store_count_in(store, update->after);
    else if (update->after)
        store_relink(store, update->before, update->after);
    else
        store_unlink(store, update->before);
    store_announce(store, update);
}

/*
 * The index changes first, so that the quotas can be checked as the whole commit leaves them. The
 * caller's references keep the old blocks from being reused while the catalog still names them.
 */
gpuc_status store_commit(struct store *store, const struct update *updates, struct error *err)
{
    gpuc_status st = GPUC_OK;
    bool ends_write_in_place = false;

    store_swap(store, updates, false);
    for (const struct update *update = updates; update; update = update->next) {
        ends_write_in_place |= update->before && vector_may_tear(update->before);
        if (st == GPUC_OK && vector_weight(update->after) > vector_weight(update->before))
            st = quota_check(update->after->hold.quota, RESOURCE_NAMES, 0, err);
    }

    if (st == GPUC_OK) {
        store_pack_updates(store, updates, NULL, (struct catalog_part){ 0 });
        st = store_append(store, ends_write_in_place, err);
    }
    if (st != GPUC_OK)
        store_swap(store, updates, true);
    for (const struct update *update = updates; st == GPUC_OK && update; update = update->next)
        store_announce(store, update);
    store_tidy(store, st == GPUC_OK);
    return st;
}

gpuc_status store_mark_dirty(struct store *store, struct undo *undo, struct error *err)
{
    struct vector *vector = undo->vector;

    undo->older = vector->undo;
    vector->undo = undo;
    store_begin_commit(store, 1);
    if (vector_may_tear(vector))
        catalog_pack_vector(&store->commit, vector);
    else
        catalog_pack_mark(&store->commit, vector);

    gpuc_status st = store_append(store, false, err);
    undo->marked = st == GPUC_OK;
    if (!undo->marked) {
        vector->undo = undo->older;
        undo->older = NULL;
    }
    return st;
}

void store_tear(struct store *store, struct vector *vector)
{
    if (vector->torn)
        return;
    log_warning("'%s' of user %u is torn", vector->name.text, vector->name.uid);
    vector->torn = true;
    store->n_torn++;
}

gpuc_status store_restate(struct store *store, const struct vector *vector, struct error *err)
{
    store_begin_commit(store, 1);
    catalog_pack_vector(&store->commit, vector);
    return store_append(store, true, err);
}

gpuc_status store_record_move(struct store *store, struct vector *vector, struct error *err)
{
    store_begin_commit(store, 1);
    catalog_pack_vector(&store->commit, vector);

    gpuc_status st = store_append(store, false, err);
    /* Its pieces have gone, so there is no last one to trade for a smaller. */
    if (st == GPUC_OK && vector->spare_bytes) {
        LIST_REMOVE(vector, spare_link);
        vector->spare_bytes = 0;
    }
    return st;
}

void store_note_unmapping(struct store *store, const struct vector *vector)
{
    struct error ignored;

    store_begin_commit(store, 1);
    catalog_pack_vector(&store->commit, vector);
    store_append(store, false, &ignored);
}

struct undo *store_end_dirty(struct store *store, struct vector *vector, bool replaced)
{
    struct undo *undos = vector->undo;
    bool may_tear = vector_may_tear(vector);
    struct error ignored;

    vector->undo = NULL;
    if (replaced || store_restate(store, vector, &ignored) == GPUC_OK)
        return undos;

    /* The catalog still has the mark, so the next daemon would go by it. */
    if (may_tear) {
        store_tear(store, vector);
        return undos;
    }
    vector->undo = undos;
    return NULL;
}

/* Starting and stopping */

void store_set_exit_reason(struct store *store, const char *reason)
{
    if (store->unavailable.code == GPUC_OK)
        journal_set_exit_reason(&store->journal, reason);
}

gpuc_status store_init(struct store *store, struct device *device, struct supervisor *supervisor,
                       const struct options *options, struct error *err)
{
    *store = (struct store){
        .device = device,
        .supervisor = supervisor,
        .quotas.limits = {
            [RESOURCE_DEVICE_BYTES] = options->user_device_limit_bytes,
            [RESOURCE_PINNED_BYTES] = options->user_pinned_limit_bytes,
            [RESOURCE_BUFFERS] = POOL_MAX_BUFFERS_PER_USER,
            [RESOURCE_NAMES] = options->user_name_limit,
            [RESOURCE_CONNECTIONS] = options->user_connection_limit,
            [RESOURCE_HOST_BYTES] = options->user_spill_limit_bytes,
        },
        .journal.fd = -1,
        .disk.folder.fd = -1,
        .disk_refusal = { GPUC_E_UNSUPPORTED,
                          "this daemon keeps nothing on disk: give gpustaged a --state-dir" },
    };
    disk_files_init(&store->files);
    backlog_init(&store->backlog);
    access_policy_init(&store->access, options->refuse_unmapped, options->restrict_root);

    gpuc_status st = pack_reserve(&store->commit, KEPT_COMMIT_BYTES)
                         ? bounce_init(&store->bounce, device->backend, err)
                         : error_no_memory(err);
    if (st != GPUC_OK) {
        pack_deinit(&store->commit);
        return st;
    }
    heap_init(&store->heap, device, supervisor, options->device_limit_bytes);
    host_init(&store->host, &store->heap, options->spill_limit_bytes);
    descriptors_init(&store->quotas, store->heap.allocation_limit);
    store->quotas.descriptor_limit -=
        min_u64(host_file_limit(&store->host), store->quotas.descriptor_limit);
    pool_init(&store->pool, device, options->pinned_limit_bytes);
    expiry_init(&store->expiry, device->loop);
    lifelines_init(&store->lifelines, device->loop, &store->heap, &store->quotas);
    uv_idle_init(device->loop, &store->rewriter);
    uv_unref((uv_handle_t *)&store->rewriter); /* A stop need not wait for a rewrite. */
    return GPUC_OK;
}

void store_start(struct store *store)
{
    lifelines_start(&store->lifelines);
    if (store->unavailable.code != GPUC_OK)
        return;
    pool_fill_reserve(&store->pool);
    host_start(&store->host);
}

void store_stop(struct store *store)
{
    recycler_stop(&store->heap.recycler);
    recycler_stop(&store->host.recycler);
    recycler_stop(&store->pool.recycler);
}

void store_deinit(struct store *store)
{
    struct vector *vector, *next;

    store_stop(store);
    RB_FOREACH_SAFE(vector, vector_tree, &store->vectors, next)
        store_unlink(store, vector);
    backlog_deinit(&store->backlog);
    index_deinit(&store->disk.index);
    disk_files_free(&store->files.unwanted);
    folder_close(&store->disk.folder);
    expiry_deinit(&store->expiry);
    lifelines_deinit(&store->lifelines);
    host_deinit(&store->host);
    heap_deinit(&store->heap);
    pool_deinit(&store->pool);
    bounce_deinit(&store->bounce, store->device->backend);
    uv_close((uv_handle_t *)&store->rewriter, NULL);
    journal_close(&store->journal);
    pack_deinit(&store->commit);
    quotas_deinit(&store->quotas);
}
