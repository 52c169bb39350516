#include "step.h"

/* Ackley's function: a field of local minima around the true one, 0 at (1, 2, ..., N_DIMS). */
__host__ __device__ static double fitness(const float *pos)
{
    double squares = 0, cosines = 0;

    for (int d = 0; d < N_DIMS; d++) {
        double x = pos[d] - (d + 1.0);
        squares += x * x;
        cosines += cos(2 * M_PI * x);
    }
    return 20 - 20 * exp(-0.2 * sqrt(squares / N_DIMS)) + M_E - exp(cosines / N_DIMS);
}

/* In [0, 1), by SplitMix64. It has no state to lose, so a run that goes on repeats exactly. */
__host__ __device__ static float uniform(uint32_t number, unsigned particle, unsigned draw)
{
    uint64_t z = (uint64_t(number) << 32 | particle << 8 | draw) * 0x9e3779b97f4a7c15;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return float(z >> 40) / (1 << 24);
}

__host__ __device__ static particle particle_move(uint32_t number, unsigned i,
                                                  const particle *before, int64_t leader)
{
    particle p = number == 1 ? particle{ {}, {}, {}, INFINITY } : before[i];

    for (int d = 0; d < N_DIMS; d++) {
        float own = uniform(number, i, 2 * d), social = uniform(number, i, 2 * d + 1);

        if (number == 1) {
            p.pos[d] = 64 * own - 32;
        } else {
            p.vel[d] = 0.73f * p.vel[d] + 1.5f * own * (p.best[d] - p.pos[d]) +
                       1.5f * social * (before[leader].best[d] - p.pos[d]);
            p.pos[d] += p.vel[d];
        }
    }

    double fit = fitness(p.pos);
    if (fit < p.best_fit) {
        p.best_fit = fit;
        for (int d = 0; d < N_DIMS; d++)
            p.best[d] = p.pos[d];
    }
    return p;
}

__global__ static void step_kernel(uint32_t number, const particle *before, int64_t leader,
                                   particle *after)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

    after[i] = particle_move(number, i, before, leader);
}

const char *swarm_step(int device, uint32_t number, const particle *before, int64_t leader,
                       particle *after)
{
    if (device < 0) {
        for (unsigned i = 0; i < N_PARTICLES; i++)
            after[i] = particle_move(number, i, before, leader);
        return nullptr;
    }

    cudaSetDevice(device);
    step_kernel<<<N_PARTICLES / 128, 128>>>(number, before, leader, after);

    cudaError_t error = cudaGetLastError();
    return error ? cudaGetErrorString(error) : nullptr;
}
