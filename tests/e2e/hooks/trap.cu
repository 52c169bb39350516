// Puts the daemon's CUDA context into a sticky error, as a faulting kernel would.
#include <cuda_runtime.h>

__global__ static void trap(bool for_real)
{
    if (for_real)
        __trap();
}

extern "C" void trap_device(bool for_real)
{
    trap<<<1, 1>>>(for_real);
    cudaDeviceSynchronize();
}
