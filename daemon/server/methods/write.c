/* The methods that change names, alone or in an atomic batch. engine/write.c does the changing. */
#include "engine/write.h"
#include "engine/eval/scope.h"
#include "server/methods/handlers.h"

/* Waits. The result of a removal or an eval shows no vector. */
static void change_prepare(struct request *request, const struct params *change)
{
    if (change->method->gives_info)
        reply_prepare_vector(request, change);
}

/* Waits. Drafts a change, and packs its result. */
static gpuc_status change_answer(struct request *request, struct write *write,
                                 const struct params *change, struct pack_map *result)
{
    gpuc_status st = write_draft(write, change);
    if (st != GPUC_OK)
        return st;

    if (write->slot->update.after)
        reply_vector(result, request, write->slot->update.after);
    if (!write->mapping) {
        st = request_check_reply(request, 0);
        return st == GPUC_OK ? write_apply(write) : st;
    }

    return reply_mapping(result, request, write->mapping);
}

gpuc_status handle_write(struct request *request)
{
    struct write write;

    change_prepare(request, &request->params);

    gpuc_status st = write_init(&write, request->task, &request->params, 1);
    if (st == GPUC_OK)
        st = txn_open(&write.txn);
    if (st == GPUC_OK)
        st = change_answer(request, &write, &request->params, &request->result);
    if (st == GPUC_OK)
        st = txn_commit(&write.txn);
    st = request_send(request, st);
    txn_deinit(&write.txn);
    return st;
}

/* Waits, for the locks of all the batch's names. Call txn_deinit even after a failure. */
static gpuc_status batch_open(struct request *batch, struct write *write,
                              const struct params *changes, size_t n_changes)
{
    gpuc_status st = write_init(write, batch->task, changes, n_changes);

    write->txn.is_batch = true;
    for (size_t i = 0; st == GPUC_OK && i < n_changes; i++) {
        task_pace(batch->task, i);
        if (!changes[i].program.given)
            continue;
        st = scope_add_names(&write->txn, &changes[i]);
        batch->reply->failed_index = (struct maybe){ st != GPUC_OK, i };
        task_yield(batch->task);
    }
    return st == GPUC_OK ? txn_open(&write->txn) : st;
}

gpuc_status handle_atomic_batch(struct request *batch, const struct params *changes,
                                size_t n_changes)
{
    struct outgoing *reply = batch->reply;
    struct write write;

    for (size_t i = 0; i < n_changes; i++) {
        change_prepare(batch, &changes[i]);
        task_pace(batch->task, i);
    }

    gpuc_status st = batch_open(batch, &write, changes, n_changes);
    for (size_t i = 0; st == GPUC_OK && i < n_changes; i++) {
        struct pack_map result = pack_map(&reply->pack);

        if (i)
            task_yield(batch->task);
        if (task_should_end(batch->task))
            st = task_refuse_cancelled(batch->task);
        else if (changes[i].program.given)
            st = handle_eval_in_batch(batch, &write.txn, &changes[i], result);
        else
            st = change_answer(batch, &write, &changes[i], &result);
        reply->failed_index = (struct maybe){ st != GPUC_OK, i };
    }
    if (st == GPUC_OK)
        st = txn_commit(&write.txn);
    /* Others run during the clean-up, so the reply waits until the old memory is free. */
    txn_deinit(&write.txn);
    return st;
}
