#include "backend/cpu/yield.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/interp.h"
#include "backend/cpu/step.h"

enum { WHILE_NS = 50000000 };

struct job_rest {
    struct job own;        /* What the steps see, since a submitted job lasts only for one while. */
    struct job *submitted; /* That of the present while. */
    uint64_t until_ns;
    struct fiber *fiber;
    bool completed;
};

static void on_progress(struct job *own)
{
    struct job_rest *rest = CONTAINER_OF(own, struct job_rest, own);

    if (clock_now_ns() >= rest->until_ns) {
        jmp_buf abandon_point; /* The lane's other jobs set the thread's meanwhile. */

        memcpy(abandon_point, interp_abandon_point, sizeof abandon_point);
        fiber_suspend(rest->fiber);
        memcpy(interp_abandon_point, abandon_point, sizeof abandon_point);
    }
    rest->submitted->progress++;
    own->abandoned = rest->submitted->abandoned;
}

static void rest_main(void *argument)
{
    struct job_rest *rest = argument;

    rest->completed = interp_run(&rest->own);
}

/* NULL if memory runs out. */
static struct job_rest *rest_new(const struct job *job, struct fiber_pool *fibers)
{
    struct job_rest *rest = malloc(sizeof *rest);
    struct fiber *fiber = rest ? fiber_new(fibers, rest_main, rest) : NULL;

    if (!fiber) {
        free(rest);
        return NULL;
    }
    *rest = (struct job_rest){
        { JOB_RUN, .stage = job->stage, .first_step = job->first_step, .end_step = job->end_step,
          .buffers = job->buffers, .scratch = job->scratch },
        .fiber = fiber,
    };
    return rest;
}

bool interp_run_a_while(struct job *job, struct fiber_pool *fibers)
{
    struct job_rest *rest = *job->rest ? *job->rest : rest_new(job, fibers);

    if (!rest)
        return interp_run(job); /* Others wait longer, but nothing fails. */
    rest->submitted = job;
    rest->until_ns = clock_now_ns() + WHILE_NS;

    interp_on_progress = on_progress;
    *job->rest = fiber_resume(rest->fiber) ? NULL : rest;
    interp_on_progress = NULL;
    if (*job->rest)
        return true;

    bool completed = rest->completed;
    fiber_free(fibers, rest->fiber);
    free(rest);
    return completed;
}
