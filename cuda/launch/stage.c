#include "launch/stage.h"

#include <stdlib.h>

struct kernels {
    const struct blas *blas;
    size_t n_steps;
    struct module *modules[]; /* By step; NULL for one that has no generated kernel. */
};

const struct launcher *launcher_of(const struct ir_step *step)
{
#define LAUNCHER(id, name, ...) [IR_STEP_##id] = &launcher_##name,
    static const struct launcher *const launchers[] = { IR_STEPS(LAUNCHER) };

    return launchers[step->kind];
}

static struct scratch_need scratch_need_of(const struct ir_step *step)
{
    const struct launcher *launcher = launcher_of(step);

    return launcher->scratch_need ? launcher->scratch_need(step) : (struct scratch_need){ 0 };
}

/* False if something is missing, or with `err` if it cannot be loaded. */
static bool step_get(struct stage_cache *cache, const struct ir_step *step, struct module **module,
                     struct error *err)
{
    const struct kernel_set *set = &launcher_of(step)->kernels;
    struct scratch_need need = scratch_need_of(step);
    struct form form;

    for (size_t i = 0; i < ARRAY_LEN(need.algorithms) && need.algorithms[i]; i++) {
        if (cub_sizes_are_known(&cache->cub_sizes, need.algorithms[i]))
            continue;
        if (!err || driver_check(cache->modules.loader.cu,
                                 cub_sizes_ask(&cache->cub_sizes, need.algorithms[i]),
                                 "ask CUB how much memory it needs", err))
            return false;
    }
    if (need.uses_blas && !cache->blas.is_settled) {
        if (!err)
            return false;
        blas_load(&cache->blas, step);
    }
    if (!set->files[0])
        return true;
    form_of_step(step, &form);
    *module = err ? module_cache_load(&cache->modules, &form, set, err)
                  : module_cache_find(&cache->modules, &form);
    return *module;
}

struct kernels *stage_cache_get(struct stage_cache *cache, const struct ir_stage *stage,
                                struct error *err)
{
    struct kernels *kernels = calloc(1, sizeof(*kernels) + stage->n_steps * sizeof(void *));

    if (!kernels) {
        if (err)
            error_no_memory(err);
        return NULL;
    }
    kernels->blas = &cache->blas;
    kernels->n_steps = stage->n_steps;
    for (size_t i = 0; i < stage->n_steps; i++) {
        if (!step_get(cache, &stage->steps[i], &kernels->modules[i], err)) {
            stage_cache_release(cache, kernels);
            return NULL;
        }
    }
    return kernels;
}

void stage_cache_release(struct stage_cache *cache, struct kernels *kernels)
{
    for (size_t i = 0; i < kernels->n_steps; i++)
        if (kernels->modules[i])
            module_cache_release(&cache->modules, kernels->modules[i]);
    free(kernels);
}

uint64_t stage_cache_scratch_bytes(const struct stage_cache *cache, const struct ir_stage *stage)
{
    uint64_t most_bytes = 0;

    for (size_t i = 0; i < stage->n_steps; i++) {
        struct scratch_need need = scratch_need_of(&stage->steps[i]);
        uint64_t n_items = stage->steps[i].inputs[0].n_items;
        uint64_t temp_bytes = 0;

        for (size_t j = 0; j < ARRAY_LEN(need.algorithms) && need.algorithms[j]; j++)
            temp_bytes = max_u64(
                temp_bytes, cub_sizes_temp_bytes(&cache->cub_sizes, need.algorithms[j], n_items));
        most_bytes = max_u64(most_bytes, need.own_bytes + temp_bytes);
    }
    return most_bytes;
}

CUresult launch_stage(struct launch launch)
{
    const struct job *first = launch.job;
    uint64_t end_flag = first->merged ? 0 : launch.end_flag;
    struct merging merging; /* It is large, so it is not cleared. */
    CUresult result = CUDA_SUCCESS;

    launch.blas = first->kernels->blas;
    launch.merging = &merging;
    merging.n_jobs = 1;
    for (const struct job *job = first->merged; job; job = job->merged)
        merging.n_jobs++;

    for (size_t i = first->first_step; i < first->end_step && !result; i++) {
        launch.module = first->kernels->modules[i];
        launch.end_flag = i + 1 == first->end_step ? end_flag : 0;
        merging.job_number = 0;
        for (launch.job = first; launch.job && !result; launch.job = launch.job->merged) {
            const struct ir_step *step = &launch.job->stage->steps[i];

            merging.n_calls = 0;
            result = launcher_of(step)->launch(&launch, step);
            merging.job_number++;
        }
    }
    return result;
}
