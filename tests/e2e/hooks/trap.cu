// Puts the daemon's CUDA context into a sticky error, as a faulting kernel would.
#include <cuda_runtime.h>

__global__ static void trap()
{
    __trap();
}

extern "C" void trap_device(void)
{
    trap<<<1, 1>>>();
    cudaDeviceSynchronize();
}
