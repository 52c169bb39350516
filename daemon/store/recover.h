/*
 * Recovery: how a new daemon takes over what the last one left with the supervisor. It blocks, so
 * it runs before the loop does.
 *
 * It replays the catalog, imports each allocation that a vector lies in, and has the supervisor
 * forget the other descriptors. No byte of a vector is copied, but those that a write in place
 * had begun to overwrite.
 */
#pragma once

#include "store/store.h"

/*
 * Fill a new store from the stored catalog, or start a catalog if there is none. Any failure leaves
 * what was stored untouched. Where trying again cannot help, as with a damaged catalog, this sets
 * `store->unavailable` and succeeds, so that the daemon stays up to say why. Last come the
 * vectors of `state_dir`, which may be NULL.
 */
gpuc_status store_recover(struct store *store, const char *state_dir, struct error *err);
