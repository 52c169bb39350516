/*
 * Particle swarm optimisation whose whole state lives in the daemon. Generations alternate between
 * two vectors, and swarm/number names the last whole one, so it may be killed at any moment.
 */
#include <inttypes.h>
#include <math.h>

#include "example.h"
#include "step.h"

static const char *const generations[] = { "swarm/even", "swarm/odd" };

static const gpuc_field fields[] = {
    { "pos", offsetof(struct particle, pos), GPUC_F32, 1, { N_DIMS } },
    { "vel", offsetof(struct particle, vel), GPUC_F32, 1, { N_DIMS } },
    { "best", offsetof(struct particle, best), GPUC_F32, 1, { N_DIMS } },
    { "best_fit", offsetof(struct particle, best_fit), GPUC_F64 },
};
static const gpuc_record particle = { sizeof(struct particle), 4, fields };
static const gpuc_type swarm_type = { GPUC_RECORD, 1, { N_PARTICLES }, &particle };
static const gpuc_type number_type = { GPUC_U32 };

/* Make the three vectors together, unless they are there. Gives the last generation's number. */
static uint32_t swarm_open(gpuc_conn *conn)
{
    gpuc_request creations[] = {
        GPUC_REQUEST(GPUC_CREATE, .name = "swarm/number", .type = &number_type),
        GPUC_REQUEST(GPUC_CREATE, .name = generations[0], .type = &swarm_type),
        GPUC_REQUEST(GPUC_CREATE, .name = generations[1], .type = &swarm_type),
    };
    gpuc_request all =
        GPUC_REQUEST(GPUC_BATCH, .flags = GPUC_ATOMIC, .requests = creations, .n_requests = 3);
    gpuc_status status = gpuc_call(conn, &all, NULL);
    uint32_t number;

    must(conn, status == GPUC_E_EXISTS ? GPUC_OK : status);
    must(conn, gpuc_get(conn, "swarm/number", &number, sizeof number));
    return number;
}

static int64_t swarm_leader(gpuc_conn *conn, uint32_t number)
{
    gpuc_binding swarm = gpuc_bind_vector("p", generations[number % 2]);
    gpuc_result *result;

    must(conn, gpuc_eval(conn, "argmin(p['best_fit'])", &swarm, 1, &result));

    int64_t leader = *(const int64_t *)result->values[0]->data;
    gpuc_result_free(result);
    return leader;
}

static void swarm_report(gpuc_conn *conn, uint32_t number)
{
    struct particle best;
    gpuc_request get =
        GPUC_REQUEST(GPUC_GET, .name = generations[number % 2],
                     .offset_bytes = (uint64_t)swarm_leader(conn, number) * sizeof best,
                     .io = gpuc_io_memory(&best, sizeof best));

    must(conn, gpuc_call(conn, &get, NULL));
    printf("generation %" PRIu32 ": fitness %.3g at", number, best.best_fit);
    for (int d = 0; d < N_DIMS; d++)
        printf(" %.3f", best.best[d]);
    printf("\n");
    for (int d = 0; d < N_DIMS; d++)
        if (!(fabs(best.best[d] - (d + 1.0)) < 1e-3))
            die("that is not the minimum yet; ask for more generations");
}

int main(int argc, char **argv)
{
    uint32_t last = must_count(argc, argv, "usage: example_swarm GENERATIONS");
    gpuc_conn *conn = must_connect();
    uint32_t number = swarm_open(conn);
    gpuc_mapping *swarms[2];

    printf("starting from generation %" PRIu32 "\n", number);
    for (int i = 0; i < 2; i++) {
        must(conn, gpuc_map(conn, generations[i], GPUC_MAP_WRITE, &swarms[i]));
        if (swarms[i]->info->size_bytes != gpuc_type_bytes(&swarm_type))
            die("the swarm on the device is of another size");
    }

    while (number < last) {
        int64_t leader = swarm_leader(conn, number);
        const gpuc_mapping *before = swarms[number++ % 2], *after = swarms[number % 2];
        const char *failure = swarm_step(after->device, number, before->data, leader, after->data);

        if (failure)
            die(failure);
        must(conn, gpuc_commit(conn, after, GPUC_SAME_LENGTH));
        must(conn, gpuc_put(conn, "swarm/number", &number_type, &number));
    }
    swarm_report(conn, number);

    gpuc_unmap(swarms[0]);
    gpuc_unmap(swarms[1]);
    gpuc_close(conn);
    return 0;
}
