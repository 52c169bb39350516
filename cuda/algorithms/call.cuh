/* CUB's two-step calling convention, against temporary memory that is already there. */
#pragma once

#include <cuda_runtime.h>

#include "algorithms/algorithms.h"

/* The runtime numbers its errors as the driver does. Reading one also clears it, unless sticky. */
inline CUresult cub_result(cudaError_t error)
{
    if (error != cudaSuccess)
        cudaGetLastError();
    return CUresult(error);
}

/* `algorithm(temp, temp_bytes)` calls CUB, which does not always check the size itself. */
template <typename Algorithm> CUresult cub_run(const cub_call *call, Algorithm algorithm)
{
    size_t needed_bytes = 0;
    cudaError_t error = algorithm(nullptr, needed_bytes);

    if (error != cudaSuccess)
        return cub_result(error);
    if (needed_bytes > call->temp_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    return cub_result(algorithm(reinterpret_cast<void *>(call->temp), needed_bytes));
}
