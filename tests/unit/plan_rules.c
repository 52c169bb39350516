/* The promises that a stage makes to backends and the engine. The interpreter needs only some. */
#include "ir/ops.h"
#include "plan_rig.h"
#include "support/require.h"
#include "wire/type.h"

static const struct plan_buffer *live_buffer(const struct plan_stage *stage, uint16_t buffer)
{
    REQUIRE(buffer < stage->n_buffers && !stage->buffers[buffer].dead);
    return &stage->buffers[buffer];
}

/* A gather's own reach shows only when it runs. */
static const struct plan_buffer *check_access(const struct plan_stage *stage,
                                              const struct ir_tree *tree, uint16_t index,
                                              gpuc_dtype dtype)
{
    REQUIRE(index < tree->n_accesses && dtype_bytes(dtype));

    const struct ir_access *access = &tree->accesses[index];
    const struct plan_buffer *buffer = live_buffer(stage, access->buffer);
    int64_t size = (int64_t)dtype_bytes(dtype);
    int64_t least = access->offset;
    int64_t most = access->offset;

    REQUIRE(access->unaligned || access->offset % size == 0);
    for (uint32_t axis = 0; axis < tree->ndim; axis++) {
        int64_t reach = access->strides[axis] * (int64_t)(tree->shape[axis] - 1);

        *(reach < 0 ? &least : &most) += reach;
        REQUIRE(access->unaligned || access->strides[axis] % size == 0);
    }
    REQUIRE(least >= 0 && (uint64_t)(most + size) <= buffer->size_bytes);
    return buffer;
}

static void check_node(const struct plan_stage *stage, const struct ir_tree *tree,
                       const struct ir_node *node, const gpuc_dtype args[3])
{
    const struct ir_op_info *info = ir_op_info(node->op);

    REQUIRE(dtype_bytes(node->dtype));
    switch (node->op) {
    case IR_LOAD:
        REQUIRE(check_access(stage, tree, node->access, node->dtype)->role != PLAN_RESULT);
        REQUIRE(!args[0] || args[0] == GPUC_I64);
        break;
    case IR_CONSTANT:
        REQUIRE(!args[0]);
        break;
    case IR_IOTA:
        REQUIRE(node->dtype == GPUC_I64 && node->access < tree->n_accesses);
        break;
    case IR_INDEX:
        REQUIRE((args[0] == GPUC_I64 || args[0] == GPUC_U64) && args[1] == GPUC_I64);
        REQUIRE(node->site);
        break;
    case IR_CAST:
        REQUIRE(args[0] && args[0] != node->dtype && !args[1]);
        break;
    case IR_WHERE:
        REQUIRE(args[0] == GPUC_BOOL && args[1] == node->dtype && args[2] == node->dtype);
        break;
    default:
        REQUIRE(args[0] && info->takes & dtype_info(args[0])->kind);
        REQUIRE(!dtype_info(args[0])->storage_only);
        REQUIRE(args[1] == (info->n_args == 2 ? args[0] : 0));
        REQUIRE(node->dtype == (info->gives_bool ? GPUC_BOOL : args[0]));
    }
}

static void check_store(const struct plan_stage *stage, const struct ir_step *step,
                        const struct ir_store *store)
{
    const struct ir_tree *tree = &step->tree;
    const struct ir_access *access = &tree->accesses[store->access];
    const struct plan_buffer *buffer = check_access(stage, tree, store->access, store->dtype);
    gpuc_dtype dtype = tree->nodes[store->node].dtype;
    uint32_t n_folded = step->kind == IR_STEP_REDUCE ? step->reduce.n_axes : 0;
    bool scatters = step->kind == IR_STEP_SCATTER;

    REQUIRE(buffer->role != PLAN_OPERAND || stage->n_overwrites);
    REQUIRE(step->kind == IR_STEP_MAP || scatters || !dtype_info(dtype)->storage_only);
    REQUIRE(step->kind == IR_STEP_REDUCE || store->dtype == dtype);
    if (step->kind == IR_STEP_REDUCE &&
        (step->reduce.reducer == IR_SUM || step->reduce.reducer == IR_PROD))
        REQUIRE(dtype_is_float(dtype) || dtype == GPUC_I64 || dtype == GPUC_U64);
    for (uint32_t axis = 0; axis < tree->ndim && !scatters; axis++)
        REQUIRE((access->strides[axis] == 0) == (axis + n_folded >= tree->ndim));

    for (const struct ir_node *node = tree->nodes; node < tree->nodes + tree->n_nodes; node++) {
        if (node->op != IR_LOAD || tree->accesses[node->access].buffer != access->buffer)
            continue;
        REQUIRE(step->kind == IR_STEP_MAP && node->args[0] == IR_NONE);
        REQUIRE(tree->accesses[node->access].offset == access->offset);
        for (uint32_t axis = 0; axis < tree->ndim; axis++)
            REQUIRE(tree->accesses[node->access].strides[axis] == access->strides[axis]);
    }
}

