/* Takes over what an earlier daemon left with the supervisor. Runs before the loop does. */
#pragma once

#include "store/store.h"

/*
 * Fill an empty store from the stored catalog, or start a new one. On any failure what was stored
 * is untouched; GPUC_E_UNAVAILABLE says that trying again will not help.
 */
gpuc_status store_recover(struct store *store, struct error *err);
