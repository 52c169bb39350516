/*
 * The cpu backend: memfds for device memory, a thread for each lane, and the interpreter for
 * stages. An address is a host pointer. backend.h says which thread calls each entry.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/cpu/interp.h"
#include "backend/cpu/step.h"
#include "backend/cpu/yield.h"
#include "backend/job_queue.h"
#include "backend/memfd.h"
#include "wire/text.h"

enum { COPY_STEP_BYTES = 16 << 20 }; /* A long copy reports progress this often. */

struct cpu_lane {
    struct job_queue queue;
    pthread_t thread;
};

struct cpu_backend {
    struct backend backend;
    size_t n_lanes; /* How many have had their thread started. */
    struct cpu_lane lanes[LANE_COUNT];
};

static gpuc_status cpu_import(struct backend *be, struct memory *memory, struct error *err)
{
    struct stat file;

    (void)be;
    if (fstat(memory->fd, &file) < 0 || (uint64_t)file.st_size != memory->size_bytes)
        return error_set(err, GPUC_E_DEVICE, "the descriptor is not memory of %s",
                         size_text(memory->size_bytes).text);

    void *host = mmap(NULL, memory->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory->fd, 0);
    if (host == MAP_FAILED)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot map %s: %m",
                         size_text(memory->size_bytes).text);
    memory->address = (uintptr_t)host;
    return GPUC_OK;
}

static gpuc_status cpu_alloc(struct backend *be, struct memory *memory, struct error *err)
{
    memory->fd = memfd_sealed("gpustage-device", memory->size_bytes);
    if (memory->fd < 0)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot make %s of device memory: %s",
                         size_text(memory->size_bytes).text, memfd_strerror(errno));

    gpuc_status st = cpu_import(be, memory, err);
    if (st != GPUC_OK)
        close(memory->fd);
    return st;
}

static void cpu_unmap(struct backend *be, struct memory *memory)
{
    (void)be;
    munmap(pointer_at(memory->address), memory->size_bytes);
}

static gpuc_status cpu_reserve(struct backend *be, uint64_t size_bytes, uint64_t *address,
                               struct error *err)
{
    void *host = mmap(NULL, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    (void)be;
    if (host == MAP_FAILED)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot reserve %s of addresses: %m",
                         size_text(size_bytes).text);
    *address = (uintptr_t)host;
    return GPUC_OK;
}

static void cpu_unreserve(struct backend *be, uint64_t address, uint64_t size_bytes)
{
    (void)be;
    munmap(pointer_at(address), size_bytes);
}

static gpuc_status cpu_map_at(struct backend *be, uint64_t address, const struct memory *memory,
                              struct error *err)
{
    (void)be;
    if (mmap(pointer_at(address), memory->size_bytes, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED, memory->fd, 0) == MAP_FAILED)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot map %s: %m",
                         size_text(memory->size_bytes).text);
    return GPUC_OK;
}

/* The addresses must stay reserved, so an empty mapping takes the memory's place. */
static void cpu_unmap_at(struct backend *be, uint64_t address, uint64_t size_bytes)
{
    (void)be;
    (void)mmap(pointer_at(address), size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
               -1, 0);
}

static gpuc_status cpu_pin(struct backend *be, void *host, size_t size, uint64_t *address,
                           struct error *err)
{
    (void)be, (void)size, (void)err;
    *address = (uintptr_t)host;
    return GPUC_OK;
}

static void cpu_unpin(struct backend *be, void *host)
{
    (void)be, (void)host;
}

static bool cpu_find_kernels(struct backend *be, const struct ir_stage *stage,
                             struct kernels **kernels)
{
    (void)be, (void)stage;
    *kernels = NULL;
    return true;
}

static uint64_t cpu_scratch_bytes(struct backend *be, const struct ir_stage *stage)
{
    (void)be;
    return interp_scratch_bytes(stage);
}

static void move_bytes(struct job *job, uint64_t to, uint64_t from, uint64_t size_bytes)
{
    for (uint64_t done = 0; done < size_bytes; done += COPY_STEP_BYTES) {
        size_t size = min_u64(size_bytes - done, COPY_STEP_BYTES);

        if (job->kind == JOB_ZERO)
            memset(pointer_at(to + done), 0, size);
        else
            memcpy(pointer_at(to + done), pointer_at(from + done), size);
        job->progress++;
    }
}

