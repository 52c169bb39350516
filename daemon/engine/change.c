#include "engine/change.h"

#include "engine/residence.h"

gpuc_status draft_derive(struct write *write, const struct params *params, unsigned access)
{
    struct task *task = write->txn.task;
    gpuc_status st = access_check_elements(&task->caller->who, &params->name, draft_of(write),
                                           access, task->err);

    if (st == GPUC_OK)
        st = await_writable(task, draft_of(write)->hold.block);
    return st == GPUC_OK ? txn_derive(&write->txn, write->slot, draft_of(write)) : st;
}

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

bool count_rows(const gpuc_type *vector, const gpuc_type *value, uint64_t *n_rows)
{
    bool is_row = value->ndim + 1 == vector->ndim;

    *n_rows = is_row ? 1 : value->shape[0];
    return vector->ndim && (is_row || value->ndim == vector->ndim) &&
           type_same_items(vector, value) &&
           memcmp(vector->shape + 1, value->shape + !is_row,
                  (vector->ndim - 1) * sizeof(uint64_t)) == 0;
}
