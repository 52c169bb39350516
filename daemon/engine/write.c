/* The walk through a write's changes, and those changes that touch no elements. */
#include "engine/write_op.h"

gpuc_status write_derive(struct task *task, unsigned access)
{
    struct write *op = task->op;
    gpuc_status st = access_check_elements(&task->caller->who, &op->change->name, write_draft(op),
                                           access, task->err);
    if (st != GPUC_OK)
        return st;

    op->kept_bytes = type_bytes(&write_draft(op)->type);
    return txn_derive(task->txn, op->slot, write_draft(op));
}

static gpuc_status write_moved(struct task *task)
{
    struct write *op = task->op;
    gpuc_status st = vector_set_block(write_draft(op), op->fresh.block, task->err);

    hold_release(&op->fresh);
    return st == GPUC_OK ? task_then(task, op->then) : st;
}

gpuc_status write_move(struct task *task)
{
    struct write *op = task->op;

    return task_move(task, JOB_COPY, hold_address(&op->fresh), hold_address(&write_draft(op)->hold),
                     op->kept_bytes, write_moved);
}

/* Names */

static gpuc_status owner_check_existing(struct task *task, const char *verb)
{
    struct write *op = task->op;
    const struct credentials *who = &task->caller->who;
    gpuc_status st = access_check_owner(who, &op->change->name, verb, task->err);

    return st == GPUC_OK ? access_check(who, &op->change->name, write_draft(op), 0, task->err) : st;
}

static gpuc_status remove_begin(struct task *task)
{
    struct write *op = task->op;
    gpuc_status st = owner_check_existing(task, "remove");
    if (st != GPUC_OK)
        return st;

    txn_remove(op->slot);
    return task_then(task, write_done);
}

static gpuc_status rename_begin(struct task *task)
{
    struct write *op = task->op;
    const struct change *change = op->change;
    struct slot *from = op->slot;
    struct slot *to = txn_slot(task->txn, &change->to);
    gpuc_status st = owner_check_existing(task, "rename");
    if (st != GPUC_OK)
        return st;

    if (change->to.uid != change->name.uid)
        return error_set(task->err, GPUC_E_INVALID, "'%s' and '%s' are in different name spaces",
                         change->name.spelling, change->to.spelling);
    if (to->update.after && !maybe_or(change->replace, true))
        return error_set(task->err, GPUC_E_EXISTS, "'%s' already exists", change->to.spelling);
    if (to == from)
        return task_then(task, write_done);

    st = txn_derive(task->txn, to, from->update.after);
    if (st != GPUC_OK)
        return st;
    txn_new_version(task->txn, to);
    txn_remove(from);
    op->slot = to;
    return task_then(task, write_done);
}

static gpuc_status attributes_begin(struct task *task)
{
    struct write *op = task->op;
    gpuc_status st = owner_check_existing(task, "set the mode or group of");

    if (st == GPUC_OK)
        st = txn_derive(task->txn, op->slot, write_draft(op));
    if (st == GPUC_OK)
        st = txn_set_attributes(task->txn, op->slot, op->change->attributes);
    return st == GPUC_OK ? task_then(task, write_done) : st;
}

/* The walk */

static const struct {
    task_step *begin;
    unsigned intents;
} kinds[] = {
    [CHANGE_CREATE] = { create_begin, INTENT_REPLACE },
    [CHANGE_PUT] = { put_begin, INTENT_REPLACE },
    [CHANGE_APPEND] = { append_begin, INTENT_REPLACE },
    [CHANGE_REMOVE] = { remove_begin, INTENT_REPLACE },
    [CHANGE_RENAME] = { rename_begin, INTENT_REPLACE },
    [CHANGE_ATTRIBUTES] = { attributes_begin, INTENT_REPLACE },
    [CHANGE_OVERWRITE] = { overwrite_begin, INTENT_OVERWRITE },
    [CHANGE_RESERVE] = { reserve_begin, INTENT_REPLACE },
    [CHANGE_RESIZE] = { resize_begin, INTENT_OVERWRITE },
    [CHANGE_MAP] = { map_begin, INTENT_OVERWRITE }, /* Readers in flight count on stillness. */
    [CHANGE_COMMIT_MAPPED] = { commit_mapped_begin, INTENT_OVERWRITE },
};

static gpuc_status write_next(struct task *task)
{
    struct write *op = task->op;
    const struct change *change = op->change;

    if (change == op->end)
        return task_then(task, txn_commit);

    op->slot = txn_slot(task->txn, &change->name);
    gpuc_status st = version_check(task, &change->name, write_draft(op), change->if_version);
    return st == GPUC_OK ? task_then(task, kinds[change->kind].begin) : st;
}

gpuc_status write_advance(struct task *task)
{
    struct write *op = task->op;

    op->change++;
    return op->change == op->end ? task_then(task, write_next) : task_yield(task, write_next);
}

gpuc_status write_done(struct task *task)
{
    struct write *op = task->op;
    gpuc_status st = op->answer(task, write_draft(op), NULL);

    return st == GPUC_OK ? task_then(task, write_advance) : st;
}

static void write_deinit(struct task *task)
{
    struct write *op = task->op;

    hold_release(&op->fresh);
}

gpuc_status write_start(struct task *task, const struct change *changes, size_t n_changes,
                        change_answer *answer)
{
    struct write first = { .change = changes, .end = changes + n_changes, .answer = answer };
    size_t n_names = n_changes;

    if (!task_begin_op(task, &first, sizeof first, write_deinit))
        return error_no_memory(task->err);
    for (size_t i = 0; i < n_changes; i++)
        n_names += changes[i].kind == CHANGE_RENAME;

    gpuc_status st = txn_new(task, n_names);
    if (st != GPUC_OK)
        return st;
    for (size_t i = 0; i < n_changes; i++) {
        txn_add(task->txn, &changes[i].name, kinds[changes[i].kind].intents);
        if (changes[i].kind == CHANGE_RENAME)
            txn_add(task->txn, &changes[i].to, INTENT_REPLACE);
    }
    return txn_open(task->txn, write_next);
}
