/*
 * Whole stages: what must be at hand before one can run, and running it. Each step needs the module
 * of its form, the sizes of CUB's algorithms that it uses, and perhaps cuBLASLt. All are slow to
 * get the first time, and are then kept here. Any thread, except where noted.
 */
#pragma once

#include "compile/module_cache.h"
#include "launch/cub_sizes.h"
#include "launch/launch.h"

struct stage_cache {
    struct module_cache modules;
    struct cub_sizes cub_sizes;
    struct blas blas;
};

/*
 * Without `err` it is quick, and gives NULL unless all that the stage needs is at hand. With `err`
 * it loads what is missing, which a worker must do in the context, and NULL is a failure.
 */
struct kernels *stage_cache_get(struct stage_cache *cache, const struct ir_stage *stage,
                                struct error *err);

/* Both are quick. The second is for a stage whose kernels have been got. */
void stage_cache_release(struct stage_cache *cache, struct kernels *kernels);
uint64_t stage_cache_scratch_bytes(const struct stage_cache *cache, const struct ir_stage *stage);

/* Queues the steps of the launch's job, up to the first that fails. Device thread. */
CUresult launch_stage(struct launch launch);

const struct launcher *launcher_of(const struct ir_step *step);
