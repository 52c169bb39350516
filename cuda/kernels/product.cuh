/*
 * A tall matrix times the vectors of each merged job, in one pass over the matrix. The generated
 * source defines the three types of item, and PACK, the items in one aligned load of the matrix.
 *
 * A warp takes 32 rows, a run of columns at a time. It holds that much of the matrix in registers,
 * multiplies it by each vector in f32, and adds the sums to totals in f64. Nothing in that depends
 * on the other vectors, so a result has the same bits in any company.
 *
 * Lanes are laid out as the tensor cores want them: four neighbours share the columns of a run, and
 * each such quad has four rows.
 */
#include "kernels/merged.cuh"

#if __CUDA_ARCH__ >= 800
constexpr bool ON_TENSOR_CORES = is_half<vector_item>; /* The matrix then has the same type. */
#else
constexpr bool ON_TENSOR_CORES = false;
#endif

constexpr u32 QUAD_LANES = 4, N_QUADS = WARP_THREADS / QUAD_LANES;
constexpr u32 QUAD_ROWS = WARP_THREADS / N_QUADS;
constexpr u32 LANE_ITEMS = ON_TENSOR_CORES ? 32 : 16, RUN_ITEMS = LANE_ITEMS * QUAD_LANES;

/* One lane's share of one run of a row, or of a vector. */
template <typename T> struct lane_items {
    u32 words[LANE_ITEMS * sizeof(T) / 4];

    INLINE f32 operator[](u32 i) const
    {
        return cast<f32>(from_bits<T>(words[i * sizeof(T) / 4] >> i * sizeof(T) % 4 * 8));
    }
};

/* The matrix is read only ONCE, so it is marked to leave the caches before the vectors do. */
template <u32 N_WORDS, bool ONCE> INLINE void load_words(u32 *to, const void *from)
{
    struct alignas(N_WORDS < 4 ? 4 * N_WORDS : 16) piece {
        u32 words[N_WORDS];
    };

    if constexpr (ONCE && N_WORDS == 4) {
        asm("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
            : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
            : "l"(from));
    } else {
        __builtin_assume(__isGlobal(from));
        piece loaded = *(const piece *)from;
#pragma unroll
        for (u32 i = 0; i < N_WORDS; i++)
            to[i] = loaded.words[i];
    }
}

/*
 * `first` is the lane's first item, and `n_left` how many the row has from there. The rest are 0.
 */
template <bool ONCE, typename T> INLINE lane_items<T> load_run(const T *first, i32 n_left)
{
    constexpr u32 PACK_WORDS = PACK * sizeof(T) / 4;
    lane_items<T> items = {};

#pragma unroll
    for (i32 i = 0; i < LANE_ITEMS / PACK; i++)
        if (i * i32(QUAD_LANES * PACK) < n_left)
            load_words<PACK_WORDS, ONCE>(items.words + i * PACK_WORDS,
                                         first + i * QUAD_LANES * PACK);
    return items;
}

/* One run of a warp's rows, as one lane sees it. */
struct run {
    lane_items<matrix_item> rows[QUAD_ROWS]; /* Row i of a quad is row `quad + i * N_QUADS`. */
    u64 first_column;
    i32 n_left;

    INLINE lane_items<vector_item> load_vector(const product_plan &plan) const
    {
        return load_run<false>((const vector_item *)plan.vector + first_column, n_left);
    }
};

using warp_totals = f64[PRODUCT_TOTALS_STRIDE]; /* For one vector, by row. */

/* Adds 16 rows by 16 columns, times those columns of 8 vectors, to `sums`. */
INLINE void multiply_tile(f32 (&sums)[4], const u32 *upper, const u32 *lower, const u32 *vector)
{
#define MULTIPLY(type)                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}," \
        " {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                    \
        : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(vector[0]),   \
          "r"(vector[1]))

    if constexpr (is_same<vector_item, f16>)
        MULTIPLY("f16");
    else
        MULTIPLY("bf16");
}

