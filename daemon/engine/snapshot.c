#include "engine/snapshot.h"

#include <stdlib.h>

enum {
    NAMES_PER_TURN = 512,
    SMALL_COMMIT_NAMES = 64,
    MAX_SCANS = 3,
};

struct snapshot {
    struct hoard hoard;
    RB_HEAD(snapshot_tree, snapshot_entry) entries;

    /* The rest is for the scan. */
    struct task *task;
    const struct params *params;
    struct name_copy next; /* The names before this one have been taken. */
    gpuc_status status;
    struct snapshot_entry *doomed; /* One that may_be_overtaken, which calls for another scan. */
    LIST_ENTRY(snapshot) link;
};

static int snapshot_entry_compare(const struct snapshot_entry *a, const struct snapshot_entry *b)
{
    return name_compare(&a->vector->name, &b->vector->name);
}

TREE_DEFINE(snapshot_tree, snapshot_entry, node, snapshot_entry_compare)

static struct snapshot *snapshot_of(struct hoard *hoard)
{
    return CONTAINER_OF(hoard, struct snapshot, hoard);
}

struct snapshot_entry *snapshot_seek(struct caller *caller, const struct name *name)
{
    struct snapshot_entry key = { &(struct vector){ .name = *name } };

    return RB_NFIND(snapshot_tree, &snapshot_of(caller->snapshot)->entries, &key);
}

struct snapshot_entry *snapshot_find(struct caller *caller, const struct name *name)
{
    struct snapshot_entry *entry = snapshot_seek(caller, name);

    return entry && !entry->is_hidden && name_compare(&entry->vector->name, name) == 0 ? entry
                                                                                       : NULL;
}

struct snapshot_entry *snapshot_next(struct snapshot_entry *entry)
{
    return RB_NEXT(snapshot_tree, NULL, entry);
}

gpuc_status snapshot_check(struct task *task)
{
    if (task->caller->snapshot)
        return GPUC_OK;
    return error_set(task->err, GPUC_E_CHANGED,
                     "this connection has no snapshot; one ends when its socket closes");
}

static bool snapshot_free_some(struct hoard *hoard)
{
    struct snapshot *snapshot = snapshot_of(hoard);

    for (size_t n = 0; n < NAMES_PER_TURN && !RB_EMPTY(&snapshot->entries); n++) {
        struct snapshot_entry *entry = RB_MIN(snapshot_tree, &snapshot->entries);

        RB_REMOVE(snapshot_tree, &snapshot->entries, entry);
        reader_close(&entry->reader);
        if (entry->is_lost)
            vector_unref(entry->vector);
        vector_unpin(entry->vector);
        free(entry);
    }
    return !RB_EMPTY(&snapshot->entries);
}

/* Taking one name */

/* Whether a write in place is under way that has kept no old bytes, or has yet to say if it has. */
static bool may_be_overtaken(const struct vector *vector)
{
    const struct block *block = vector->hold.block;

    return vector_may_tear(vector) ||
           (!vector->undo && block && block->generation != vector->generation);
}

/* Unless the name has an entry, give it one. If it had no vector, `vector` only lends its name. */
static void snapshot_add(struct snapshot *snapshot, struct vector *vector, bool existed)
{
    struct task *task = snapshot->task;
    struct snapshot_entry key = { vector }, *entry;

    if (snapshot->status != GPUC_OK || RB_FIND(snapshot_tree, &snapshot->entries, &key))
        return;
    snapshot->status = hoard_charge(&snapshot->hoard, type_weight(&vector->type), task->err);
    if (snapshot->status != GPUC_OK)
        return;
    if (!(entry = malloc(sizeof *entry))) {
        snapshot->status = error_no_memory(task->err);
        return;
    }

    /* One that was asked for by name has to say why it cannot be had. */
    bool may_see = access_may_see(&task->caller->who, vector);
    *entry = (struct snapshot_entry){
        vector_pin(vector),
        .is_hidden = !existed || (!may_see && !snapshot->params->names.count),
        .is_lost = vector_is_lost(vector),
    };
    if (RB_INSERT(snapshot_tree, &snapshot->entries, entry))
        abort();          /* The name was looked for above. */
    if (entry->is_lost) { /* Only its block shows that. */
        vector_ref(vector);
    } else if (existed && may_see && !vector->torn) {
        reader_open(&entry->reader, vector, task->caller->quota);
        if (may_be_overtaken(vector))
            snapshot->doomed = entry;
    }
}

static int name_order(const void *a, const void *b)
{
    return name_compare(a, b);
}

static bool snapshot_has_yet_to_take(const struct snapshot *snapshot, const struct name *name)
{
    const param_names *names = &snapshot->params->names;

    if (name_compare(name, &(struct name){ snapshot->next.uid, snapshot->next.text }) < 0)
        return false;
    return names->count
               ? bsearch(name, names->items, names->count, sizeof *name, name_order) != NULL
               : prefix_has(&snapshot->params->prefix, name);
}

void snapshots_preserve(struct engine *engine, const struct update *update)
{
    struct vector *vector = update->before ? update->before : update->after;
    struct snapshot *snapshot;

    LIST_FOREACH(snapshot, &engine->scans, link)
        if (snapshot_has_yet_to_take(snapshot, &vector->name))
            snapshot_add(snapshot, vector, update->before);
}

