/*
 * Removes many vectors, a few hundred in each commit, so that other requests run in between. A
 * vector may change while the sweep waits for its name, so it is judged under the lock. Loop
 * thread.
 */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"

enum { SWEEP_VECTORS = 256 };

struct sweep {
    struct task *task;
    bool (*should_go)(const struct sweep *sweep, const struct vector *vector);
    uint64_t n_removed;

    size_t n_candidates;
    struct vector *candidates[SWEEP_VECTORS];
};

/* There must be room. */
void sweep_add(struct sweep *sweep, struct vector *vector);

/* Waits. Removes what the candidates' names have, if it should go, and forgets the candidates. */
gpuc_status sweep_commit(struct sweep *sweep);

/* Whether a request in progress is reading or writing the vector. */
bool vector_is_busy(struct engine *engine, const struct vector *vector);

/* Waits. The method `purge`: removes the names with a prefix, or those that have gone unused. */
gpuc_status purge(struct task *task, const struct params *params, uint64_t *n_removed);
