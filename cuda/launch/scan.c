/* The steps that are one of CUB's scans: running results, and nonzero. Device thread. */
#include "launch/launch.h"
#include "wire/type.h"

static struct scratch_need scan_need(const struct ir_step *step)
{
    gpuc_dtype dtype = step->inputs[0].dtype;
    bool is_plain = step->rows.scan == IR_SUM && step->rows.n_rows == 1 && !step->inputs[1].n_items;
    cub_algorithm *scan = cub_scan(dtype_bytes(dtype), dtype_is_float(dtype), is_plain);

    return (struct scratch_need){ .algorithms = { scan } };
}

static enum cub_join join_of(const struct ir_step *step)
{
    enum ir_reducer scan = step->rows.scan;

    if (scan == IR_SUM || scan == IR_PROD)
        return scan == IR_SUM ? CUB_ADD : CUB_MULTIPLY;
    if (step->inputs[0].dtype == GPUC_I64)
        return scan == IR_MIN ? CUB_SIGNED_MINIMUM : CUB_SIGNED_MAXIMUM;
    return scan == IR_MIN ? CUB_MINIMUM : CUB_MAXIMUM;
}

static CUresult launch_scan(const struct launch *launch, const struct ir_step *step)
{
    struct cub_args args = {
        .n_items = step->inputs[0].n_items,
        .in = launch_address(launch, step->inputs[0]),
        .out = launch_address(launch, step->outputs[0]),
        .n_columns = ir_row_length(step),
        .heads = launch_address(launch, step->inputs[1]),
        .join = join_of(step),
    };

    return launch_cub(launch, scan_need(step).algorithms[0], 0, args);
}

const struct launcher launcher_scan = { launch_scan, scan_need };

static struct scratch_need nonzero_need(const struct ir_step *step)
{
    (void)step;
    return (struct scratch_need){ .algorithms = { cub_nonzero } };
}

static CUresult launch_nonzero(const struct launch *launch, const struct ir_step *step)
{
    struct cub_args args = {
        .n_items = step->inputs[0].n_items,
        .in = launch_address(launch, step->inputs[0]),
        .out = launch_address(launch, step->outputs[1]),
        .n_out = step->outputs[1].n_items,
    };

    /* If a mapper has changed the mask since it was counted, no old bytes may show through. */
    CUresult result = launch_clear(launch, step->outputs[1]);
    return result ? result : launch_cub(launch, cub_nonzero, 0, args);
}

const struct launcher launcher_nonzero = { launch_nonzero, nonzero_need };
