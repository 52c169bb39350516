#include "expr/plan/sequence.h"

#include "expr/limits.h"

static _Noreturn void fail_size(struct plan *plan)
{
    plan_fail(plan, GPUC_E_LIMIT,
              "a tuple or a list has at most %d items in all, and nests at most %d deep",
              EXPR_MAX_ITEMS, GPUC_MAX_DIMS);
}

/* The bounds keep every later walk through the items short. */
static size_t count_items(struct plan *plan, const struct value *items, size_t n, size_t depth)
{
    size_t total = n;

    plan_charge(plan, n);
    for (size_t i = 0; i < n && total <= EXPR_MAX_ITEMS && depth <= GPUC_MAX_DIMS; i++)
        if (value_has_items(items[i]))
            total += count_items(plan, items[i].items, items[i].n_items, depth + 1);
    if (total > EXPR_MAX_ITEMS || depth > GPUC_MAX_DIMS)
        fail_size(plan);
    return total;
}

static struct value *items_new(struct plan *plan, size_t n)
{
    struct value *items = plan_alloc(plan, (n + 1) * sizeof *items);

    items[n].kind = VALUE_ABSENT; /* See sequence_array. */
    return items;
}

static struct value sequence_of(struct plan *plan, enum value_kind kind, const struct value *items,
                                size_t n)
{
    count_items(plan, items, n, 1);
    return (struct value){ kind, .items = items, .n_items = n };
}

struct value value_collect(struct plan *plan, enum value_kind kind, const struct value *items,
                           size_t n)
{
    struct value *copy = items_new(plan, n);

    for (size_t i = 0; i < n; i++)
        copy[i] = items[i];
    return sequence_of(plan, kind, copy, n);
}

struct value value_pair(struct plan *plan, struct array *first, struct array *second)
{
    struct value items[] = { value_of_array(first), value_of_array(second) };

    return value_collect(plan, VALUE_TUPLE, items, 2);
}

static struct value sequence_join(struct plan *plan, struct value a, struct value b)
{
    size_t n = a.n_items + b.n_items;
    struct value *items = items_new(plan, n);

    for (size_t i = 0; i < n; i++)
        items[i] = i < a.n_items ? a.items[i] : b.items[i - a.n_items];
    return sequence_of(plan, a.kind, items, n);
}

static struct value sequence_repeat(struct plan *plan, struct value sequence, wide_int times)
{
    if (sequence.n_items && times > EXPR_MAX_ITEMS / sequence.n_items)
        fail_size(plan);

    size_t n = times > 0 ? sequence.n_items * (size_t)times : 0;
    struct value *items = items_new(plan, n);
    for (size_t i = 0; i < n; i++)
        items[i] = sequence.items[i % sequence.n_items];
    return sequence_of(plan, sequence.kind, items, n);
}

struct value sequence_apply(struct plan *plan, enum ir_op op, struct value a, struct value b)
{
    if (op == IR_ADD && a.kind == b.kind)
        return sequence_join(plan, a, b);
    if (op == IR_MULTIPLY && b.kind == VALUE_INT)
        return sequence_repeat(plan, a, b.integer);
    if (op == IR_MULTIPLY && a.kind == VALUE_INT)
        return sequence_repeat(plan, b, a.integer);
    plan_fail(plan, GPUC_E_TYPE, "%s is not defined on a tuple or a list; make it an array first",
              ir_op_info(op)->name);
}
