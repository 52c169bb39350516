/* The swarm example's own CUDA code. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { N_PARTICLES = 4096, N_DIMS = 8 };

struct particle {
    float pos[N_DIMS];
    float vel[N_DIMS];
    float best[N_DIMS]; /* Where it has been fittest, which is lowest. */
    double best_fit;
};

/*
 * Start to make generation `number` from the one before, which it leaves as it is. The first comes
 * from nothing. `device` -1 is the host. NULL, or what went wrong.
 */
const char *swarm_step(int device, uint32_t number, const struct particle *before, int64_t leader,
                       struct particle *after);

#ifdef __cplusplus
}
#endif
