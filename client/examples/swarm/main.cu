/*
 * Particle swarm optimisation whose whole state lives in the daemon. Generations alternate between
 * two vectors, and swarm/number names the last whole one, so it may be killed at any moment.
 */
#include <cstdio>

#include <gpuclient.hpp>

enum { N_PARTICLES = 4096, N_DIMS = 8 };

struct particle {
    float pos[N_DIMS];
    float vel[N_DIMS];
    float best[N_DIMS]; /* Where it has been fittest, which is lowest. */
    double best_fit;
};
GPUCLIENT_RECORD(particle, pos, vel, best, best_fit);

static const gpuclient::vector<particle> even("swarm/even"), odd("swarm/odd");
static const gpuclient::vector<uint32_t> last_number("swarm/number");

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

/* Start to make a generation from the one before. Device -1 is the host. */
static void swarm_step(int device, uint32_t number, const particle *before, int64_t leader,
                       particle *after)
{
    if (device < 0) {
        for (unsigned i = 0; i < N_PARTICLES; i++)
            after[i] = particle_move(number, i, before, leader);
        return;
    }

    cudaSetDevice(device);
    step_kernel<<<N_PARTICLES / 128, 128>>>(number, before, leader, after);
    if (cudaError_t error = cudaGetLastError())
        throw std::runtime_error(cudaGetErrorString(error));
}

static int64_t leader_of(const gpuclient::vector<particle> &swarm)
{
    return gpuclient::here().query("argmin(p['best_fit'])", { { "p", swarm } })[0].as<int64_t>();
}

static void swarm_report(const gpuclient::vector<particle> &swarm, uint32_t number)
{
    particle best = swarm.at(leader_of(swarm));

    printf("generation %u: fitness %.3g at", number, best.best_fit);
    for (float x : best.best)
        printf(" %.3f", x);
    printf("\n");
    for (int d = 0; d < N_DIMS; d++)
        if (!(fabs(best.best[d] - (d + 1.0)) < 1e-3))
            throw std::runtime_error("that is not the minimum yet; ask for more generations");
}

int main(int argc, char **argv)
try {
    long last = argc == 2 ? atol(argv[1]) : 0;

    if (last < 1 || last > INT32_MAX)
        throw std::runtime_error("usage: example_swarm GENERATIONS");
    if (!last_number.exists()) {
        even.assign(std::vector<particle>(N_PARTICLES));
        odd.assign(std::vector<particle>(N_PARTICLES));
        last_number.assign({ 0 });
    }

    uint32_t number = last_number.at(0);
    gpuclient::mapping<particle> swarms[] = { even.map_for_writing(), odd.map_for_writing() };

    printf("starting from generation %u\n", number);
    if (swarms[0].size() != N_PARTICLES || swarms[1].size() != N_PARTICLES)
        throw std::runtime_error("the swarm on the device is of another size");
    while (number < last) {
        int64_t leader = leader_of(number % 2 ? odd : even);
        const auto &before = swarms[number++ % 2], &after = swarms[number % 2];

        swarm_step(after.device(), number, before.data(), leader, after.data());
        after.commit();
        last_number.assign({ number });
    }
    swarm_report(number % 2 ? odd : even, number);
} catch (const std::exception &error) {
    fprintf(stderr, "%s\n", error.what());
    return 1;
}
