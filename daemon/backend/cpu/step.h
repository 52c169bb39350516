/* What the interpreter asks of each kind of step, and the helpers that they all use. Any thread. */
#pragma once

#include <setjmp.h>

#include "backend/backend.h"

struct interp_kind {
    /* It works in `memory`. It cannot fail, and it bumps the job's progress as it goes. */
    void (*run)(struct job *job, const struct ir_step *step, void *memory);
    /* How much of that memory it needs, saturating; NULL for none. */
    uint64_t (*memory_bytes)(const struct ir_step *step);
    bool runs_merged_jobs; /* One call does the step for all of them. */
};

#define INTERP_DECLARE(id, name, ...) extern const struct interp_kind interp_##name;
IR_STEPS(INTERP_DECLARE)

/* On this backend, a device address is a host pointer. */
static inline void *pointer_at(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

static inline void *job_buffer(const struct job *job, uint16_t buffer)
{
    return pointer_at(job->buffers[buffer]);
}

/* Where the job that this thread is running ends up if it is abandoned. */
extern _Thread_local jmp_buf interp_abandon_point;

/* NULL, or a function that job_note_progress calls first. See yield.h. */
extern _Thread_local void (*interp_on_progress)(struct job *job);

/*
 * Shows the loop that the job has not stalled. It does not return if the job has been abandoned, so
 * a step must own nothing but its stack and its `memory`.
 */
static inline void job_note_progress(struct job *job)
{
    if (interp_on_progress)
        interp_on_progress(job);
    atomic_fetch_add_explicit(&job->progress, 1, memory_order_relaxed);
    while (job && atomic_load_explicit(&job->abandoned, memory_order_relaxed))
        job = job->merged;
    if (!job)
        longjmp(interp_abandon_point, 1);
}
