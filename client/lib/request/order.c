/* Keeps the reads of a result's values ahead of later ops; see order.h. */
#include "lib/request/order.h"

static bool goes_ahead(const struct op *op)
{
    const struct held_value *value = value_of(op->request.fields.value);

    return value && CONTAINER_OF(value->owner, struct request_result, handout)->is_read_next;
}

void order_insert(struct op_queue *ops, struct op *op)
{
    struct op *later = NULL;

    op->result->is_read_next = op->request.fields.flags & GPUC_READ_NEXT;
    if (goes_ahead(op))
        TAILQ_FOREACH(later, ops, entry)
            if (later->state == OP_QUEUED && !goes_ahead(later))
                break;
    if (later)
        TAILQ_INSERT_BEFORE(later, op, entry);
    else
        TAILQ_INSERT_TAIL(ops, op, entry);
}

bool order_expects_reads(const struct op *op)
{
    /* A read has the flag if more are to follow it. */
    return op->result->is_read_next &&
           (op->state != OP_DONE || op->result->has_values || op->request.fields.value);
}

/* Values that came with the reply are copies, which no write can change. */
static bool has_only_copies(const struct op *op)
{
    return op->state == OP_DONE && !op->result->has_handles && !op->request.fields.value;
}

static bool reads_vector(const struct checked_request *request)
{
    for (size_t i = 0; i < request->n_parts; i++)
        if (request->parts[i].method->gives_elements)
            return true;
    return false;
}

static bool may_write_in_place(const struct checked_request *request)
{
    for (size_t i = 0; request->writes && i < request->n_parts; i++) {
        enum method_id id = request->parts[i].method->id;

        if (id == METHOD_WRITE || id == METHOD_RESIZE || id == METHOD_COMMIT || id == METHOD_EVAL)
            return true;
    }
    return false;
}

bool order_holds_back(const struct op_queue *ops, const struct op *op)
{
    bool waits = op->request.method->waits;

    if (!waits && !may_write_in_place(&op->request))
        return false;
    for (const struct op *earlier = TAILQ_FIRST(ops); earlier != op;
         earlier = TAILQ_NEXT(earlier, entry))
        if (order_expects_reads(earlier) &&
            (waits || (reads_vector(&earlier->request) && !has_only_copies(earlier))))
            return true;
    return false;
}

void order_release(struct op_queue *ops)
{
    struct op *op;

    TAILQ_FOREACH(op, ops, entry)
        op->result->is_read_next = false;
}
