/*
 * A kernel of one block knows when all its work is done, and can tell the host sooner than the
 * stream's event does: see stream.h.
 */
#pragma once

#include "kernels/scalar.cuh"

/* Every thread calls it, last of all. Whoever sees the flag set sees all that the block wrote. */
INLINE void announce_end(const tree_plan &plan)
{
    if (!plan.end_flag)
        return;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence_system();
        *(volatile u32 *)plan.end_flag = 1;
    }
}
