/* An eval's start: what each identifier stands for, and whether the caller may use it so. */
#include <stdlib.h>

#include "engine/eval_op.h"

static gpuc_status eval_blame(struct eval *op, size_t symbol, gpuc_status st)
{
    if (st != GPUC_OK)
        program_point_at(op->program, symbol, op->task->err);
    return st;
}

static unsigned symbol_intents(const struct symbol *symbol)
{
    return (symbol->read ? INTENT_READ : 0) | (symbol->assigned ? INTENT_REPLACE : 0) |
           (symbol->in_place ? INTENT_OVERWRITE : 0);
}

static const struct binding *binding_find(const struct evaluation *evaluation,
                                          const char *identifier)
{
    for (size_t i = 0; i < evaluation->n_bindings; i++)
        if (strcmp(evaluation->bindings[i].identifier, identifier) == 0)
            return &evaluation->bindings[i];
    return NULL;
}

static gpuc_status symbol_resolve(struct eval *op, const struct symbol *symbol,
                                  struct referent *referent)
{
    struct task *task = op->task;
    const char *identifier = symbol->identifier;
    const struct binding *binding = binding_find(&op->evaluation, identifier);

    *referent = (struct referent){ .binding = binding };
    if (binding && binding->operand.kind != OPERAND_NONE) {
        if (symbol->assigned || symbol->in_place)
            return error_set(task->err, GPUC_E_INVALID,
                             "cannot assign to '%s', which is bound to a value and not to a name",
                             identifier);
        return GPUC_OK;
    }
    referent->name =
        binding ? binding->name : (struct name){ task->caller->who.uid, identifier, identifier };
    txn_add(task->txn, &referent->name, symbol_intents(symbol));
    return name_check(referent->name.text, strlen(referent->name.text), task->err);
}

static gpuc_status vector_check_use(struct eval *op, const struct symbol *symbol,
                                    const struct referent *referent)
{
    struct task *task = op->task;
    unsigned access = ACCESS_READ | (symbol->in_place ? ACCESS_WRITE : 0);
    gpuc_status st = GPUC_OK;

    if (symbol->read)
        st = access_check_elements(&task->caller->who, &referent->name,
                                   referent->slot->update.before, access, task->err);
    if (st == GPUC_OK && (symbol->assigned || symbol->in_place))
        st = txn_check_replace(task->txn, referent->slot, op->evaluation.attributes);
    if (st != GPUC_OK || !symbol->assigned)
        return st;

    if (referent->slot->assigned)
        return error_set(task->err, GPUC_E_INVALID, "'%s' is assigned under two identifiers",
                         referent->name.spelling);
    referent->slot->assigned = true;
    return GPUC_OK;
}

static gpuc_status expectation_check(struct eval *op, const struct expectation *expectation)
{
    for (size_t i = 0; i < op->n_symbols; i++) {
        const struct referent *referent = &op->referents[i];

        if (referent->slot && strcmp(op->symbols[i].identifier, expectation->identifier) == 0)
            return version_check(op->task, &referent->name, referent->slot->update.before,
                                 (struct maybe){ true, expectation->version });
    }
    return error_set(op->task->err, GPUC_E_INVALID,
                     "'if_version' has '%s', which is no vector of the program",
                     expectation->identifier);
}

static gpuc_status eval_check(struct eval *op)
{
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; i < op->n_symbols; i++) {
        struct referent *referent = &op->referents[i];

        referent->slot = referent->name.text ? txn_slot(op->task->txn, &referent->name) : NULL;
        if (op->symbols[i].in_place)
            op->target = referent->slot;
    }
    for (size_t i = 0; st == GPUC_OK && i < op->evaluation.n_expectations; i++)
        st = expectation_check(op, &op->evaluation.expectations[i]);
    for (size_t i = 0; st == GPUC_OK && i < op->n_symbols; i++)
        if (op->referents[i].slot)
            st = eval_blame(op, i, vector_check_use(op, &op->symbols[i], &op->referents[i]));
    return st;
}

static struct operand operand_of(const struct eval *op, const struct symbol *symbol,
                                 const struct referent *referent)
{
    if (!symbol->read)
        return (struct operand){ .kind = OPERAND_NONE };
    if (!referent->slot)
        return referent->binding->operand;
    return (struct operand){
        .kind = OPERAND_ARRAY,
        .type = referent->slot->update.before->type,
        .may_change = vector_is_exposed(referent->slot->update.before),
        .aliases_target = referent->slot == op->target && !symbol->in_place,
    };
}

