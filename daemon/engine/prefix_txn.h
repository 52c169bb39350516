/* A transaction on all the names that have a prefix. Loop thread. */
#pragma once

#include "engine/txn.h"

struct prefix_txn {
    struct txn txn;
    const struct prefix *prefix;
    size_t max_names;
    /* Called for each vector before any is locked. It adds the slots, with txn_add_copy. */
    gpuc_status (*add)(struct prefix_txn *whole, const struct vector *vector);
};

/*
 * Waits. Opens the transaction, with a slot for each vector that `ls` would list. One that has gone
 * meanwhile leaves an empty slot. Finding none is an error. Call txn_deinit even after a failure.
 */
gpuc_status prefix_txn_open(struct prefix_txn *whole, struct task *task);

/* The slot's snapshot, if it has one, and its name has the prefix. Otherwise NULL. */
struct vector *prefix_txn_member(const struct prefix_txn *whole, const struct slot *slot);
