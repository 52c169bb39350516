/*
 * A stage is what a backend runs in one go: steps, in order, over numbered buffers. A program is
 * one stage, unless a shape depends on data or a write in place must wait for what precedes it.
 * Plain data, which any thread may read.
 */
#pragma once

#include "ir/step.h"

/*
 * Every buffer starts at a multiple of this, and its first contents are arbitrary. A vector may
 * start a whole number of its rows further on, as a slice of it would.
 */
enum { IR_BUFFER_ALIGN = 256 };

/* Buffer 0 of every stage is its report. The host zeroes it before the run, and reads it after. */
enum { IR_REPORT_BUFFER = 0 };

enum ir_fault { IR_FAULT_NONE, IR_FAULT_INDEX, IR_FAULT_POWER };

struct ir_report {
    /* The node's `site` << 8 | its enum ir_fault. If there are several faults, any one remains. */
    uint64_t fault;
    /* Steps store here what the planner must know to go on, such as a mask's count. */
    uint64_t values[7];
};

/* Steps after a fault still run, and stay within their buffers whatever those hold. */
struct ir_stage {
    size_t n_steps;
    const struct ir_step *steps;
    uint64_t cost; /* In units of about one simple operation on one element. */
};
