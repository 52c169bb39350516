/*
 * One launch may serve several merged jobs. Such a kernel's parameter has room for the plans of
 * N_PLANS jobs, which the generated source defines, and each layer of its grid works for one job.
 */
#pragma once

#include "kernels/scalar.cuh"

template <typename Plan> struct merged {
    Plan plans[N_PLANS];

    INLINE const Plan &own() const { return plans[N_PLANS > 1 ? blockIdx.z : 0]; }
};
