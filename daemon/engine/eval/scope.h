/*
 * An eval's scope: what each of the program's identifiers stands for, a bound value or a vector,
 * and whether the caller may use it so. Loop thread.
 */
#pragma once

#include "engine/txn.h"

/* What one of the program's symbols stands for. */
struct referent {
    const struct binding *binding; /* NULL if the request has none for it. */
    struct name name;              /* Its text is NULL unless the symbol is a vector. */
    struct slot *slot;             /* That vector's. */
    struct vector *vector;         /* What the slot held when the program began, or NULL. */
    struct block *held;            /* Where a value is that is bound by its handle. */
    uint64_t offset;               /* Where the workspace has put a bound array. */
};

struct scope {
    struct txn *txn; /* Its own, or that of the atomic batch which it is in. */
    struct txn own_txn;
    struct program *program;

    /* Three arrays with an item for each symbol. The operands are what the planner sees. */
    size_t n_symbols;
    const struct symbol *symbols;
    struct referent *referents;
    struct operand *operands;
};

/*
 * Waits. Parses the request's program, opens a transaction on its vectors, and checks permissions
 * and versions. If `batch` is not NULL, the program runs within that open transaction instead, and
 * sees its drafts. `scope` starts zeroed. Call scope_deinit even after a failure.
 */
gpuc_status scope_open(struct scope *scope, struct task *task, struct txn *batch,
                       const struct params *params);
void scope_deinit(struct scope *scope);

/*
 * Add the names that a program uses to the transaction of an atomic batch, before that is opened.
 */
gpuc_status scope_add_names(struct txn *batch, const struct params *params);
