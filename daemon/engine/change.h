/*
 * What the kinds of change share. Each kind is a function that alters the draft of `write->slot`,
 * and fills whatever new memory that needs, for which it may wait. write.h runs them. Loop thread.
 */
#pragma once

#include "engine/transfer.h"
#include "engine/txn.h"

struct write {
    struct txn txn;

    /* What the latest change came to. */
    struct slot *slot;     /* Its draft is the vector, or NULL after a removal. */
    struct lease *mapping; /* After a `map`. */

    /* Bytes that write_apply copies over those of `slot`. */
    struct source overwrite;
    uint64_t overwrite_address;
};

static inline struct vector *draft_of(const struct write *write)
{
    return write->slot->update.after;
}

/*
 * Waits. Starts altering the elements of an existing vector, which must grant `access` and be
 * neither torn nor lost. It brings the vector to the device.
 */
gpuc_status draft_derive(struct write *write, const struct params *params, unsigned access);

/* Refuse a vector of no dimensions, or one that would overflow with this many rows. */
gpuc_status rows_check(struct task *task, const struct name *name, const gpuc_type *type,
                       uint64_t n_rows);

/* How many rows of `vector` a value is. False unless it is one such row, or an array of them. */
bool count_rows(const gpuc_type *vector, const gpuc_type *value, uint64_t *n_rows);
