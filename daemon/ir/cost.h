/* How much work a stage is, known before it runs. Any thread. */
#pragma once

#include "ir/stage.h"

uint64_t ir_tree_points(const struct ir_tree *tree);

/* The `cost` of a stage with these steps. It saturates. */
uint64_t ir_steps_cost(const struct ir_step *steps, size_t n_steps);
