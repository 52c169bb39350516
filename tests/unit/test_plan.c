/* What the planner makes of programs: how far they fuse, and what memory they take. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "ir/scalar.h"
#include "plan_rig.h"
#include "support/heap_faults.h"

/* Over all stages. `steps` has a letter for each kind of step, and a bar after each stage. */
struct outline {
    char steps[600];
    size_t n_loads, n_device, n_results, n_dead;
    uint64_t device_bytes, form, cost;
    uint64_t overwritten_bytes;
};

static void outline_tree(struct outline *outline, const struct ir_tree *tree)
{
    outline->form = outline->form * 31 + tree->ndim;
    for (const struct ir_node *node = tree->nodes; node < tree->nodes + tree->n_nodes; node++) {
        outline->n_loads += node->op == IR_LOAD;
        outline->form = ((outline->form * 31 + node->op) * 31 + node->dtype) * 31 + node->args[1];
    }
}

static void outline_stage(const struct plan_stage *stage, void *context)
{
    struct outline *outline = context;
    char *end = strchr(outline->steps, '\0');

    for (size_t i = 0; i < stage->ir.n_steps; i++) {
        *end++ = "MRBWPXCSTNF"[stage->ir.steps[i].kind];
        if (stage->ir.steps[i].tree.n_nodes)
            outline_tree(outline, &stage->ir.steps[i].tree);
    }
    *end = stage->last ? '\0' : '|';
    outline->cost = stage->ir.cost;
    for (size_t i = 0; i < stage->n_overwrites; i++) {
        const struct plan_overwrite *at = &stage->overwrites[i];

        outline->overwritten_bytes +=
            at->n_pieces ? at->n_pieces * at->piece_bytes : at->size_bytes;
    }
    for (size_t i = 0; stage->last && i < stage->n_buffers; i++) {
        const struct plan_buffer *buffer = &stage->buffers[i];

        outline->n_results += buffer->role == PLAN_RESULT;
        outline->n_device += buffer->role == PLAN_DEVICE;
        outline->n_dead += buffer->dead;
        outline->device_bytes += buffer->role == PLAN_DEVICE ? buffer->size_bytes : 0;
    }
}

static struct outline outline_ending(const char *text, gpuc_status expected)
{
    struct outline outline = { 0 };
    struct rig rig = { .on_stage = outline_stage, .context = &outline };
    gpuc_status st = rig_run(&rig, text, strlen(text));

    if (st != expected)
        fail_msg("%s ends in %s: %s", text, status_name(st), rig.err.message);
    return outline;
}

static struct outline outline_of(const char *text)
{
    return outline_ending(text, GPUC_OK);
}

static void elementwise_work_is_one_pass_that_loads_each_operand_once(void **state)
{
    struct outline outline = outline_of("z = sqrt(x*x + y*y) * 0.5 + 1");

    (void)state;
    assert_string_equal(outline.steps, "M");
    assert_int_equal(outline.n_loads, 2);
    assert_int_equal(outline.n_device, 1);
}

static void reductions_and_views_take_no_temporary(void **state)
{
    static const char *const programs[] = {
        "sum((x - y)**2)",
        "m @ q",
        "linalg.norm(x - y)",
        "linalg.norm(v.astype(f64), axis=1)",
        "_d = x - y; max(_d * _d)",
        "sum(p['pos'].T[::-1], axis=1)",
        "sum(v[i] * 2)",
        "argmin((x * 2).reshape(4, 10)[1:, ::3], axis=0)",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(programs); i++) {
        struct outline outline = outline_of(programs[i]);

        assert_string_equal(outline.steps, "R");
        assert_int_equal(outline.n_device, 0);
        assert_int_equal(outline.n_results, 1);
    }
}

static void rows_go_from_the_operand_straight_to_the_new_value(void **state)
{
    (void)state;
    assert_string_equal(outline_of("z = sort(x)").steps, "S");
    assert_string_equal(outline_of("z = cumsum(x[4:])").steps, "C");
    assert_string_equal(outline_of("topk(m @ q, 2)").steps, "RT");
    assert_string_equal(outline_of("p[argsort(p['fit'])]").steps, "MSM");
    assert_int_equal(outline_of("z = sort(x)").n_device, 1);
}

