/*
 * The cuda backend. This file joins its parts into the interface of backend/backend.h, which says
 * which thread calls each entry. Each part uses only those after it:
 *
 *   device_thread.c, stream.c  issue jobs on a CUDA stream for each lane, and see them finish
 *   launch/                    chooses the kernels, grid and scratch of each kind of step
 *   compile/                   turns a step into CUDA source, compiles that, and keeps the result
 *   driver/                    loads the driver, takes a card, and allocates its memory
 *   algorithms/                has CUB's sorts and scans, which nvcc compiles with the daemon
 *   kernels/                   has the device code that generated source includes
 */
#include <stdlib.h>

#include "device_thread.h"
#include "driver/gpu_memory.h"
#include "launch/stage.h"

/* About 16 s of work, at the 2^30 operations a second of one that waits for memory at each. */
#define WORK_PER_MULTIPROCESSOR (UINT64_C(1) << 34)

/* A millisecond or two of the usual work, which streams through memory. */
#define SHORT_COST_PER_MULTIPROCESSOR (UINT64_C(1) << 25)

struct cuda_backend {
    struct backend base;
    struct driver cu;
    struct stage_cache cache;
    struct device_thread device;
};

static struct cuda_backend *cuda_of(struct backend *be)
{
    return CONTAINER_OF(be, struct cuda_backend, base);
}

static gpuc_status cuda_alloc(struct backend *be, struct memory *memory, struct error *err)
{
    return gpu_memory_create(&cuda_of(be)->cu, memory, err);
}

static gpuc_status cuda_import(struct backend *be, struct memory *memory, struct error *err)
{
    return gpu_memory_import(&cuda_of(be)->cu, memory, err);
}

static void cuda_unmap(struct backend *be, struct memory *memory)
{
    gpu_memory_unmap(&cuda_of(be)->cu, memory);
}

static gpuc_status cuda_reserve(struct backend *be, uint64_t size_bytes, uint64_t *address,
                                struct error *err)
{
    return gpu_memory_reserve(&cuda_of(be)->cu, size_bytes, be->granularity_bytes, address, err);
}

static void cuda_unreserve(struct backend *be, uint64_t address, uint64_t size_bytes)
{
    gpu_memory_unreserve(&cuda_of(be)->cu, address, size_bytes);
}

static gpuc_status cuda_map_at(struct backend *be, uint64_t address, const struct memory *memory,
                               struct error *err)
{
    return gpu_memory_map_at(&cuda_of(be)->cu, address, memory, err);
}

static void cuda_unmap_at(struct backend *be, uint64_t address, uint64_t size_bytes)
{
    gpu_memory_unmap_at(&cuda_of(be)->cu, address, size_bytes);
}

static gpuc_status cuda_pin(struct backend *be, void *host, size_t size, uint64_t *address,
                            struct error *err)
{
    return gpu_memory_pin(&cuda_of(be)->cu, host, size, address, err);
}

static void cuda_unpin(struct backend *be, void *host)
{
    gpu_memory_unpin(&cuda_of(be)->cu, host);
}

static gpuc_status cuda_compile(struct backend *be, const struct ir_stage *stage,
                                struct kernels **kernels, struct error *err)
{
    driver_enter(&cuda_of(be)->cu);
    *kernels = stage_cache_get(&cuda_of(be)->cache, stage, err);
    return *kernels ? GPUC_OK : err->code;
}

static bool cuda_find_kernels(struct backend *be, const struct ir_stage *stage,
                              struct kernels **kernels)
{
    *kernels = stage_cache_get(&cuda_of(be)->cache, stage, NULL);
    return *kernels;
}

static void cuda_release_kernels(struct backend *be, struct kernels *kernels)
{
    stage_cache_release(&cuda_of(be)->cache, kernels);
}

static uint64_t cuda_scratch_bytes(struct backend *be, const struct ir_stage *stage)
{
    return stage_cache_scratch_bytes(&cuda_of(be)->cache, stage);
}

static void cuda_submit(struct backend *be, struct job *job)
{
    job_queue_push(&cuda_of(be)->device.queue, job);
}

static void cuda_expect_jobs(struct backend *be, bool soon)
{
    device_thread_expect_jobs(&cuda_of(be)->device, soon);
}

static void cuda_wake_with(struct backend *be, int fd)
{
    device_thread_wake_with(&cuda_of(be)->device, fd);
}

static gpuc_status cuda_close(struct backend *be, struct error *err)
{
    struct cuda_backend *cuda = cuda_of(be);

    driver_enter(&cuda->cu);
    device_thread_stop(&cuda->device);
    module_cache_deinit(&cuda->cache.modules);
    cub_sizes_deinit(&cuda->cache.cub_sizes);
    blas_deinit(&cuda->cache.blas);

    gpuc_status st = driver_close(&cuda->cu, err);
    free(cuda);
    return st;
}

static const struct backend_ops cuda_ops = {
    .alloc = cuda_alloc,
    .import = cuda_import,
    .unmap = cuda_unmap,
    .reserve = cuda_reserve,
    .unreserve = cuda_unreserve,
    .map_at = cuda_map_at,
    .unmap_at = cuda_unmap_at,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .compile = cuda_compile,
    .find_kernels = cuda_find_kernels,
    .release_kernels = cuda_release_kernels,
    .scratch_bytes = cuda_scratch_bytes,
    .submit = cuda_submit,
    .expect_jobs = cuda_expect_jobs,
    .wake_with = cuda_wake_with,
    .close = cuda_close,
};

static gpuc_status cuda_start(struct cuda_backend *cuda, const struct backend_config *config,
                              struct error *err)
{
    struct driver *cu = &cuda->cu;

    if (driver_open(cu, config->device, &cuda->base, err))
        return err->code;
    if (gpu_memory_granularity(cu, &cuda->base.granularity_bytes, err) ||
        device_thread_start(&cuda->device, cu, config->poll_ns, err)) {
        driver_close(cu, &(struct error){ 0 });
        return err->code;
    }
    module_cache_init(&cuda->cache.modules, cu, &cuda->base, config);
    cub_sizes_init(&cuda->cache.cub_sizes);
    blas_init(&cuda->cache.blas);
    cuda->base.work_limit = cu->n_multiprocessors * WORK_PER_MULTIPROCESSOR;
    cuda->base.short_cost = cu->n_multiprocessors * SHORT_COST_PER_MULTIPROCESSOR;
    return GPUC_OK;
}

gpuc_status cuda_backend_open(const struct backend_config *config, struct backend **be,
                              struct error *err)
{
    struct cuda_backend *cuda = calloc(1, sizeof(*cuda));

    if (!cuda)
        return error_no_memory(err);
    cuda->base.ops = &cuda_ops;
    cuda->base.name = "cuda";
    if (cuda_start(cuda, config, err)) {
        free(cuda);
        return err->code;
    }
    *be = &cuda->base;
    return GPUC_OK;
}
