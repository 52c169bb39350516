/*
 * Removes the vectors whose ttl has run out, and the temporary ones whose client has gone. It acts
 * as a client of its own, with tasks that exist only while there is such work. Loop thread.
 *
 * The first task never waits for a name. A vector that is in use has not expired, and a temporary
 * one that is in use is left to the second task. So a long write holds up only such removals.
 */
#pragma once

#include "engine/engine.h"

struct reaper {
    struct caller caller;
    struct user user;
    struct reaper_task {
        struct task task;
        struct error err;
        bool is_running;
    } prompt, patient;
    struct dependants contested; /* The second task's. */
    uv_timer_t timer;            /* It starts the first task. */
    bool is_stopped;
};

void reaper_init(struct reaper *reaper, struct engine *engine);

/* Call it before a stop closes the connections, since those clients have not gone. */
void reaper_stop(struct reaper *reaper);
void reaper_deinit(struct reaper *reaper); /* Once the loop has ended. */
