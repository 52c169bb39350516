#include "engine/prefix_gate.h"

#include "engine/await.h"

gpuc_status prefix_gate_close(struct task *task, const struct prefix *prefix, struct claim *claim)
{
    struct prefix_gate *gate = &task_engine(task)->gate;

    lock_claim(&gate->lock, claim, &task->claimant, true);

    gpuc_status st = await_claims(task);
    if (st == GPUC_OK) {
        gate->closer = task;
        gate->prefix = prefix;
    }
    return st;
}

void prefix_gate_open(struct task *task, struct claim *claim)
{
    struct prefix_gate *gate = &task_engine(task)->gate;

    if (gate->closer == task)
        gate->closer = NULL;
    claim_release(claim);
}

bool prefix_gate_bars(const struct task *task, const struct name *name)
{
    const struct prefix_gate *gate = &task_engine(task)->gate;

    return gate->closer && gate->closer != task && prefix_has(gate->prefix, name);
}

gpuc_status prefix_gate_pass(struct task *task)
{
    struct claim claim;

    lock_claim(&task_engine(task)->gate.lock, &claim, &task->claimant, false);

    gpuc_status st = await_claims(task);
    claim_release(&claim);
    return st;
}
