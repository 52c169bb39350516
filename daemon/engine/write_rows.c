/*
 * The changes to a vector's length and capacity: append, reserve and resize. No reader can see past
 * the committed length, so new rows are written where they will stay.
 */
#include "engine/write_op.h"

gpuc_status rows_check(struct task *task, const struct name *name, const gpuc_type *type,
                       uint64_t n_rows)
{
    gpuc_type longer = *type;

    if (type->ndim == 0)
        return error_set(task->err, GPUC_E_TYPE, "'%s' is %s, which has no rows", name->spelling,
                         type_text(type).text);
    longer.shape[0] = n_rows;
    return type_check(&longer, task->err);
}

static gpuc_status grow_to(struct task *task, uint64_t capacity)
{
    struct write *op = task->op;
    struct vector *draft = write_draft(op);

    draft->capacity = capacity;
    return task_acquire(task, capacity * type_row_bytes(&draft->type), draft->hold.quota,
                        &op->fresh, write_move);
}

static gpuc_status grow_barely(struct task *task)
{
    struct write *op = task->op;

    return grow_to(task, op->needed_rows);
}

/* Make room in the draft for `n_rows`. A `roomy` vector doubles, where there is memory for that. */
static gpuc_status grow(struct task *task, uint64_t n_rows, bool roomy, task_step *next)
{
    struct write *op = task->op;
    struct vector *draft = write_draft(op);
    gpuc_status st = rows_check(task, &op->change->name, &draft->type, n_rows);
    if (st != GPUC_OK)
        return st;
    if (n_rows <= draft->capacity)
        return task_then(task, next);

    op->needed_rows = n_rows;
    op->then = next;
    if (!roomy || 2 * draft->capacity <= n_rows)
        return grow_barely(task);
    task->rescue = grow_barely;
    return grow_to(task, 2 * draft->capacity);
}

static uint64_t draft_end_address(const struct write *op)
{
    return hold_address(&write_draft(op)->hold) + op->kept_bytes;
}

/* How many rows of `vector` a value is. False unless it is one such row, or an array of them. */
static bool count_rows(const gpuc_type *vector, const gpuc_type *value, uint64_t *n_rows)
{
    bool is_row = value->ndim + 1 == vector->ndim;

    *n_rows = is_row ? 1 : value->shape[0];
    return vector->ndim && (is_row || value->ndim == vector->ndim) &&
           type_same_items(vector, value) &&
           memcmp(vector->shape + 1, value->shape + !is_row,
                  (vector->ndim - 1) * sizeof(uint64_t)) == 0;
}

static gpuc_status append_copy(struct task *task)
{
    return transfer_in(task, draft_end_address(task->op), write_done);
}

static gpuc_status append_grow(struct task *task)
{
    return grow(task, type_rows(&write_draft(task->op)->type), true, append_copy);
}

gpuc_status append_begin(struct task *task)
{
    struct write *op = task->op;
    const struct change *change = op->change;
    uint64_t n_rows;

    if (!write_draft(op)) {
        gpuc_status st = rows_check(task, &change->name, &change->type, type_rows(&change->type));
        return st == GPUC_OK ? task_then(task, put_begin) : st;
    }

    gpuc_status st = write_derive(task, ACCESS_WRITE);
    if (st == GPUC_OK)
        st = txn_set_attributes(task->txn, op->slot, change->attributes);
    if (st != GPUC_OK)
        return st;

    gpuc_type *type = &write_draft(op)->type;
    if (!count_rows(type, &change->type, &n_rows))
        return error_set(
            task->err, GPUC_E_TYPE, "cannot append %s to '%s', which is %s%s",
            type_text(&change->type).text, change->name.spelling, type_text(type).text,
            type->record && !type_same_items(type, &change->type) ? " with other fields" : "");
    type->shape[0] += n_rows;
    txn_new_version(task->txn, op->slot);
    return transfer_prepare(task, &change->source, type_bytes(&change->type), append_grow);
}

gpuc_status reserve_begin(struct task *task)
{
    struct write *op = task->op;
    gpuc_status st = write_derive(task, ACCESS_WRITE);

    return st == GPUC_OK ? grow(task, op->change->capacity.value, false, write_done) : st;
}

static gpuc_status resize_zero(struct task *task)
{
    struct write *op = task->op;
    gpuc_type *type = &write_draft(op)->type;

    /* Rows that are given up may be written again, under a reader who still has them. */
    op->slot->overwritten = op->change->length.value < type->shape[0];
    type->shape[0] = op->change->length.value;
    txn_new_version(task->txn, op->slot);
    return task_move(task, JOB_ZERO, draft_end_address(op), 0,
                     max_u64(type_bytes(type), op->kept_bytes) - op->kept_bytes, write_done);
}

gpuc_status resize_begin(struct task *task)
{
    struct write *op = task->op;
    gpuc_status st = write_derive(task, ACCESS_WRITE);

    return st == GPUC_OK ? grow(task, op->change->length.value, true, resize_zero) : st;
}
