#include "engine/prefix_gate.h"

#include "engine/await.h"

/* Waits. A name space's gate is the lock of its empty name, which no vector can have. */
static gpuc_status gate_lock(struct prefix_gate *gate, uid_t uid, bool exclusive)
{
    struct task *task = gate->task;

    if (!(gate->use = names_ref(&task_engine(task)->names, &(struct name){ uid, "" })))
        return error_no_memory(task->err);
    lock_claim(&gate->use->lock, &gate->claim, &task->claimant, exclusive);
    return await_claims(task);
}

gpuc_status prefix_gate_close(struct prefix_gate *gate)
{
    gpuc_status st = gate_lock(gate, gate->prefix->name.uid, true);

    gate->is_closed = st == GPUC_OK;
    if (gate->is_closed)
        LIST_INSERT_HEAD(&task_engine(gate->task)->closed_gates, gate, link);
    return st;
}

void prefix_gate_open(struct prefix_gate *gate)
{
    if (gate->is_closed)
        LIST_REMOVE(gate, link);
    claim_release(&gate->claim);
    names_unref(&task_engine(gate->task)->names, gate->use);
}

bool prefix_gate_bars(const struct task *task, const struct name *name)
{
    const struct prefix_gate *gate;

    LIST_FOREACH(gate, &task_engine(task)->closed_gates, link)
        if (gate->task != task && prefix_has(gate->prefix, name))
            return true;
    return false;
}

gpuc_status prefix_gate_pass(struct task *task, const struct name *name)
{
    struct prefix_gate passage = { task };
    gpuc_status st = gate_lock(&passage, name->uid, false);

    prefix_gate_open(&passage);
    return st;
}
