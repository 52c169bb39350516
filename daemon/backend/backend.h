/*
 * The interface that the cuda backend and the cpu backend both offer: device memory, pinned host
 * memory, and jobs that copy bytes or run a stage. It has two kinds of entry. The loop thread calls
 * the quick ones, which never block and never enter a driver. Workers call the slow ones, several
 * at a time. The rest of the daemon submits jobs and slow calls through device.h.
 */
#pragma once

#include <stdatomic.h>

#include "ir/stage.h"
#include "wire/error.h"

struct backend;

/* The compiled form of one stage, held for one run of it. */
struct kernels;

/* What remains of a job that has yielded its lane. */
struct job_rest;

/* Device memory that outlives this process as long as anyone has `fd`. */
struct memory {
    uint64_t size_bytes; /* A multiple of the granularity. */
    uint64_t address;
    uint64_t handle; /* For the backend's own use. */
    int fd;          /* Close-on-exec. The caller closes it, after `unmap`. */
};

/* Each lane runs its jobs in order, and beside the other lanes. */
enum lane {
    LANE_UPLOAD,
    LANE_READBACK,
    LANE_LONG,    /* Work within the device. */
    LANE_SHORT,   /* Such work of up to `short_cost`, ahead of the long. */
    LANE_EXPRESS, /* Very small jobs of any kind, ahead of the rest. */
    LANE_COUNT
};

enum job_kind {
    JOB_UPLOAD,   /* From host memory: `from` is an address that `pin` gave. */
    JOB_READBACK, /* To host memory: `to` is such an address. */
    JOB_COPY,     /* Within the device; the ranges do not overlap. */
    JOB_ZERO,     /* Fills the range at `to` with zeros. */
    JOB_RUN,      /* Runs a stage. */
    /* Copies the piece at `from` plus each place, and packs them all at `to`. */
    JOB_GATHER,
    /*
     * Puts the pieces that are packed at `from` back in their places. Only the `size_bytes` from
     * place `window` on are written, and `to` is where those begin. It may be pinned memory.
     */
    JOB_SCATTER,
};

/* The submitter keeps a job, and all that it touches, alive until it is finished. */
struct job {
    enum job_kind kind;
    enum lane lane;
    union {
        struct { /* For all but JOB_RUN. It may have any alignment, and is never empty. */
            uint64_t to, from, size_bytes;
            /*
             * For JOB_GATHER and JOB_SCATTER. `places` is the address of a u64 for each piece: its
             * offset in bytes. They come in any order, and pieces that overlap must agree there.
             */
            uint64_t places, n_pieces, piece_bytes, window;
        };
        struct {
            const struct ir_stage *stage;
            size_t first_step, end_step; /* The part of it to run. */
            /*
             * Unless this is NULL, a backend may finish the job early, and leave what remains of it
             * here. Submit the job again until that is NULL, even if only to abandon it.
             */
            struct job_rest **rest;
            struct kernels *kernels;
            const uint64_t *buffers; /* Addresses, by number; some are of pinned memory. */
            uint64_t scratch, scratch_bytes;
            /*
             * The next of the jobs that run as one with this. Their steps are alike, and their
             * products have one matrix. Only the first is submitted and finished, and it stops
             * early only if all have been abandoned.
             */
            struct job *merged;
        };
    };

    /* Called once, on the backend's thread, when the job's writes are visible everywhere. */
    void (*finished)(struct job *job);
    struct error *err;
    gpuc_status status;
    bool started; /* A job that failed without starting has written nothing. */
    bool fatal;   /* The failure is sticky: only a new process can use the device again. */

    /* The submitter wants no result. A backend that can stop early fails with GPUC_E_CANCELLED. */
    atomic_bool abandoned;
    atomic_uint progress; /* A backend whose jobs can take long bumps this as it goes. */
    struct job *next;     /* For whichever queue holds the job. */
};

struct backend_ops {
    /*
     * Slow. The caller sets `size_bytes`, and for `import` also `fd`, and these fill in the rest.
     * The contents of new memory are arbitrary.
     */
    gpuc_status (*alloc)(struct backend *be, struct memory *memory, struct error *err);
    gpuc_status (*import)(struct backend *be, struct memory *memory, struct error *err);
    void (*unmap)(struct backend *be, struct memory *memory);

    /*
     * Slow. A range of addresses with nothing behind it, and further mappings of memory, each of
     * all its bytes, within such a range. Sizes and addresses are multiples of the granularity.
     */
    gpuc_status (*reserve)(struct backend *be, uint64_t size_bytes, uint64_t *address,
                           struct error *err);
    void (*unreserve)(struct backend *be, uint64_t address, uint64_t size_bytes);
    gpuc_status (*map_at)(struct backend *be, uint64_t address, const struct memory *memory,
                          struct error *err);
    void (*unmap_at)(struct backend *be, uint64_t address, uint64_t size_bytes);

    /* Slow. Pins whole pages of a shared mapping, and gives the address that jobs use for them. */
    gpuc_status (*pin)(struct backend *be, void *host, size_t size, uint64_t *address,
                       struct error *err);
    void (*unpin)(struct backend *be, void *host);

    /* Slow. Gets the kernels of a stage for which `find_kernels` has said false. */
    gpuc_status (*compile)(struct backend *be, const struct ir_stage *stage,
                           struct kernels **kernels, struct error *err);

    /* Quick. A stage that needs no kernels may get NULL, which is not to be released. */
    bool (*find_kernels)(struct backend *be, const struct ir_stage *stage,
                         struct kernels **kernels);
    void (*release_kernels)(struct backend *be, struct kernels *kernels);
    void (*submit)(struct backend *be, struct job *job);

    /*
     * Quick, and optional. The loop has begun or ceased to poll, and so may the backend's thread.
     */
    void (*expect_jobs)(struct backend *be, bool soon);

    /* Quick, and optional. Until it is closed, bytes on this socket are a sign of jobs to come. */
    void (*wake_with)(struct backend *be, int fd);

    /* Quick, and valid once the stage's kernels have been found or compiled. */
    uint64_t (*scratch_bytes)(struct backend *be, const struct ir_stage *stage);

    /* Nothing may be in flight, mapped or pinned. It reports any error from freeing those. */
    gpuc_status (*close)(struct backend *be, struct error *err);
};

struct backend {
    const struct backend_ops *ops;
    const char *name;
    char device_name[96];
    char uuid[48]; /* As nvidia-smi prints it; "cpu" for that backend. */
    uint64_t total_bytes;
    uint64_t granularity_bytes;
    uint64_t work_limit; /* The largest cost that it can run without seeming to have stalled. */
    uint64_t short_cost; /* The largest that others can wait for without much harm. */

    atomic_uint_fast64_t kernels_compiled, kernels_from_disk, kernels_cached;
};

struct backend_config {
    const char *device;    /* An index or a UUID. */
    const char *cache_dir; /* For compiled kernels, made when first needed; NULL for none. */
    uint64_t cache_limit_bytes;
    uint64_t poll_ns; /* How long a thread with nothing to do polls before it sleeps. */
};

typedef gpuc_status backend_open_fn(const struct backend_config *config, struct backend **be,
                                    struct error *err);

backend_open_fn cpu_backend_open;
backend_open_fn cuda_backend_open; /* In cuda/, where the build has the toolkit. */
