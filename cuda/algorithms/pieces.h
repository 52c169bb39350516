/*
 * Copies between scattered pieces of a vector and a packed array of them. The kernel is part of the
 * daemon, so putting old bytes back after a crash needs no compiler. Device thread.
 */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The members mean what those of a JOB_GATHER or a JOB_SCATTER do, in backend/backend.h. */
struct piece_move {
    uint64_t to, from;
    uint64_t places, n_pieces, piece_bytes;
    uint64_t window, size_bytes;
    bool gathers;
};

CUresult cub_move_pieces(CUstream stream, struct piece_move move);

#ifdef __cplusplus
}
#endif
