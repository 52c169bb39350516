/*
 * A window is a vector whose appends say `keep`, and so drop rows from its front. Its rows are
 * always one array, which starts further into its block with each append. Loop thread.
 *
 * A large window's block is a ring, an eighth larger than the rows that are kept. An append never
 * overwrites a row of the last commit, so a crash loses nothing. If a reader still has rows that it
 * would overwrite, the window moves to a new block and leaves it the old one; only with no room for
 * that is the reader overtaken. A small window is not worth a ring's allocation, and moves whenever
 * it reaches its block's end.
 */
#pragma once

#include "engine/change.h"

/*
 * Waits. Drops as many of the draft's rows as it must to end up with at most `keep`, and makes room
 * for `n_new` more. That is no more than `keep`.
 */
gpuc_status draft_slide(struct write *write, uint64_t n_new, uint64_t keep);
