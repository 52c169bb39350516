/* The interpreter's product of a matrix and a vector. Merged jobs share its loads. Any thread. */
#include "backend/cpu/fold.h"
#include "backend/cpu/ops.h"
#include "backend/cpu/step.h"
#include "ir/merging.h"
#include "wire/type.h"

/* Loads `n` items of a span, from item `first` on, as doubles. */
static void load_floats(const struct job *job, struct ir_span span, uint64_t first, size_t n,
                        union ir_scalar *out)
{
    uint64_t item_bytes = dtype_bytes(span.dtype);

    for (size_t k = 0; k < n; k++)
        out[k].u = span.offset + (first + k) * item_bytes;
    block_load(span.dtype, job_buffer(job, span.buffer), out, out, n);
    for (size_t k = 0; k < n && !dtype_is_float(span.dtype); k++)
        out[k] = ir_scalar_convert(span.dtype, GPUC_F64, out[k]);
}

static void run_product(struct job *job, const struct ir_step *step, void *memory)
{
    size_t place = (size_t)(step - job->stage->steps);
    uint64_t n_rows = step->outputs[0].n_items, n_columns = step->inputs[1].n_items;
    union ir_scalar items[BLOCK_POINTS], products[BLOCK_POINTS];
    struct fold folds[IR_MAX_MERGED], *fold;
    const struct job *own;

    (void)memory;
    for (uint64_t row = 0; row < n_rows; row++) {
        for (own = job, fold = folds; own; own = own->merged)
            *fold++ = (struct fold){ 0 };

        for (uint64_t column = 0; column < n_columns; column += BLOCK_POINTS) {
            size_t n = min_u64(n_columns - column, BLOCK_POINTS);

            load_floats(job, step->inputs[0], row * n_columns + column, n, items);
            for (own = job, fold = folds; own; own = own->merged) {
                load_floats(own, own->stage->steps[place].inputs[1], column, n, products);
                for (size_t k = 0; k < n; k++)
                    products[k].f = (float)(products[k].f * items[k].f);
                fold_run(fold++, IR_SUM, GPUC_F32, products, n);
            }
            job_note_progress(job);
        }

        for (own = job, fold = folds; own; own = own->merged) {
            struct ir_span out = own->stage->steps[place].outputs[0];
            union ir_scalar sum = ir_scalar_convert(GPUC_F64, out.dtype, fold++->value);
            union ir_scalar offset = { .u = out.offset + row * dtype_bytes(out.dtype) };

            block_store(out.dtype, job_buffer(own, out.buffer), &offset, &sum, 1);
        }
    }
}

const struct interp_kind interp_product = { run_product, .runs_merged_jobs = true };
