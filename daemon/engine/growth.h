/*
 * Length and capacity: the changes that add rows or room for them. No reader looks past the
 * committed length, so new rows are written where they will stay, with no lock on the block. Loop
 * thread.
 */
#pragma once

#include "engine/change.h"

enum growth { GROW_EXACTLY, GROW_AHEAD };

/* Waits. Makes room in the draft for `n_rows`. GROW_AHEAD adds spare room, memory permitting. */
gpuc_status draft_grow(struct write *write, const struct params *params, uint64_t n_rows,
                       enum growth growth);

/* Waits. Gives the draft an allocation that holds no one else's bytes, for a client to map. */
gpuc_status draft_isolate(struct write *write);

gpuc_status change_append(struct write *write, const struct params *params);
gpuc_status change_reserve(struct write *write, const struct params *params);
