/* Hooks around either backend. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/backend.h"
#include "hook.h"

static const struct backend_ops *real;
static void (*_Atomic real_finished)(struct job *job);

static atomic_bool just_compiled;

static bool refuses(const char *site, struct error *err)
{
    hook_maybe_hang(site);
    if (!hook_fires(HOOK_REFUSE, site))
        return false;
    error_set(err, GPUC_E_DEVICE, "injected");
    return true;
}

static gpuc_status hooked_alloc(struct backend *be, struct memory *memory, struct error *err)
{
    return refuses("alloc", err) ? err->code : real->alloc(be, memory, err);
}

static gpuc_status hooked_import(struct backend *be, struct memory *memory, struct error *err)
{
    hook_maybe_kill("importing");
    return refuses("import", err) ? err->code : real->import(be, memory, err);
}

static gpuc_status hooked_reserve(struct backend *be, uint64_t size_bytes, uint64_t *address,
                                  struct error *err)
{
    return refuses("reserve", err) ? err->code : real->reserve(be, size_bytes, address, err);
}

static gpuc_status hooked_map_at(struct backend *be, uint64_t address, const struct memory *memory,
                                 struct error *err)
{
    return refuses("map", err) ? err->code : real->map_at(be, address, memory, err);
}

static gpuc_status hooked_pin(struct backend *be, void *host, size_t size, uint64_t *address,
                              struct error *err)
{
    return refuses("pin", err) ? err->code : real->pin(be, host, size, address, err);
}

/* Pretends to miss where a hook could fire in the compiler, so that the cpu backend gets there. */
static bool hooked_find_kernels(struct backend *be, const struct ir_stage *stage,
                                struct kernels **kernels)
{
    bool misses = hook_is_armed(HOOK_REFUSE) || hook_is_armed(HOOK_HANG);

    if (atomic_exchange(&just_compiled, false))
        misses = false;
    return !misses && real->find_kernels(be, stage, kernels);
}

static void on_compilers_signal(int number)
{
    (void)number;
    abort();
}

static gpuc_status hooked_compile(struct backend *be, const struct ir_stage *stage,
                                  struct kernels **kernels, struct error *err)
{
    signal(SIGTERM, on_compilers_signal); /* As NVRTC does. */
    *kernels = NULL;
    if (refuses("compile", err))
        return err->code;
    just_compiled = true;
    return real->compile ? real->compile(be, stage, kernels, err) : GPUC_OK;
}

static void hooked_finished(struct job *job)
{
    hook_maybe_kill("work done");
    hook_maybe_hang("job");
    if (hook_fires(HOOK_FAIL_LATE, "job"))
        job->status = error_set(job->err, GPUC_E_DEVICE, "injected");
    atomic_load (&real_finished)(job); /* GCC makes a plain load for a call through it. */
}

/* False if the job can still be submitted, to meet the error as any job would. */
static bool trap(const struct backend *be, struct job *job)
{
    bool fires = hook_fires(HOOK_TRAP, "job");

#ifdef GPUSTAGE_HAS_CUDA
    if (strcmp(be->name, "cuda") == 0) {
        trap_device(fires); /* A dry run loads the kernel. */
        return false;
    }
#endif
    if (!fires)
        return false;
    job->fatal = true;
    job->status = error_set(job->err, GPUC_E_DEVICE, "the %s device has faulted", be->name);
    return true;
}

static void hooked_submit(struct backend *be, struct job *job)
{
    hook_maybe_kill("before work");
    if (hook_fires(HOOK_REFUSE, "submit")) {
        job->status = error_set(job->err, GPUC_E_DEVICE, "injected");
        job->finished(job);
    } else if (hook_sabotages(SABOTAGE_COMMIT_BEFORE_WORK) ||
               (hook_is_armed(HOOK_TRAP) && trap(be, job))) {
        job->finished(job);
    } else {
        real_finished = job->finished;
        job->finished = hooked_finished;
        real->submit(be, job);
    }
}

static gpuc_status hooked_open(backend_open_fn *open, const struct backend_config *config,
                               struct backend **be, struct error *err)
{
    static struct backend_ops ops;
    gpuc_status st = open(config, be, err);
    if (st != GPUC_OK)
        return st;

    real = (*be)->ops;
    ops = *real;
    ops.alloc = hooked_alloc;
    ops.import = hooked_import;
    ops.reserve = hooked_reserve;
    ops.map_at = hooked_map_at;
    ops.pin = hooked_pin;
    ops.find_kernels = hooked_find_kernels;
    ops.compile = hooked_compile;
    ops.submit = hooked_submit;
    (*be)->ops = &ops;
    if (hook_sabotages(SABOTAGE_OTHER_DEVICE))
        snprintf((*be)->uuid, sizeof(*be)->uuid, "another");
    else if (getenv("GPUSTAGE_HOOKS_UUID")) /* So that the cpu backend can stand in for a card. */
        snprintf((*be)->uuid, sizeof(*be)->uuid, "%s", getenv("GPUSTAGE_HOOKS_UUID"));
    return GPUC_OK;
}

#define WRAP_OPEN(name)                                                                 \
    backend_open_fn __real_##name, __wrap_##name;                                       \
    gpuc_status __wrap_##name(const struct backend_config *config, struct backend **be, \
                              struct error *err)                                        \
    {                                                                                   \
        return hooked_open(__real_##name, config, be, err);                             \
    }

WRAP_OPEN(cpu_backend_open)
#ifdef GPUSTAGE_HAS_CUDA
WRAP_OPEN(cuda_backend_open)

struct kernel_compiler;
void __real_compiler_init(struct kernel_compiler *compiler, unsigned architecture);
void __wrap_compiler_init(struct kernel_compiler *compiler, unsigned architecture);

/* A test may pass the card off as one that NVRTC does not know. */
void __wrap_compiler_init(struct kernel_compiler *compiler, unsigned architecture)
{
    const char *other = getenv("GPUSTAGE_TEST_ARCHITECTURE");

    __real_compiler_init(compiler, other ? (unsigned)strtoul(other, NULL, 10) : architecture);
}
#endif
