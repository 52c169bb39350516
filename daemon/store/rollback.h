/*
 * The part of recovery that takes back a write in place which was under way, from the old bytes
 * that its dirty mark names. It blocks, so it runs before the loop does. A crash meanwhile does no
 * harm: the mark stays until all the bytes are back.
 */
#pragma once

#include "store/persist/catalog.h"
#include "store/store.h"

/* The entry's vector is in the store, and all its places have their blocks. */
gpuc_status store_roll_back(struct store *store, const struct catalog_entry *entry,
                            struct error *err);
