/*
 * Bare CUDA and CUB, for the benchmark to call on its own arrays. Each function does its work
 * `n_rounds` times, waiting for it each time, and stores how long each took. It gives a
 * cudaError_t.
 */
#include <atomic>
#include <chrono>
#include <thread>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#define EXPORT extern "C" __attribute__((visibility("default")))

template <typename Work>
static int time_rounds(double *seconds, int n_rounds, cudaStream_t stream, Work work,
                       size_t pause_us = 0)
{
    for (int round = 0; round < n_rounds; round++) {
        std::this_thread::sleep_for(std::chrono::microseconds(pause_us));

        auto start = std::chrono::steady_clock::now();

        work();
        cudaStreamSynchronize(stream);
        seconds[round] =
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    return cudaGetLastError();
}

/* The temporary memory is not in the time. */
template <typename Algorithm>
static int time_cub(double *seconds, int n_rounds, Algorithm algorithm)
{
    void *temp = nullptr;
    size_t temp_bytes = 0;

    algorithm(temp, temp_bytes);
    if (cudaError_t error = cudaMalloc(&temp, temp_bytes))
        return error;

    int error = time_rounds(seconds, n_rounds, nullptr, [&] { algorithm(temp, temp_bytes); });
    cudaFree(temp);
    return error;
}

EXPORT int ceiling_copy(double *seconds, int n_rounds, void *to, const void *from, size_t size)
{
    return time_rounds(seconds, n_rounds, nullptr,
                       [&] { cudaMemcpy(to, from, size, cudaMemcpyDefault); });
}

EXPORT int ceiling_sum(double *seconds, int n_rounds, float *to, const float *from, size_t n)
{
    return time_cub(seconds, n_rounds, [&](void *temp, size_t &temp_bytes) {
        cub::DeviceReduce::Sum(temp, temp_bytes, from, to, int(n));
    });
}

EXPORT int ceiling_cumsum(double *seconds, int n_rounds, float *to, const float *from, size_t n)
{
    return time_cub(seconds, n_rounds, [&](void *temp, size_t &temp_bytes) {
        cub::DeviceScan::InclusiveSum(temp, temp_bytes, from, to, int(n));
    });
}

EXPORT int ceiling_sort(double *seconds, int n_rounds, float *to, const float *from, size_t n)
{
    return time_cub(seconds, n_rounds, [&](void *temp, size_t &temp_bytes) {
        cub::DeviceRadixSort::SortKeys(temp, temp_bytes, from, to, int(n));
    });
}

static __global__ void double_items(float *to, const float *from, size_t n)
{
    if (threadIdx.x < n)
        to[threadIdx.x] = 2 * from[threadIdx.x];
}

/*
 * A bare small request, after a sleep of `pause_us`: one kernel on pinned memory, on a stream of
 * the highest priority. If `load_bytes` is not 0, another thread uploads that much over and over
 * meanwhile.
 */
EXPORT int ceiling_small(double *seconds, int n_rounds, float *to, const float *from, size_t n,
                         void *load_to, const void *load_from, size_t load_bytes, size_t pause_us)
{
    cudaStream_t small, bulk;
    int lowest, highest;
    std::atomic<bool> done(!load_bytes);

    cudaDeviceGetStreamPriorityRange(&lowest, &highest);
    cudaStreamCreateWithPriority(&small, cudaStreamNonBlocking, highest);
    cudaStreamCreateWithPriority(&bulk, cudaStreamNonBlocking, lowest);
    std::thread load([&] {
        while (!done) {
            cudaMemcpyAsync(load_to, load_from, load_bytes, cudaMemcpyDefault, bulk);
            cudaStreamSynchronize(bulk);
        }
    });

    int error = time_rounds(
        seconds, n_rounds, small, [&] { double_items<<<1, 1024, 0, small>>>(to, from, n); },
        pause_us);
    done = true;
    load.join();
    cudaStreamDestroy(small);
    cudaStreamDestroy(bulk);
    return error;
}
