/*
 * cuBLASLt, for products of matrices. It is large, so a worker loads it when a program first needs
 * it. Where it is missing, or has no kernel for a product, the caller uses its own.
 */
#pragma once

#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>

#include "ir/stage.h"

struct blas {
    pthread_mutex_t mutex;        /* Held while a worker loads it. */
    atomic_bool is_settled;       /* Loading has been tried, and `library` changes no more. */
    struct blas_library *library; /* NULL if there is none. */
};

struct blas_call {
    CUstream stream;
    uint64_t addresses[3]; /* Of the two inputs, and the output. */
    uint64_t workspace, workspace_bytes;
};

void blas_init(struct blas *blas);
void blas_deinit(struct blas *blas); /* In the context. */

/* On a worker, in the context. It also has the library load what it needs for this first step. */
void blas_load(struct blas *blas, const struct ir_step *step);

/* Queues a MATMUL, or returns false and has queued nothing. Device thread. */
bool blas_multiply(const struct blas *blas, const struct ir_step *step,
                   const struct blas_call *call);
