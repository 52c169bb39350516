/*
 * Runs a program as the engine would, over a fixed set of small operands in host memory, and aborts
 * if a stage breaks a promise of ir/stage.h or expr/plan/plan.h.
 *
 *   x y z f32[40]  m f16[5, 8]    q f32[8]     v f64[6, 3]    t i16[2, 3, 4]    e f32[0, 3]
 *   i i32[7]       u u64[7]       c u8[40]     b bool[40]     h bf16[40]        s i64[]
 *   p 6 packed records of tag u8, pos f32[3] and fit f64      r f32[40], across the link
 *   a another name for x          n k the weak 3 and 0.5          w f32[40], mapped by a client
 */
#pragma once

#include "expr/plan/plan.h"

struct rig {
    bool is_query;
    unsigned char filling; /* What new memory holds. */
    void (*on_stage)(const struct plan_stage *stage, void *context);
    void *context;

    uint64_t digest; /* Of all that the program returned, assigned and wrote. */
    struct error err;
};

/* Work that is too large to run quickly is planned, and then fails with GPUC_E_QUOTA. */
gpuc_status rig_run(struct rig *rig, const char *text, size_t size);

/* plan_rules.c */
void stage_check_rules(const struct plan_stage *stage);
