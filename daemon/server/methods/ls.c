/* The ls method: one page of the names under a prefix. */
#include "engine/snapshot.h"
#include "server/methods/handlers.h"
#include "wire/limits.h"

enum {
    DEFAULT_LIMIT = 1000,
    MAX_LIMIT = 10000,
    HIDDEN_PER_TURN = 10000, /* Others' private vectors count toward no limit, but take time. */
};

static struct vector *first_after(struct store *store, const struct name *name)
{
    struct vector *vector = store_seek(store, name);

    return vector && name_compare(&vector->name, name) == 0 ? store_next(vector) : vector;
}

/*
 * Waits. Packs a page, and returns whether it waited for the name of a user or a group. Whenever it
 * has waited, others may have removed the vector that it is at, so the next is found by name.
 */
static bool page_pack(struct request *request, uint64_t limit)
{
    struct task *task = request->task;
    struct store *store = task_store(task);
    const param_prefix *prefix = &request->params.prefix;
    const struct name *after = &request->params.after;
    struct pack_list list = pack_list(pack_key(&request->result, "vectors"));
    struct vector *vector = after->text && name_compare(after, &prefix->name) >= 0
                                ? first_after(store, after)
                                : store_seek(store, &prefix->name);
    size_t n_hidden = 0;
    bool waited_for_names = false;

    while (prefix_covers(prefix, vector)) {
        bool visible = access_may_see(&task->caller->who, vector), waited = false;
        if (visible && (list.n_items == limit || list.pack->size - list.start > WIRE_INLINE_BYTES))
            break;

        struct vector *current = vector_ref(vector);
        if (visible) {
            struct pack_map info = pack_map(pack_item(&list));
            waited = reply_vector(&info, request, current);
            waited_for_names |= waited;
        } else if (++n_hidden % HIDDEN_PER_TURN == 0) {
            task_yield(task);
            waited = true;
        }
        vector = waited ? first_after(store, &current->name) : store_next(current);
        vector_unref(current);
    }
    pack_bool(pack_key(&request->result, "more"), prefix_covers(prefix, vector));
    return waited_for_names;
}

/* Waits. A snapshot does not change meanwhile. */
static void snapshot_page_pack(struct request *request, uint64_t limit)
{
    const param_prefix *prefix = &request->params.prefix;
    const struct name *after = &request->params.after;
    bool resumes = after->text && name_compare(after, &prefix->name) >= 0;
    struct snapshot_entry *entry =
        snapshot_seek(request->task->caller, resumes ? after : &prefix->name);
    struct pack_list list = pack_list(pack_key(&request->result, "vectors"));

    if (entry && resumes && name_compare(&entry->vector->name, after) == 0)
        entry = snapshot_next(entry);
    for (size_t round = 0; entry && prefix_covers(prefix, entry->vector); round++) {
        if (!entry->is_hidden &&
            (list.n_items == limit || list.pack->size - list.start > WIRE_INLINE_BYTES))
            break;
        if (!entry->is_hidden) {
            struct pack_map info = pack_map(pack_item(&list));
            reply_vector(&info, request, entry->vector);
        }
        entry = snapshot_next(entry);
        task_pace(request->task, round);
    }
    pack_bool(pack_key(&request->result, "more"), entry && prefix_covers(prefix, entry->vector));
}

gpuc_status handle_ls(struct request *request)
{
    struct task *task = request->task;
    param_prefix *prefix = &request->params.prefix;
    uint64_t limit = maybe_or(request->params.limit, DEFAULT_LIMIT);

    if (limit == 0 || limit > MAX_LIMIT)
        return error_set(task->err, limit ? GPUC_E_LIMIT : GPUC_E_INVALID,
                         "'limit' must be from 1 to %d", MAX_LIMIT);
    if (!prefix->name.text)
        prefix->name = (struct name){ task->caller->who.uid, "", "" };

    if (maybe_or(request->params.snapshot, false)) {
        gpuc_status st = snapshot_check(task);

        if (st == GPUC_OK)
            snapshot_page_pack(request, limit);
        return st;
    }

    /* A page that had to wait is made again, with the names at hand, so as to show one instant. */
    struct pack *reply = request->result.pack;
    if (page_pack(request, limit) && !reply->failed) {
        pack_truncate(reply, request->result.start);
        request->result = pack_map(reply);
        page_pack(request, limit);
    }
    return GPUC_OK;
}