static void constants_and_lengths_are_no_part_of_a_form(void **state)
{
    (void)state;
    assert_int_equal(outline_of("x * 2 + 2").form, outline_of("x[:9] * 1 + k").form);
    assert_int_equal(outline_of("arange(9)").form, outline_of("arange(50, 3, -7)").form);
    assert_int_equal(outline_of("x ** 2").form, outline_of("x * x").form);
    assert_int_not_equal(outline_of("x * 2").form, outline_of("x + 2").form);
}

static void what_is_used_many_times_is_computed_once(void **state)
{
    (void)state;
    assert_string_equal(outline_of("m @ exp(q)").steps, "MR");
    assert_string_equal(outline_of("r * 2").steps, "M");
    assert_string_equal(outline_of("sum(r[:, None] * x)").steps, "MR");
    assert_string_equal(outline_of("sort(r)").steps, "MS");
    assert_string_equal(outline_of("_m = x > 1; x[_m], y[_m]").steps, "MRM|NMM");
}

static void a_mapped_vector_is_copied_only_for_a_step_that_reads_it_twice(void **state)
{
    (void)state;
    assert_string_equal(outline_of("sort(x)").steps, "S");
    assert_string_equal(outline_of("sort(w)").steps, "MS");
    assert_string_equal(outline_of("topk(w, 3)").steps, "MT");
    assert_string_equal(outline_of("sum(w * w)").steps, "R");
}

static void dead_temporaries_are_used_again_or_let_go(void **state)
{
    (void)state;
    assert_int_equal(outline_of("z = sort(-sort(-sort(-sort(-x))))").device_bytes, 2 * 40 * 4);
    assert_int_equal(outline_of("y[:argmax(sort(-x))]").n_dead, 3);
}

static void a_write_in_place_begins_a_stage(void **state)
{
    (void)state;
    assert_string_equal(outline_of("x[:] = x * 2 + y").steps, "M");
    assert_string_equal(outline_of("x[:] = a * 2").steps, "M");
    assert_string_equal(outline_of("x[1:] = a[:-1]").steps, "M|M");
    assert_string_equal(outline_of("x[:7] = y[i]").steps, "M|M");
    assert_string_equal(outline_of("_t = y[i]; x[0] = 1").steps, "R|M");
}

static void writes_with_no_work_between_them_share_a_stage(void **state)
{
    (void)state;
    assert_string_equal(outline_of("x[3] += 1; x[5] -= 1; y *= 2; sum(x)").steps, "MMMR");
    assert_string_equal(outline_of("_t = x[3]; x[3] = x[5]; y[5] = _t").steps, "MM|MM");
}

static void indices_are_sorted_only_where_their_order_matters(void **state)
{
    (void)state;
    assert_string_equal(outline_of("x[i] = y[:7]").steps, "MMSW|W");
    assert_string_equal(outline_of("x[i] = 0").steps, "MM|W");
    assert_string_equal(outline_of("x[i] += 1").steps, "MMM|W");
    assert_null(strchr(outline_of("x[b] = y[b]").steps, 'S'));
}

static void a_write_says_that_it_overwrites_little_more_than_its_target(void **state)
{
    (void)state;
    assert_int_equal(outline_of("x[i] = 0").overwritten_bytes, 7 * 4);
    assert_int_equal(outline_of("x[9:4:-1] = 0").overwritten_bytes, 5 * 4);
    assert_int_equal(outline_of("x[::20] = 0").overwritten_bytes, 2 * 4);
    assert_int_equal(outline_of("v[i[:2], ::-1] = 0").overwritten_bytes, 2 * 3 * 8);
    assert_int_equal(outline_of("p['pos'][i[:2]] = 0").overwritten_bytes, 2 * 3 * 4);
}

static void a_temporary_is_copied_once_for_all_its_writes(void **state)
{
    (void)state;
    assert_string_equal(outline_of("_t = x * 2; _t[0] = 1; _t[i] = 2; _t").steps, "MMMW");
    assert_string_equal(outline_of("_t = x * 2; _t += 1; _t *= y; sum(_t)").steps, "R");
}

