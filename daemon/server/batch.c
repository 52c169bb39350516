/* The batch method: its requests one after another, or all as one write. */
#include "server/exchange.h"
#include "server/reply.h"

static size_t batch_size(const struct request *batch)
{
    return batch->params.requests->via.array.size;
}

/* Set up `child` as request number `index`. False if that is no [method, params]. */
static bool batch_aim(struct request *batch, size_t index, struct request *child)
{
    const msgpack_object *pair = &batch->params.requests->via.array.ptr[index];

    *child = (struct request){ .parent = batch };
    request_init(child, batch->session, batch->exchange, batch->out);
    if (pair->type != MSGPACK_OBJECT_ARRAY || pair->via.array.size != 2 ||
        pair->via.array.ptr[0].type != MSGPACK_OBJECT_STR)
        return false;
    request_aim(child, &pair->via.array.ptr[0], &pair->via.array.ptr[1]);
    return true;
}

static gpuc_status batch_refuse_pair(struct request *batch)
{
    return error_set(batch->task.err, GPUC_E_INVALID,
                     "each request of a batch is [method, params]");
}

/* Plain */

static void on_child_done(struct request *child)
{
    struct request *batch = child->parent;

    /* What the earlier requests were lent is theirs to keep, whatever comes now. */
    batch->task.first_lease_id = child->task.caller->last_lease_id + 1;
    if (child->task.status == GPUC_OK)
        batch->n_answered++;
    task_wake(&batch->task, child->task.status);
}

static gpuc_status plain_next(struct task *task)
{
    struct request *batch = request_of(task);
    struct request *child = task->op;

    batch->failed_index =
        (struct maybe){ batch->n_answered < batch_size(batch), batch->n_answered };
    batch->results_end = batch->out->size;
    if (!batch->failed_index.given)
        return GPUC_OK;
    if (task->cancelled)
        return task_refuse_cancelled(task);
    if (!batch_aim(batch, batch->n_answered, child))
        return batch_refuse_pair(batch);

    request_start(child, on_child_done);
    return task_suspend(task, plain_next);
}

static gpuc_status plain_start(struct request *batch)
{
    if (!task_begin_op(&batch->task, &(struct request){ 0 }, sizeof(struct request), NULL))
        return error_no_memory(batch->task.err);
    batch->results_start = batch->out->size;
    return task_then(&batch->task, plain_next);
}

/* Atomic */

static gpuc_status atomic_answer(struct task *task, const struct vector *vector,
                                 const struct lease *mapping)
{
    struct request *batch = request_of(task);
    struct pack_map result = pack_map(batch->out);

    (void)mapping;
    if (vector)
        reply_vector(&result, batch->session, vector);
    batch->n_answered++;
    batch->failed_index =
        (struct maybe){ batch->n_answered < batch_size(batch), batch->n_answered };
    return request_check_reply(batch);
}

static gpuc_status atomic_decode(struct request *batch, size_t index, struct change *change)
{
    struct request child;
    gpuc_status st =
        batch_aim(batch, index, &child) ? request_decode(&child) : batch_refuse_pair(batch);
    if (st != GPUC_OK)
        return st;

    if (!child.command->change || child.command->change > CHANGE_ATTRIBUTES)
        return error_set(batch->task.err, GPUC_E_INVALID, "an atomic batch may not hold %s",
                         child.command->name);
    *change = child.params.change;
    change->kind = child.command->change;
    return GPUC_OK;
}

static void atomic_spend_uploads(struct request *batch)
{
    struct request child;

    for (size_t i = 0; i < batch_size(batch); i++)
        if (batch_aim(batch, i, &child))
            request_spend_upload(&child);
}

static gpuc_status atomic_start(struct request *batch)
{
    size_t n_changes = batch_size(batch);
    struct change *changes =
        message_alloc(batch->exchange->message, (n_changes + 1) * sizeof *changes);

    batch->finish = atomic_spend_uploads;
    if (!changes)
        return error_no_memory(batch->task.err);
    for (size_t i = 0; i < n_changes; i++) {
        batch->failed_index = (struct maybe){ true, i };

        gpuc_status st = atomic_decode(batch, i, &changes[i]);
        if (st != GPUC_OK)
            return st;
    }
    batch->failed_index.value = 0;
    return write_start(&batch->task, changes, n_changes, atomic_answer);
}

gpuc_status cmd_batch(struct request *request)
{
    pack_array(pack_key(&request->result, "results"), batch_size(request));
    return maybe_or(request->params.atomic, false) ? atomic_start(request) : plain_start(request);
}