/* Each quad loads one of eight vectors. A lane gets the sums of its rows for two of the eight. */
INLINE void add_on_tensor_cores(const product_plan *plans, const run &run, warp_totals *totals,
                                u32 quad, u32 part)
{
    u32 n_vectors = plans->n_vectors;

#pragma unroll 1
    for (u32 first = 0; first < n_vectors; first += N_QUADS) {
        lane_items<vector_item> vector =
            run.load_vector(plans[lesser(first + quad, n_vectors - 1)]);

#pragma unroll
        for (u32 row = 0; row < QUAD_ROWS; row += 2) {
            f32 sums[4] = {};
#pragma unroll
            for (u32 word = 0; word < LANE_ITEMS / 2; word += 2)
                multiply_tile(sums, run.rows[row].words + word, run.rows[row + 1].words + word,
                              vector.words + word);
#pragma unroll
            for (u32 i = 0; i < 4; i++)
                if (u32 which = first + 2 * part + i % 2; which < n_vectors)
                    totals[which][quad + (row + i / 2) * N_QUADS] += sums[i];
        }
    }
}

/* Two lanes each have a share of two sums. The lower ends with all of `a`, the upper with `b`. */
INLINE f32 trade_sums(f32 a, f32 b, u32 part, u32 distance)
{
    bool upper = part & distance;

    return (upper ? b : a) + __shfl_xor_sync(~0u, upper ? a : b, distance);
}

INLINE void add_on_plain_cores(const product_plan *plans, const run &run, warp_totals *totals,
                               u32 quad, u32 part)
{
#pragma unroll 2
    for (u32 which = 0; which < plans->n_vectors; which++) {
        lane_items<vector_item> vector = run.load_vector(plans[which]);
        f32 sums[QUAD_ROWS] = {};

#pragma unroll
        for (u32 i = 0; i < LANE_ITEMS; i++)
#pragma unroll
            for (u32 row = 0; row < QUAD_ROWS; row++)
                sums[row] = fmaf(run.rows[row][i], vector[i], sums[row]);
        totals[which][quad + part * N_QUADS] += trade_sums(
            trade_sums(sums[0], sums[1], part, 1), trade_sums(sums[2], sums[3], part, 1), part, 2);
    }
}

extern "C" __global__ void __launch_bounds__(PRODUCT_THREADS, 4)
    product(const __grid_constant__ merged<product_plan> all)
{
    extern __shared__ warp_totals block_totals[];
    const product_plan &p = all.plans[0];
    u32 lane = threadIdx.x % WARP_THREADS, quad = lane / QUAD_LANES, part = lane % QUAD_LANES;
    u64 own_row = thread_in_grid(), first_row = own_row - lane;
    warp_totals *totals = block_totals + threadIdx.x / WARP_THREADS * p.n_vectors;

    if (first_row >= p.n_rows)
        return;
    for (u32 which = 0; which < p.n_vectors; which++)
        totals[which][lane] = 0;
    __syncwarp();

#pragma unroll 1
    for (u64 start = 0; start < p.n_columns; start += RUN_ITEMS) {
        run run;

        run.first_column = start + part * PACK;
        run.n_left = i32(lesser<u64>(p.n_columns - start, RUN_ITEMS)) - i32(part * PACK);
#pragma unroll
        for (u32 i = 0; i < QUAD_ROWS; i++) {
            u64 row = lesser<u64>(first_row + quad + i * N_QUADS, p.n_rows - 1);

            run.rows[i] = load_run<true>(
                (const matrix_item *)p.matrix + row * p.n_columns + run.first_column, run.n_left);
        }
        if constexpr (ON_TENSOR_CORES)
            add_on_tensor_cores(all.plans, run, totals, quad, part);
        else
            add_on_plain_cores(all.plans, run, totals, quad, part);
    }

    __syncwarp();
    for (u32 which = 0; which < p.n_vectors && own_row < p.n_rows; which++)
        ((result_item *)all.plans[which].out)[own_row] = cast<result_item>(totals[which][lane]);
}
