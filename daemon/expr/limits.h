/* Bounds on the time, memory and stack that one program takes. docs/transforms.md lists them. */
#pragma once

enum {
    EXPR_MAX_INSTRUCTIONS = 8192,
    EXPR_MAX_NESTING = 100,
    EXPR_MAX_ITEMS = 8192, /* In a tuple or a list, with those of the sequences within it. */
    EXPR_MAX_NAMES = 512,
    EXPR_MAX_RESULTS = 256,
    EXPR_MAX_STEPS = 512,
    EXPR_MAX_STAGES = 64,
    EXPR_MAX_PLAN_BYTES = 32 << 20,
};
