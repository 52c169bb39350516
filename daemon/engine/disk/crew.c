#include "engine/disk/crew.h"

#include <stdlib.h>

#include "engine/attempt.h"
#include "engine/disk/tier.h"

struct crew {
    struct task *leader;
    crew_step_fn *step;
    void *context;
    size_t n_helpers;
    struct error failure;
};

struct crew_helper {
    struct task task;
    struct crew *crew;
    struct error err;
};

/* Waits. */
static void crew_work(struct crew *crew, struct task *task)
{
    for (bool is_done = false; !is_done && crew->failure.code == GPUC_OK;) {
        gpuc_status st = crew->step(task, crew->context, &is_done);

        if (st == GPUC_OK && !is_done && task_should_end(task))
            st = task_refuse_cancelled(task);
        if (st != GPUC_OK && crew->failure.code == GPUC_OK)
            crew->failure = *task->err;
    }
}

static void crew_helper_run(struct task *task)
{
    gpuc_status st = GPUC_OK;
    struct attempt attempt;

    attempt_begin(&attempt, task);
    crew_work(CONTAINER_OF(task, struct crew_helper, task)->crew, task);
    attempt_again(&attempt, &st); /* It takes no device memory, so it has only one try. */
}

static void on_helper_done(struct task *task)
{
    struct crew_helper *helper = CONTAINER_OF(task, struct crew_helper, task);

    if (--helper->crew->n_helpers == 0)
        task_wake(helper->crew->leader);
    free(helper);
}

static bool crew_add_helper(struct crew *crew)
{
    struct crew_helper *helper = malloc(sizeof *helper);
    if (!helper)
        return false;

    *helper = (struct crew_helper){
        { crew_helper_run, on_helper_done, crew->leader->caller, &helper->err }, crew
    };
    if (task_start(&helper->task, crew->leader->runner))
        return true;
    free(helper);
    return false;
}

gpuc_status crew_run(struct task *leader, uint64_t n_tasks, crew_step_fn *step, void *context)
{
    struct crew crew = { leader, step, context };

    /* With too little memory for helpers, the work is only slower. */
    while (crew.n_helpers + 1 < min_u64(n_tasks, DISK_DEPTH) && crew_add_helper(&crew))
        crew.n_helpers++;
    crew_work(&crew, leader);
    while (crew.n_helpers)
        task_sleep(leader, TASK_AWAITING_DISK);

    if (crew.failure.code != GPUC_OK)
        *leader->err = crew.failure;
    return crew.failure.code;
}