static void a_check_runs_apart_only_if_no_step_has_made_it(void **state)
{
    (void)state;
    assert_string_equal(outline_of("x[i] + 1").steps, "M");
    assert_string_equal(outline_of("x[i][:2]").steps, "MR");
    assert_string_equal(outline_of("cross(v[i], v[i + 1])").steps, "MM");
}

static void a_product_with_a_vast_inner_axis_is_shared_out_as_a_sum(void **state)
{
    struct outline shorter = outline_ending("ones((2, 2**27)) @ ones((2**27, 2))", GPUC_E_QUOTA);
    struct outline vast = outline_ending("ones((2, 2**28)) @ ones((2**28, 2))", GPUC_E_QUOTA);

    (void)state;
    assert_null(strchr(shorter.steps, 'R'));
    assert_string_equal(vast.steps, "R");
}

static void cost_saturates(void **state)
{
    (void)state;
    assert_true(outline_ending("sum(sin(arange(2**59)) ** 3)", GPUC_E_QUOTA).cost == UINT64_MAX);
}

static uint64_t bits_of(gpuc_dtype dtype, double value)
{
    return ir_scalar_to_bits(dtype, (union ir_scalar){ .f = value });
}

static void every_narrow_float_survives_a_round_trip_and_ties_go_to_even(void **state)
{
    unsigned n_types = 0;

    (void)state;
    for (gpuc_dtype dtype = 0; (dtype = dtype_next(dtype));) {
        if (!dtype_is_float(dtype) || dtype_bytes(dtype) > 2)
            continue;
        n_types++;
        for (uint64_t bits = 0; bits + 1 < bits_of(dtype, 1e300); bits++) {
            double low = ir_scalar_from_bits(dtype, bits).f;
            double gap = ir_scalar_from_bits(dtype, bits + 1).f - low;

            assert_int_equal(bits_of(dtype, -low), bits | 1U << (8 * dtype_bytes(dtype) - 1));
            assert_int_equal(bits_of(dtype, low + gap * 0.5), bits + bits % 2);
            assert_int_equal(bits_of(dtype, low + gap * 0.500000001), bits + 1);
        }
    }
    assert_true(n_types >= 2);
}

static unsigned allocations_left; /* Until the one that fails, if not 0. */

bool heap_fault_fires(const char *call)
{
    (void)call;
    return allocations_left && --allocations_left == 0;
}

static void any_allocation_may_fail(void **state)
{
    static const char text[] = "z = unique(x[x > 0] * 2); histogram(z, 3), p[i]['pos'], std(v)";

    (void)state;
    for (unsigned step = 1;; step++) {
        struct rig rig = { 0 };

        allocations_left = step;
        gpuc_status st = rig_run(&rig, text, strlen(text));
        bool fired = allocations_left == 0;

        allocations_left = 0;
        assert_int_equal(st, fired ? GPUC_E_NO_MEMORY : GPUC_OK);
        if (!fired) {
            assert_true(step > 20);
            return;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_work_is_one_pass_that_loads_each_operand_once),
        cmocka_unit_test(reductions_and_views_take_no_temporary),
        cmocka_unit_test(rows_go_from_the_operand_straight_to_the_new_value),
        cmocka_unit_test(constants_and_lengths_are_no_part_of_a_form),
        cmocka_unit_test(what_is_used_many_times_is_computed_once),
        cmocka_unit_test(a_mapped_vector_is_copied_only_for_a_step_that_reads_it_twice),
        cmocka_unit_test(dead_temporaries_are_used_again_or_let_go),
        cmocka_unit_test(a_write_in_place_begins_a_stage),
        cmocka_unit_test(writes_with_no_work_between_them_share_a_stage),
        cmocka_unit_test(indices_are_sorted_only_where_their_order_matters),
        cmocka_unit_test(a_write_says_that_it_overwrites_little_more_than_its_target),
        cmocka_unit_test(a_temporary_is_copied_once_for_all_its_writes),
        cmocka_unit_test(a_check_runs_apart_only_if_no_step_has_made_it),
        cmocka_unit_test(a_product_with_a_vast_inner_axis_is_shared_out_as_a_sum),
        cmocka_unit_test(cost_saturates),
        cmocka_unit_test(every_narrow_float_survives_a_round_trip_and_ties_go_to_even),
        cmocka_unit_test(any_allocation_may_fail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