static void check_tree(const struct plan_stage *stage, const struct ir_step *step)
{
    const struct ir_tree *tree = &step->tree;
    bool used[IR_MAX_NODES] = { false };

    REQUIRE(tree->n_nodes <= IR_MAX_NODES && tree->n_accesses <= IR_MAX_ACCESSES);
    REQUIRE(tree->ndim <= IR_MAX_DIMS);
    for (uint32_t axis = 0; axis < tree->ndim; axis++)
        REQUIRE(tree->shape[axis] > 1);
    for (size_t i = 0; i < tree->n_stores; i++) {
        if (tree->stores[i].access != IR_NONE)
            check_store(stage, step, &tree->stores[i]);
        used[tree->stores[i].node] = true;
    }
    for (size_t i = tree->n_nodes; i-- > 0;) {
        const struct ir_node *node = &tree->nodes[i];
        gpuc_dtype args[3] = { 0 };

        REQUIRE(used[i]);
        for (size_t k = 0; k < 3 && node->args[k] != IR_NONE; k++) {
            REQUIRE(node->args[k] < i);
            used[node->args[k]] = true;
            args[k] = tree->nodes[node->args[k]].dtype;
        }
        check_node(stage, tree, node, args);
    }
}

static const struct plan_buffer *check_span(const struct plan_stage *stage, struct ir_span span)
{
    const struct plan_buffer *buffer = live_buffer(stage, span.buffer);

    REQUIRE(dtype_bytes(span.dtype));
    REQUIRE(span.offset % dtype_bytes(span.dtype) == 0);
    REQUIRE(span.offset + span.n_items * dtype_bytes(span.dtype) <= buffer->size_bytes);
    return buffer;
}

static void check_step(const struct plan_stage *stage, const struct ir_step *step)
{
    REQUIRE(step->tree.n_nodes || step->inputs[0].n_items);
    check_tree(stage, step);
    for (const struct ir_span *in = step->inputs; in < step->inputs + IR_MAX_SPANS; in++)
        if (in->n_items)
            REQUIRE(check_span(stage, *in)->role != PLAN_RESULT);
    for (const struct ir_span *out = step->outputs; out < step->outputs + IR_MAX_SPANS; out++) {
        if (!out->n_items)
            continue;

        enum plan_role role = check_span(stage, *out)->role;
        REQUIRE(role == PLAN_DEVICE || (role == PLAN_RESULT && step->kind == IR_STEP_TOPK));
        for (const struct ir_span *in = step->inputs; in < step->inputs + IR_MAX_SPANS; in++)
            REQUIRE(!in->n_items || in->buffer != out->buffer);
    }
}

static void check_assignment(const struct plan_stage *stage, const struct plan_assignment *at)
{
    REQUIRE(!at->value.data && (at->value.buffer == IR_NONE) == !type_bytes(&at->value.type));
    if (at->value.buffer == IR_NONE)
        return;

    const struct plan_buffer *buffer = live_buffer(stage, at->value.buffer);
    REQUIRE(buffer->role == PLAN_DEVICE && buffer->size_bytes == type_bytes(&at->value.type));
    for (const struct plan_assignment *other = stage->assignments; other < at; other++)
        REQUIRE(other->value.buffer != at->value.buffer && other->symbol != at->symbol);
}

void stage_check_rules(const struct plan_stage *stage)
{
    REQUIRE(live_buffer(stage, IR_REPORT_BUFFER)->role == PLAN_REPORT);
    for (size_t i = 0; i < stage->n_overwrites; i++) {
        const struct plan_overwrite *at = &stage->overwrites[i];

        REQUIRE(!at->alone || (stage->last && stage->n_overwrites == 1 && !stage->n_results));
        REQUIRE(!at->n_pieces || live_buffer(stage, at->places)->size_bytes == at->n_pieces * 8);
    }
    for (size_t i = 0; i < stage->ir.n_steps; i++)
        check_step(stage, &stage->ir.steps[i]);
    for (size_t i = 0; i < stage->n_assignments; i++)
        check_assignment(stage, &stage->assignments[i]);
    for (size_t i = 0; i < stage->n_results; i++) {
        const struct plan_value *value = &stage->results[i];

        if (value->buffer != IR_NONE)
            REQUIRE(live_buffer(stage, value->buffer)->size_bytes >= type_bytes(&value->type));
    }
}
