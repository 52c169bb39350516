/*
 * While a gate is closed on a prefix, writers wait there before they can make a new name with it.
 * So a transaction on the whole prefix can catch up with them. A name space has one gate at a time,
 * and a task waits at it before it has any lock, so it adds no deadlock. Loop thread.
 */
#pragma once

#include "engine/engine.h"

/* Start with only the first two members set. */
struct prefix_gate {
    struct task *task;
    const struct prefix *prefix;

    struct name_use *use;
    struct claim claim;
    bool is_closed;
    LIST_ENTRY(prefix_gate) link;
};

/* Waits for the name space's last gate to open. Call prefix_gate_open even after a failure. */
gpuc_status prefix_gate_close(struct prefix_gate *gate);
void prefix_gate_open(struct prefix_gate *gate);

/* Whether the task has to call prefix_gate_pass before it makes this name. */
bool prefix_gate_bars(const struct task *task, const struct name *name);
gpuc_status prefix_gate_pass(struct task *task, const struct name *name); /* Waits. */
