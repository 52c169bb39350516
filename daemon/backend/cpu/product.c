/* The interpreter's products: of a tall matrix and vectors, and of two matrices. Any thread. */
#include "backend/cpu/fold.h"
#include "backend/cpu/ops.h"
#include "backend/cpu/step.h"
#include "ir/merging.h"
#include "wire/type.h"

/* Loads `n` items of a span as doubles: item `first`, and those that follow it `stride` apart. */
static void load_floats(const struct job *job, struct ir_span span, uint64_t first, uint64_t stride,
                        size_t n, union ir_scalar *out)
{
    uint64_t item_bytes = dtype_bytes(span.dtype);

    for (size_t k = 0; k < n; k++)
        out[k].u = span.offset + (first + k * stride) * item_bytes;
    block_load(span.dtype, job_buffer(job, span.buffer), out, out, n);
    for (size_t k = 0; k < n && !dtype_is_float(span.dtype); k++)
        out[k] = ir_scalar_convert(span.dtype, GPUC_F64, out[k]);
}

static void store_float(const struct job *job, struct ir_span span, uint64_t place, double sum)
{
    union ir_scalar offset = { .u = span.offset + place * dtype_bytes(span.dtype) };

    block_store(span.dtype, job_buffer(job, span.buffer), &offset, &(union ir_scalar){ .f = sum },
                1);
}

/* One of the vectors that share a pass over the matrix. */
struct factor {
    const struct job *job;
    const struct ir_step *step;
    uint64_t number; /* Among those of its step. */
    struct fold fold;
};

static void run_product(struct job *job, const struct ir_step *step, void *memory)
{
    size_t place = (size_t)(step - job->stage->steps);
    uint64_t n_rows = step->outputs[0].n_items / step->product.n_vectors;
    uint64_t n_columns = step->inputs[1].n_items / step->product.n_vectors;
    union ir_scalar items[BLOCK_POINTS], products[BLOCK_POINTS];
    struct factor factors[IR_MAX_MERGED], *end = factors;

    (void)memory;
    for (const struct job *own = job; own; own = own->merged)
        for (uint64_t i = 0; i < step->product.n_vectors; i++)
            *end++ = (struct factor){ own, &own->stage->steps[place], i };

    for (uint64_t row = 0; row < n_rows; row++) {
        for (uint64_t column = 0; column < n_columns; column += BLOCK_POINTS) {
            size_t n = min_u64(n_columns - column, BLOCK_POINTS);

            load_floats(job, step->inputs[0], row * n_columns + column, 1, n, items);
            for (struct factor *own = factors; own < end; own++) {
                load_floats(own->job, own->step->inputs[1], own->number * n_columns + column, 1, n,
                            products);
                for (size_t k = 0; k < n; k++)
                    products[k].f = (float)(products[k].f * items[k].f);
                fold_run(&own->fold, IR_SUM, GPUC_F32, products, n);
            }
            job_note_progress(job);
        }
        for (struct factor *own = factors; own < end; own++) {
            store_float(own->job, own->step->outputs[0], own->number * n_rows + row,
                        own->fold.value.f);
            own->fold = (struct fold){ 0 };
        }
    }
}

const struct interp_kind interp_product = { run_product, .runs_merged_jobs = true };

enum { TILE = 32 }; /* Each item that is loaded is used this many times. */

/* Where a square of the result starts. */
struct tile_place {
    uint64_t product, row, column;
};

static void multiply_tile(struct job *job, const struct ir_step *step, struct tile_place at)
{
    const struct ir_matmul *shape = &step->matmul;
    struct ir_matrix_strides a = ir_matmul_strides(step, 0), b = ir_matmul_strides(step, 1);
    size_t n_rows = min_u64(shape->n_rows - at.row, TILE);
    size_t n_columns = min_u64(shape->n_columns - at.column, TILE);
    union ir_scalar left[TILE], right[TILE] = { 0 };
    double sums[TILE][TILE] = { 0 };

    for (uint64_t k = 0; k < shape->n_inner; k++) {
        load_floats(job, step->inputs[0], at.product * a.matrix + at.row * a.row + k * a.column,
                    a.row, n_rows, left);
        load_floats(job, step->inputs[1], at.product * b.matrix + k * b.row + at.column * b.column,
                    b.column, n_columns, right);
        for (size_t i = 0; i < n_rows; i++)
            for (size_t j = 0; j < TILE; j++)
                sums[i][j] += left[i].f * right[j].f;
        if (k % TILE == 0)
            job_note_progress(job);
    }
    for (size_t i = 0; i < n_rows; i++) {
        uint64_t first = (at.product * shape->n_rows + at.row + i) * shape->n_columns + at.column;

        for (size_t j = 0; j < n_columns; j++)
            store_float(job, step->outputs[0], first + j, sums[i][j]);
    }
}

static void run_matmul(struct job *job, const struct ir_step *step, void *memory)
{
    struct tile_place at;

    (void)memory;
    for (at.product = 0; at.product < step->matmul.n_products; at.product++)
        for (at.row = 0; at.row < step->matmul.n_rows; at.row += TILE)
            for (at.column = 0; at.column < step->matmul.n_columns; at.column += TILE)
                multiply_tile(job, step, at);
}

const struct interp_kind interp_matmul = { run_matmul };
