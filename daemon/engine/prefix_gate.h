/*
 * While the gate is closed on a prefix, writers wait there before they can make a new name with it.
 * So a transaction on the whole prefix can catch up with them. There is one gate, and a task waits
 * at it before it has any lock, so it adds no deadlock. Loop thread.
 */
#pragma once

#include "engine/engine.h"

/* Waits for any other task to open it first. Call prefix_gate_open even after a failure. */
gpuc_status prefix_gate_close(struct task *task, const struct prefix *prefix, struct claim *claim);
void prefix_gate_open(struct task *task, struct claim *claim);

/* Whether the task has to call prefix_gate_pass before it makes this name. */
bool prefix_gate_bars(const struct task *task, const struct name *name);
gpuc_status prefix_gate_pass(struct task *task); /* Waits. */