void snapshots_enter_commit(struct task *task, size_t n_names)
{
    struct engine *engine = task_engine(task);

    while (n_names > SMALL_COMMIT_NAMES && engine->n_scans_waiting)
        task_yield(task);
    engine->n_committing++;
}

void snapshots_leave_commit(struct task *task)
{
    task_engine(task)->n_committing--;
}

/* The scan */

/* Waits. Lets others run, and returns whether the scan is to go on. */
static bool scan_pause(struct snapshot *snapshot)
{
    task_yield(snapshot->task);
    if (snapshot->status == GPUC_OK && task_should_end(snapshot->task))
        snapshot->status = task_refuse_cancelled(snapshot->task);
    return snapshot->status == GPUC_OK;
}

/* Waits. */
static void scan_prefix(struct snapshot *snapshot)
{
    const struct prefix *prefix = &snapshot->params->prefix;
    struct name_copy *next = &snapshot->next;

    do {
        struct vector *vector =
            store_seek(task_store(snapshot->task), &(struct name){ next->uid, next->text });

        for (size_t n = 0; n < NAMES_PER_TURN && prefix_covers(prefix, vector); n++) {
            /* One that is hidden needs no entry here, as the scan will not come back to it. */
            if (access_may_see(&snapshot->task->caller->who, vector))
                snapshot_add(snapshot, vector, true);
            vector = store_next(vector);
        }
        if (!prefix_covers(prefix, vector))
            return;
        *next = name_copy_of(&vector->name);
    } while (scan_pause(snapshot));
}

/* Waits. */
static void scan_names(struct snapshot *snapshot)
{
    struct task *task = snapshot->task;
    const param_names *names = &snapshot->params->names;

    for (size_t i = 0; snapshot->status == GPUC_OK && i < names->count; i++) {
        const struct name *name = &names->items[i];
        struct vector *vector = store_find(task_store(task), name);

        if (vector)
            snapshot_add(snapshot, vector, true);

        const struct snapshot_entry *entry = snapshot_find(task->caller, name);
        if (snapshot->status == GPUC_OK)
            snapshot->status = access_check_elements(
                &task->caller->who, name, entry ? entry->vector : NULL, ACCESS_READ, task->err);
        if (i % NAMES_PER_TURN == NAMES_PER_TURN - 1)
            scan_pause(snapshot);
    }
}

/* Waits. Gives the caller a snapshot, which is whole only if this succeeds. */
static gpuc_status scan(struct task *task, const struct params *params)
{
    struct engine *engine = task_engine(task);
    struct snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot)
        return error_no_memory(task->err);

    *snapshot = (struct snapshot){ { snapshot_free_some, &task->caller->user->hoarded },
                                   .task = task,
                                   .params = params };
    task->caller->snapshot = &snapshot->hoard;
    if (!params->names.count)
        snapshot->next = name_copy_of(&params->prefix.name);

    engine->n_scans_waiting++;
    while (engine->n_committing)
        task_yield(task);
    engine->n_scans_waiting--;

    LIST_INSERT_HEAD(&engine->scans, snapshot, link);
    if (params->names.count)
        scan_names(snapshot);
    else
        scan_prefix(snapshot);
    LIST_REMOVE(snapshot, link);
    return snapshot->status;
}

struct name_sort {
    struct task *task;
    size_t n_comparisons;
};

/* Waits, now and then. */
static int name_order_paced(const void *a, const void *b, void *context)
{
    struct name_sort *sort = context;

    task_pace(sort->task, sort->n_comparisons++);
    return name_order(a, b);
}

gpuc_status snapshot_take(struct task *task, const struct params *params)
{
    const param_names *names = &params->names;
    struct caller *caller = task->caller;

    if (params->prefix.name.text && names->count)
        return error_set(task->err, GPUC_E_INVALID, "snapshot takes 'prefix' or 'names', not both");
    hoard_free(task, &caller->snapshot);
    if (!params->prefix.name.text && !names->count)
        return GPUC_OK;
    if (names->count)
        qsort_r(names->items, names->count, sizeof *names->items, name_order_paced,
                &(struct name_sort){ task });

    /* As for a handle: no more for one whom held versions have already taken past the limit. */
    gpuc_status st = quota_check(caller->quota, RESOURCE_DEVICE_BYTES, 0, task->err);

    /* From here on, every write in place keeps its old bytes if it has room. */
    task_store(task)->n_snapshots++;
    for (unsigned n_scans = 1; st == GPUC_OK && (st = scan(task, params)) == GPUC_OK; n_scans++) {
        const struct snapshot_entry *doomed = snapshot_of(caller->snapshot)->doomed;
        struct claim claim;

        if (!doomed || n_scans == MAX_SCANS)
            break;
        st = reader_lock(task, &doomed->reader, &claim); /* That waits until the write is over. */
        claim_release(&claim);
        st = st == GPUC_E_CHANGED ? GPUC_OK : st;
        hoard_free(task, &caller->snapshot);
    }
    task_store(task)->n_snapshots--;
    if (st != GPUC_OK)
        hoard_free(task, &caller->snapshot);
    return st;
}
