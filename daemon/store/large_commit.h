/*
 * A commit of too many names for one turn of the loop. It is staged in the index, where lookups go
 * on finding the old vectors, and written to the catalog in parts, which count for nothing without
 * the last. Once that is written, one flag shows all the new vectors at once, and the index is
 * tidied afterwards. Other commits go on meanwhile: the caller has locked these names. Loop thread.
 */
#pragma once

#include "store/store.h"

/* Lets other work run, and then returns. */
typedef void store_pause_fn(void *context);

/* As store_commit, but unless the list is short it calls `pause` between small steps. */
gpuc_status store_commit_paced(struct store *store, struct update *updates, store_pause_fn *pause,
                               void *context, struct error *err);
