/*
 * An eval runs a program: one snapshot, its stages, and one commit. Its life is
 *
 *     eval_run, eval_deliver for each result, eval_commit, eval_deinit
 *
 * and a failure anywhere skips to eval_deinit. The caller packs its reply before the commit, so
 * that a failure to do so changes nothing. Loop thread.
 */
#pragma once

#include "engine/eval/workspace.h"
#include "engine/transfer.h"

struct eval {
    struct task *task;
    const struct params *params;
    struct scope scope;
    struct workspace space;

    struct plan *plan;
    const struct plan_stage *stage; /* The one that is running; after eval_run, the last. */
    struct kernels *kernels;        /* That stage's. */
    uint64_t cost;                  /* Of the stages that have run. */
};

/*
 * Waits. Runs every stage, and drafts the assignments. `batch` is NULL, or the open transaction of
 * an atomic batch, which then does the committing. Call eval_deinit even after a failure.
 */
gpuc_status eval_run(struct eval *eval, struct task *task, struct txn *batch,
                     const struct params *params);

/* Waits. Hands over one of `eval->stage->results`. */
gpuc_status eval_deliver(struct eval *eval, const struct plan_value *result,
                         struct delivery *delivery);

gpuc_status eval_commit(struct eval *eval);
void eval_deinit(struct eval *eval);
