/*
 * Maps all the vectors of a prefix at once. They are copied into a pack: one allocation that holds
 * them and nothing else, with zeros in between. Its life is
 *
 *     packing_open, txn_commit, txn_deinit
 *
 * Whoever maps a pack can see all of it, and what a member leaves behind must stay for its earlier
 * mappers. So a pack is handed out again only for exactly the vectors that it was made for, and
 * for any other set a new one is made.
 *
 * Some vectors stay apart, and the client maps them one by one: those that are mapped alone
 * already, and, if there is no room to copy everything, those that are too large for a slab.
 * Loop thread.
 */
#pragma once

#include "engine/lease.h"
#include "engine/prefix_txn.h"

struct packing {
    struct prefix_txn whole;
    bool leaves_large_apart;
    struct allocation *pack; /* These two are NULL if all the vectors stay apart. */
    struct lease *mapping;
};

/* Waits. Drafts the vectors in their pack. Call txn_deinit even after a failure. */
gpuc_status packing_open(struct packing *packing, struct task *task, const struct params *params);

/* The block of a slot's draft, if that is in the pack. Otherwise NULL. */
struct block *packing_block(const struct packing *packing, const struct slot *slot);

/* Refuse a caller who may not map anything. */
gpuc_status mapper_check(struct task *task);

/* Refuse to copy a vector out of a pack that is mapped for writing, since writes would be lost. */
gpuc_status pack_check_leaving(struct task *task, const struct vector *vector);
