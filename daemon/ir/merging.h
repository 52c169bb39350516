/*
 * Which steps can be merged. Several requests that multiply one matrix, each by its own vector, can
 * share a pass over it. Their other steps are then started together too, or starting them would
 * take longer than the pass. Any thread.
 */
#pragma once

#include "ir/step.h"

enum { IR_MAX_MERGED = 32 };

/* Marks a stage's steps as `mergeable`, if one of them is a product. */
void ir_steps_mark_mergeable(struct ir_step *steps, size_t n_steps);

/* Whether the two differ only in where their data lies, and in their constants. */
bool ir_steps_alike(const struct ir_step *a, const struct ir_step *b);
