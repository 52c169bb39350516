#include "backend/cpu/interp.h"

#include "backend/cpu/step.h"

/* A stage that needs no more than this works on the stack, so a small request takes no scratch. */
enum { STACK_BYTES = 32 << 10 };

#define KIND(id, name, ...) [IR_STEP_##id] = &interp_##name,
static const struct interp_kind *const kinds[] = { IR_STEPS(KIND) };

uint64_t interp_scratch_bytes(const struct ir_stage *stage)
{
    uint64_t most = 0;

    for (size_t i = 0; i < stage->n_steps; i++) {
        const struct interp_kind *kind = kinds[stage->steps[i].kind];

        if (kind->memory_bytes)
            most = max_u64(most, kind->memory_bytes(&stage->steps[i]));
    }
    return most > STACK_BYTES ? most : 0;
}

/* A merged job borrows the first one, so that progress and cancelling stay in one place. */
static void run_step(struct job *job, size_t place, void *memory)
{
    const struct interp_kind *kind = kinds[job->stage->steps[place].kind];
    const uint64_t *own_buffers = job->buffers;

    for (struct job *each = job; each; each = kind->runs_merged_jobs ? NULL : each->merged) {
        job->buffers = each->buffers;
        kind->run(job, &each->stage->steps[place], memory);
    }
    job->buffers = own_buffers;
}

static void run_steps(struct job *job)
{
    uint64_t stack[STACK_BYTES / sizeof(uint64_t)];
    void *memory = interp_scratch_bytes(job->stage) ? pointer_at(job->scratch) : stack;

    for (size_t i = job->first_step; i < job->end_step; i++)
        run_step(job, i, memory);
}

bool interp_run(struct job *job)
{
    if (setjmp(interp_abandon_point))
        return false;
    run_steps(job);
    return true;
}
