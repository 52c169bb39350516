#include "expr/plan/target.h"

#include "expr/plan/elementwise.h"
#include "expr/plan/emit.h"

/* The places of this many pieces fit in pinned memory, and so need none on the device. */
enum { HOST_PLACES = 4096 };

/* The access that loads a gather's offsets, or NULL for a view. */
static const struct ir_access *offsets_access(const struct array *target)
{
    return array_is_view(target) ? NULL : &target->accesses[target->nodes[0].access];
}

static bool is_index_axis(const struct array *target, uint32_t axis)
{
    return offsets_access(target) && offsets_access(target)->strides[axis];
}

/* An i64 array of this shape, whose one node has the access. */
static struct array *array_at(struct plan *plan, const gpuc_type *shape, enum ir_op op,
                              const struct ir_access *access)
{
    gpuc_type type = type_with_dtype(*shape, GPUC_I64);
    struct array *array = array_in_buffer(plan, &type, access->buffer);

    array->nodes[0].op = op;
    array->accesses[0].offset = access->offset;
    for (uint32_t axis = 0; axis < type.ndim; axis++)
        array->accesses[0].strides[axis] = access->strides[axis];
    return array;
}

/* It does not if the value changes with the indices only through the offsets, as in x[i] += 1. */
bool target_order_matters(const struct plan *plan, const struct array *target,
                          const struct array *value)
{
    const struct ir_access *offsets = offsets_access(target);

    if (!offsets || plan->buffers.items[offsets->buffer].distinct)
        return false;
    for (size_t i = 0; i < value->n_accesses; i++)
        for (uint32_t axis = 0; axis < target->type.ndim; axis++)
            if (is_index_axis(target, axis) && value->accesses[i].strides[axis] &&
                !access_equal(&value->accesses[i], offsets))
                return true;
    return false;
}

/* After a stable sort, an offset that equals the next one has a later twin. */
void target_skip_all_but_last(struct plan *plan, const struct array *target)
{
    uint16_t buffer = offsets_access(target)->buffer;
    uint64_t n = plan->buffers.items[buffer].size_bytes / sizeof(int64_t);
    gpuc_type all = type_of_vector(GPUC_I64, n), pairs = type_of_vector(GPUC_I64, n - 1);
    struct row_outputs sorted = emit_rows(plan, IR_STEP_SORT, array_in_buffer(plan, &all, buffer),
                                          n, false, WANT_VALUES | WANT_INDICES);

    struct array *has_twin =
        array_binary(plan, IR_EQUAL, array_slice(plan, sorted.values, 0, 0, n - 1),
                     array_slice(plan, sorted.values, 0, 1, n - 1));
    struct array *own =
        array_with(plan, IR_MULTIPLY, array_slice(plan, sorted.indices, 0, 0, n - 1),
                   value_of_int(sizeof(int64_t)));
    emit_scatter(plan, array_constant(plan, &pairs, (union ir_scalar){ .i = IR_SKIP }),
                 &(struct ir_access){ buffer },
                 array_where(plan, has_twin, value_of_array(own), value_of_int(IR_SKIP)));
}

void target_store(struct plan *plan, struct array *target, struct array *value)
{
    if (array_is_view(target))
        emit_stores(plan, &value, &target, 1);
    else
        emit_scatter(plan, value, target_access(target),
                     array_at(plan, &target->type, IR_LOAD, offsets_access(target)));
}

/* The bytes that some last axes of a target reach, around the element whose coordinates are 0. */
struct reach {
    uint32_t n_outer; /* The axes before those. */
    int64_t start;    /* From that element: 0 or less. */
    uint64_t size_bytes;
};

/* Takes in axes from the last, up to an axis of indices or one with gaps of over `gap_bytes`. */
static struct reach target_reach(const struct array *target, uint64_t gap_bytes)
{
    struct reach reach = { target->type.ndim, 0, type_item_bytes(&target->type) };

    for (; reach.n_outer && !is_index_axis(target, reach.n_outer - 1); reach.n_outer--) {
        int64_t stride = target_access(target)->strides[reach.n_outer - 1];
        int64_t span = stride * (int64_t)(target->type.shape[reach.n_outer - 1] - 1);

        if ((uint64_t)imaxabs(stride) > reach.size_bytes + gap_bytes)
            break;
        reach.start += span < 0 ? span : 0;
        reach.size_bytes += (uint64_t)imaxabs(span);
    }
    return reach;
}

/* A piece takes in any gap that is no larger than the place of one more piece. */
static struct reach target_piece(const struct array *target)
{
    return target_reach(target, sizeof(int64_t));
}

/* No failure can follow the only write of a program that has no other effect. */
static bool write_is_alone(const struct plan *plan)
{
    return plan->frame.next + 1 == plan->frame.program->n_instructions && !plan->has_written &&
           !plan->returned.n && !plan->assignments.n;
}

struct plan_overwrite target_overwrite(const struct plan *plan, const struct array *target,
                                       const struct array *places)
{
    const struct ir_access *access = target_access(target);
    const struct virtual_buffer *buffer = &plan->buffers.items[access->buffer];
    struct plan_overwrite overwrite = { buffer->symbol, 0, buffer->size_bytes, .places = IR_NONE,
                                        .alone = write_is_alone(plan) };

    if (array_is_view(target)) {
        struct reach hull = target_reach(target, INT64_MAX);

        overwrite.offset = (uint64_t)(access->offset + hull.start);
        overwrite.size_bytes = hull.size_bytes;
    }
    if (places) {
        overwrite.places = places->accesses[0].buffer;
        overwrite.n_pieces = type_items(&places->type);
        overwrite.piece_bytes = target_piece(target).size_bytes;
    }
    return overwrite;
}

struct array *target_places(struct plan *plan, const struct array *target)
{
    struct plan_overwrite hull = target_overwrite(plan, target, NULL);
    struct reach piece = target_piece(target);
    struct ir_access starts = *target_access(target);
    gpuc_type outer = type_with_dtype(target->type, GPUC_I64);

    outer.ndim = piece.n_outer;
    uint64_t n_pieces = type_items(&outer);
    if (n_pieces >= hull.size_bytes / (piece.size_bytes + sizeof(int64_t)))
        return NULL;
    /* A lone write to a view takes no device memory, so it works on a full device. */
    if (hull.alone && array_is_view(target) && n_pieces > HOST_PLACES)
        return NULL;

    starts.buffer = IR_NONE;
    starts.offset += piece.start;
    struct array *places = array_at(plan, &outer, IR_IOTA, &starts);
    if (!array_is_view(target))
        places = array_binary(plan, IR_ADD, places,
                              array_at(plan, &outer, IR_LOAD, offsets_access(target)));
    array_store(plan, places);

    /* Like a result, they are stored once, read only by the engine, and kept to the end. */
    plan->buffers.items[places->accesses[0].buffer].returned = true;
    return places;
}