static void job_move_pieces(struct job *job)
{
    const uint64_t *places = pointer_at(job->places);

    for (uint64_t i = 0; i < job->n_pieces; i++) {
        uint64_t packed = i * job->piece_bytes;
        uint64_t start = max_u64(places[i], job->window);
        uint64_t end = min_u64(places[i] + job->piece_bytes, job->window + job->size_bytes);

        if (job->kind == JOB_GATHER)
            move_bytes(job, job->to + packed, job->from + places[i], job->piece_bytes);
        else if (start < end)
            move_bytes(job, job->to + (start - job->window),
                       job->from + packed + (start - places[i]), end - start);
    }
}

static void *lane_main(void *argument)
{
    struct cpu_lane *lane = argument;
    struct fiber_pool fibers = { 0 };

    while (!job_queue_is_over(&lane->queue)) {
        job_queue_sleep(&lane->queue, -1, UINT64_MAX);
        for (struct job *job = job_list_take(&lane->queue.jobs), *next; job; job = next) {
            next = job->next;
            job->started = true;
            job->status = GPUC_OK;
            if (job->kind == JOB_GATHER || job->kind == JOB_SCATTER)
                job_move_pieces(job);
            else if (job->kind != JOB_RUN)
                move_bytes(job, job->to, job->from, job->size_bytes);
            else if (!(job->rest ? interp_run_a_while(job, &fibers) : interp_run(job)))
                job->status = error_set(job->err, GPUC_E_CANCELLED, "the job was abandoned");
            job->finished(job);
        }
    }
    fiber_pool_deinit(&fibers);
    return NULL;
}

static void cpu_submit(struct backend *be, struct job *job)
{
    job_queue_push(&CONTAINER_OF(be, struct cpu_backend, backend)->lanes[job->lane].queue, job);
}

static gpuc_status cpu_close(struct backend *be, struct error *err)
{
    struct cpu_backend *cpu = CONTAINER_OF(be, struct cpu_backend, backend);

    (void)err;
    for (size_t i = 0; i < cpu->n_lanes; i++) {
        job_queue_close(&cpu->lanes[i].queue);
        pthread_join(cpu->lanes[i].thread, NULL);
        job_queue_deinit(&cpu->lanes[i].queue);
    }
    free(cpu);
    return GPUC_OK;
}

/* The interpreter has no kernels, so nothing is ever compiled or released. */
static const struct backend_ops cpu_ops = {
    .alloc = cpu_alloc,
    .import = cpu_import,
    .unmap = cpu_unmap,
    .reserve = cpu_reserve,
    .unreserve = cpu_unreserve,
    .map_at = cpu_map_at,
    .unmap_at = cpu_unmap_at,
    .pin = cpu_pin,
    .unpin = cpu_unpin,
    .find_kernels = cpu_find_kernels,
    .scratch_bytes = cpu_scratch_bytes,
    .submit = cpu_submit,
    .close = cpu_close,
};

gpuc_status cpu_backend_open(const struct backend_config *config, struct backend **be,
                             struct error *err)
{
    struct cpu_backend *cpu = calloc(1, sizeof *cpu);
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);

    (void)config;
    if (!cpu)
        return error_no_memory(err);
    cpu->backend = (struct backend){
        .ops = &cpu_ops,
        .name = "cpu",
        .device_name = "host memory",
        .uuid = "cpu",
        .total_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) / 2 * page_bytes,
        .granularity_bytes = page_bytes,
        .work_limit = UINT64_C(1) << 36,
        .short_cost = UINT64_C(1) << 28, /* A few tenths of a second. */
    };

    for (; cpu->n_lanes < LANE_COUNT; cpu->n_lanes++) {
        struct cpu_lane *lane = &cpu->lanes[cpu->n_lanes];

        if (!job_queue_init(&lane->queue) ||
            (errno = pthread_create(&lane->thread, NULL, lane_main, lane))) {
            error_set(err, GPUC_E_NO_MEMORY, "cannot start a thread: %m");
            job_queue_deinit(&lane->queue);
            cpu_close(&cpu->backend, err);
            return GPUC_E_NO_MEMORY;
        }
    }
    *be = &cpu->backend;
    return GPUC_OK;
}
