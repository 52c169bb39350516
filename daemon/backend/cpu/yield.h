/*
 * Lets a long job stop in the middle of a step, so that the scheduler can give its lane to another,
 * and go on when it is submitted again. The job runs on a fiber meanwhile. The lane's thread.
 */
#pragma once

#include "backend/backend.h"
#include "backend/fiber.h"

/* As interp_run, but for a limited time. If work is left, `*job->rest` says where to go on. */
bool interp_run_a_while(struct job *job, struct fiber_pool *fibers);