static bool operand_is_bound_array(const struct eval *op, size_t symbol)
{
    return op->operands[symbol].kind == OPERAND_ARRAY && !op->referents[symbol].slot;
}

static gpuc_status bound_uploaded(struct task *task)
{
    struct eval *op = task->op;

    op->bound_address = hold_address(&op->bound);
    return task_take_slice(task, sizeof(struct ir_report), eval_run);
}

static gpuc_status bound_upload(struct task *task)
{
    struct eval *op = task->op;

    return task_move(task, JOB_UPLOAD, hold_address(&op->bound), task->slice.address,
                     op->bound_bytes, bound_uploaded);
}

/* Large arrays go on to the device, since the slice would be held all through the wait for it. */
static gpuc_status eval_fill_slice(struct task *task)
{
    struct eval *op = task->op;
    bool stay = op->bound_bytes <= EVAL_HOST_BYTES;

    for (size_t i = 0; i < op->n_symbols; i++) {
        if (!operand_is_bound_array(op, i))
            continue;

        uint64_t size_bytes = type_bytes(&op->operands[i].type);
        memcpy(task->slice.host + op->referents[i].offset, op->referents[i].binding->data,
               size_bytes);
        transfer_count_up(task, ROAD_INLINE, size_bytes);
        op->operands[i].in_host_memory = stay;
    }
    op->bound_address = task->slice.address;
    return stay
               ? task_then(task, eval_run)
               : task_acquire(task, op->bound_bytes, task->caller->quota, &op->bound, bound_upload);
}

/* Drafted early, so that nothing but the device can fail once the elements start to change. */
static gpuc_status eval_draft_target(struct eval *op)
{
    struct txn *txn = op->task->txn;
    gpuc_status st = txn_derive(txn, op->target, op->target->update.before);
    if (st != GPUC_OK)
        return st;

    txn_new_version(txn, op->target);
    return txn_set_attributes(txn, op->target, op->evaluation.attributes);
}

static gpuc_status eval_gather(struct task *task)
{
    struct eval *op = task->op;

    gpuc_status st = eval_check(op);
    if (st == GPUC_OK && op->target)
        st = eval_draft_target(op);
    if (st != GPUC_OK)
        return st;

    op->bound_bytes = sizeof(struct ir_report);
    for (size_t i = 0; i < op->n_symbols; i++) {
        op->operands[i] = operand_of(op, &op->symbols[i], &op->referents[i]);
        if (operand_is_bound_array(op, i)) {
            op->referents[i].offset = round_up(op->bound_bytes, IR_BUFFER_ALIGN);
            op->bound_bytes = op->referents[i].offset + type_bytes(&op->operands[i].type);
        }
    }
    op->plan = plan_new(op->program, op->operands);
    return op->plan ? task_take_slice(task, op->bound_bytes, eval_fill_slice)
                    : error_no_memory(task->err);
}

static void eval_deinit(struct task *task)
{
    struct eval *op = task->op;

    eval_release_buffers(op);
    hold_release(&op->bound);
    plan_free(op->plan);
    free(op->operands);
    free(op->referents);
    program_unref(op->program);
}

gpuc_status eval_start(struct task *task, const struct evaluation *evaluation,
                       const struct eval_answers *answers)
{
    struct eval first = { .task = task, .evaluation = *evaluation, .answers = answers };
    struct eval *op = task_begin_op(task, &first, sizeof first, eval_deinit);
    if (!op)
        return error_no_memory(task->err);

    gpuc_status st = program_cache_get(&task_engine(task)->programs, evaluation->program.data,
                                       evaluation->program.size, &op->program, task->err);
    if (st != GPUC_OK)
        return st;

    op->symbols = program_symbols(op->program, &op->n_symbols);
    op->referents = reallocarray(NULL, op->n_symbols + 1, sizeof *op->referents);
    op->operands = reallocarray(NULL, op->n_symbols + 1, sizeof *op->operands);
    st = op->referents && op->operands ? txn_new(task, op->n_symbols) : error_no_memory(task->err);
    for (size_t i = 0; st == GPUC_OK && i < op->n_symbols; i++)
        st = eval_blame(op, i, symbol_resolve(op, &op->symbols[i], &op->referents[i]));
    return st == GPUC_OK ? txn_open(task->txn, eval_gather) : st;
}
