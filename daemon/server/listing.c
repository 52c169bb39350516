/* The ls method. */
#include "server/reply.h"
#include "server/request.h"

enum {
    DEFAULT_LIMIT = 1000,
    MAX_LIMIT = 10000,
    HIDDEN_PER_TURN = 10000, /* Others' private vectors count toward no limit, but take time. */
};

struct listing {
    struct pack_list list;
    struct vector *last; /* Where to go on from, after a pause. */
};

static bool prefix_covers(const struct prefix *prefix, const struct vector *vector)
{
    return vector && (prefix->everyone || (vector->name.uid == prefix->name.uid &&
                                           strncmp(vector->name.text, prefix->name.text,
                                                   strlen(prefix->name.text)) == 0));
}

static struct vector *listing_first(struct store *store, const struct prefix *prefix,
                                    const struct name *after)
{
    if (!after->text || name_compare(after, &prefix->name) < 0)
        return store_seek(store, &prefix->name);

    struct vector *vector = store_seek(store, after);
    return vector && name_compare(&vector->name, after) == 0 ? store_next(vector) : vector;
}

static void listing_deinit(struct task *task)
{
    struct listing *listing = task->op;

    vector_unref(listing->last);
}

static gpuc_status listing_go_on(struct task *task)
{
    struct request *request = request_of(task);
    struct listing *listing = task->op;
    const struct params *params = &request->params;
    const struct name *after = listing->last ? &listing->last->name : &params->after;
    struct vector *vector = listing_first(task_store(task), &params->prefix, after);

    for (size_t n_hidden = 0; prefix_covers(&params->prefix, vector); vector = store_next(vector)) {
        if (!access_may_see(&task->caller->who, vector)) {
            if (++n_hidden < HIDDEN_PER_TURN)
                continue;
            vector_unref(listing->last);
            listing->last = vector_ref(vector);
            return task_yield(task, listing_go_on);
        }
        if (listing->list.n_items == maybe_or(params->limit, DEFAULT_LIMIT) ||
            request->out->size - listing->list.start > WIRE_INLINE_BYTES)
            break;

        struct pack_map info = pack_map(pack_item(&listing->list));
        reply_vector(&info, request->session, vector);
    }
    pack_bool(pack_key(&request->result, "more"), prefix_covers(&params->prefix, vector));
    return GPUC_OK;
}

gpuc_status cmd_ls(struct request *request)
{
    struct task *task = &request->task;
    struct params *params = &request->params;
    uint64_t limit = maybe_or(params->limit, DEFAULT_LIMIT);

    if (limit == 0 || limit > MAX_LIMIT)
        return error_set(task->err, limit ? GPUC_E_LIMIT : GPUC_E_INVALID,
                         "'limit' must be from 1 to %d", MAX_LIMIT);
    if (!params->prefix.name.text)
        params->prefix.name = (struct name){ task->caller->who.uid, "", "" };

    struct listing first = { .list = pack_list(pack_key(&request->result, "vectors")) };
    if (!task_begin_op(task, &first, sizeof first, listing_deinit))
        return error_no_memory(task->err);
    return task_then(task, listing_go_on);
}
