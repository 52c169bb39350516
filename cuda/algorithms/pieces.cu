/* Each thread moves one part of one piece. Only the device knows how the places are aligned. */
#include <cub/device/device_for.cuh>

#include "algorithms/pieces.h"
#include "algorithms/result.cuh"

constexpr uint64_t PART_BYTES = sizeof(uint4);

template <typename Word>
static __device__ void copy_range(uint64_t to, uint64_t from, uint64_t size_bytes)
{
    for (uint64_t at = 0; at < size_bytes; at += sizeof(Word))
        *reinterpret_cast<Word *>(to + at) = *reinterpret_cast<const Word *>(from + at);
}

static __device__ void copy_part(uint64_t to, uint64_t from, uint64_t size_bytes)
{
    if ((to | from | size_bytes) % sizeof(uint4) == 0)
        copy_range<uint4>(to, from, size_bytes);
    else if ((to | from | size_bytes) % sizeof(uint32_t) == 0)
        copy_range<uint32_t>(to, from, size_bytes);
    else
        copy_range<uint8_t>(to, from, size_bytes);
}

struct move_part {
    piece_move move;
    uint64_t parts_per_piece;

    __device__ void operator()(uint64_t i) const
    {
        uint64_t piece = i / parts_per_piece, within = i % parts_per_piece * PART_BYTES;
        uint64_t packed = piece * move.piece_bytes + within;
        uint64_t place = reinterpret_cast<const uint64_t *>(move.places)[piece] + within;
        uint64_t size_bytes = min(PART_BYTES, move.piece_bytes - within);
        uint64_t start = max(place, move.window);
        uint64_t end = min(place + size_bytes, move.window + move.size_bytes);

        if (move.gathers)
            copy_part(move.to + packed, move.from + place, size_bytes);
        else if (start < end)
            copy_part(move.to + (start - move.window), move.from + packed + (start - place),
                      end - start);
    }
};

CUresult cub_move_pieces(CUstream stream, piece_move move)
{
    uint64_t parts_per_piece = (move.piece_bytes + PART_BYTES - 1) / PART_BYTES;

    return cub_result(cub::DeviceFor::Bulk(move.n_pieces * parts_per_piece,
                                           move_part{ move, parts_per_piece }, stream));
}
