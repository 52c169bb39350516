#include "engine/eval/scope.h"

#include <stdlib.h>

#include "engine/eval/held.h"
#include "engine/residence.h"
#include "expr/parse/parser.h"

/* Add the place of the symbol in the program's text to an error about it. */
static gpuc_status blame_symbol(struct scope *scope, size_t symbol, gpuc_status st)
{
    if (st != GPUC_OK)
        program_point_at(scope->program, symbol, scope->txn->task->err);
    return st;
}

static const struct binding *binding_find(const struct params *params, const char *identifier)
{
    for (size_t i = 0; i < params->bindings.count; i++)
        if (strcmp(params->bindings.items[i].identifier, identifier) == 0)
            return &params->bindings.items[i];
    return NULL;
}

static unsigned symbol_intents(const struct symbol *symbol)
{
    return (symbol->read ? INTENT_READ : 0) | (symbol->assigned ? INTENT_REPLACE : 0) |
           (symbol->in_place ? INTENT_OVERWRITE : 0);
}

/* Waits. Finds what a symbol stands for: a bound value, or a name. */
static gpuc_status symbol_resolve(struct task *task, const struct params *params,
                                  const struct symbol *symbol, struct referent *referent)
{
    const char *identifier = symbol->identifier;
    const struct binding *binding = binding_find(params, identifier);

    *referent = (struct referent){ .binding = binding };
    if (binding && binding->operand.kind != OPERAND_NONE) {
        if (symbol->assigned || symbol->in_place)
            return error_set(task->err, GPUC_E_INVALID,
                             "cannot assign to '%s', which is bound to a value and not to a name",
                             identifier);
        return binding->handle.given ? held_value_find(task, binding, &referent->held) : GPUC_OK;
    }
    referent->name =
        binding ? binding->name : (struct name){ task->caller->who.uid, identifier, identifier };
    return name_check(referent->name.text, strlen(referent->name.text), task->err);
}

static gpuc_status condition_check(struct scope *scope, const struct version_condition *condition)
{
    struct task *task = scope->txn->task;

    for (size_t i = 0; i < scope->n_symbols; i++) {
        const struct referent *referent = &scope->referents[i];

        if (referent->slot && strcmp(scope->symbols[i].identifier, condition->identifier) == 0)
            return version_check(task, &referent->name, referent->vector,
                                 (struct maybe){ true, condition->version });
    }
    return error_set(task->err, GPUC_E_INVALID,
                     "'if_version' has '%s', which is no vector of the program",
                     condition->identifier);
}

static gpuc_status vector_check_use(struct txn *txn, const struct params *params,
                                    const struct symbol *symbol, const struct referent *referent)
{
    struct task *task = txn->task;
    unsigned access = ACCESS_READ | (symbol->in_place ? ACCESS_WRITE : 0);
    gpuc_status st = txn_check_locked(txn, referent->slot);

    if (st == GPUC_OK && symbol->read)
        st = access_check_elements(&task->caller->who, &referent->name, referent->vector, access,
                                   task->err);
    if (st == GPUC_OK && (symbol->assigned || symbol->in_place))
        st = txn_check_replace(txn, referent->slot, params);
    if (st != GPUC_OK || !symbol->assigned)
        return st;

    if (referent->slot->assigned)
        return error_set(task->err, GPUC_E_INVALID, "'%s' is assigned under two identifiers",
                         referent->name.spelling);
    referent->slot->assigned = true;
    return GPUC_OK;
}

static struct operand operand_of(const struct symbol *symbol, const struct referent *referent)
{
    if (!symbol->read)
        return (struct operand){ .kind = OPERAND_NONE };
    if (!referent->slot)
        return referent->binding->operand;
    return (struct operand){
        .kind = OPERAND_ARRAY,
        .type = referent->vector->type,
        .may_change = vector_is_exposed(referent->vector),
    };
}

/* Tell the planner of all the identifiers that stand for the vector which `writer` writes. */
static gpuc_status writer_announce(struct scope *scope, size_t writer)
{
    const struct referent *referent = &scope->referents[writer];

    if (referent->slot->assigned)
        return error_set(scope->txn->task->err, GPUC_E_INVALID,
                         "'%s' is assigned under one identifier, and written under another",
                         referent->name.spelling);
    for (size_t i = 0; i < scope->n_symbols; i++)
        if (scope->referents[i].slot == referent->slot)
            scope->operands[i].writer = &scope->operands[writer];
    return GPUC_OK;
}

/* With the transaction open: check each vector against its snapshot, and make the operands. */
static gpuc_status scope_check(struct scope *scope, const struct params *params)
{
    struct referent *referents = scope->referents;
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; i < scope->n_symbols; i++) {
        if (referents[i].name.text) {
            referents[i].slot = txn_slot(scope->txn, &referents[i].name);
            referents[i].slot->assigned = false;
            referents[i].vector = vector_ref(referents[i].slot->update.after);
        }
    }
    for (size_t i = 0; st == GPUC_OK && i < params->if_versions.count; i++)
        st = condition_check(scope, &params->if_versions.items[i]);
    for (size_t i = 0; st == GPUC_OK && i < scope->n_symbols; i++)
        if (referents[i].slot)
            st = blame_symbol(
                scope, i, vector_check_use(scope->txn, params, &scope->symbols[i], &referents[i]));
    for (size_t i = 0; st == GPUC_OK && i < scope->n_symbols; i++)
        scope->operands[i] = operand_of(&scope->symbols[i], &referents[i]);
    for (size_t i = 0; st == GPUC_OK && i < scope->n_symbols; i++)
        if (referents[i].slot && scope->symbols[i].in_place && !scope->operands[i].writer)
            st = blame_symbol(scope, i, writer_announce(scope, i));
    return st;
}

static struct name np_name(const struct task *task)
{
    return (struct name){ task->caller->who.uid, "np", "np" };
}

static bool may_have_prefix(const struct params *params)
{
    return program_may_have_prefix(params->program.bytes, params->program.size);
}

/* `np.` is NumPy's prefix only where no binding and no vector has that name. */
static bool np_is_taken(struct task *task, const struct txn *batch, const struct params *params)
{
    struct name name = np_name(task);

    if (!may_have_prefix(params))
        return false;
    if (binding_find(params, name.text))
        return true;
    return batch ? txn_slot(batch, &name)->update.after
                 : store_find(task_engine(task)->store, &name);
}

/* Waits. Parses the program, and finds what each of its symbols stands for. */
static gpuc_status scope_resolve(struct scope *scope, const struct params *params, bool has_np)
{
    struct task *task = scope->txn->task;
    unsigned reading = (params->method->id == METHOD_QUERY ? PROGRAM_IS_QUERY : 0) |
                       (has_np ? PROGRAM_NP_IS_TAKEN : 0);
    size_t n_symbols;

    gpuc_status st = program_cache_get(&task_engine(task)->programs, params->program.bytes,
                                       params->program.size, reading, &scope->program, task->err);
    if (st != GPUC_OK)
        return st;

    scope->symbols = program_symbols(scope->program, &n_symbols);
    scope->referents = reallocarray(NULL, n_symbols + 1, sizeof *scope->referents);
    scope->operands = reallocarray(NULL, n_symbols + 1, sizeof *scope->operands);
    if (!scope->referents || !scope->operands)
        return error_no_memory(task->err);

    for (size_t i = 0; st == GPUC_OK && i < n_symbols; i++, scope->n_symbols++)
        st = blame_symbol(scope, i,
                          symbol_resolve(task, params, &scope->symbols[i], &scope->referents[i]));
    return st;
}

/* Waits. */
static gpuc_status scope_open_own_txn(struct scope *scope)
{
    gpuc_status st = txn_init(scope->txn, scope->txn->task, scope->n_symbols);

    for (size_t i = 0; st == GPUC_OK && i < scope->n_symbols; i++)
        if (scope->referents[i].name.text)
            txn_add(scope->txn, &scope->referents[i].name, symbol_intents(&scope->symbols[i]));
    return st == GPUC_OK ? txn_open(scope->txn) : st;
}

/* Waits. Brings the vectors that the program uses to the device. */
static gpuc_status scope_await_vectors(struct scope *scope)
{
    struct task *task = scope->txn->task;
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < scope->n_symbols; i++) {
        const struct vector *vector = scope->referents[i].vector;

        if (vector && scope->symbols[i].in_place)
            st = await_writable(task, vector->hold.block);
        else if (vector && scope->symbols[i].read)
            st = await_resident(task, vector->hold.block);
    }
    return st;
}

gpuc_status scope_open(struct scope *scope, struct task *task, struct txn *batch,
                       const struct params *params)
{
    scope->txn = batch ? batch : &scope->own_txn;
    scope->txn->task = task;

    gpuc_status st = scope_resolve(scope, params, np_is_taken(task, batch, params));
    if (st == GPUC_OK && !batch)
        st = scope_open_own_txn(scope);
    if (st == GPUC_OK)
        st = scope_check(scope, params);
    return st == GPUC_OK ? scope_await_vectors(scope) : st;
}

void scope_deinit(struct scope *scope)
{
    for (size_t i = 0; i < scope->n_symbols; i++)
        vector_unref(scope->referents[i].vector);
    txn_deinit(&scope->own_txn); /* Its names point into the program. */
    free(scope->operands);
    free(scope->referents);
    program_unref(scope->program);
}

/* Sets `*unreadable` if the program does not parse this way. */
static gpuc_status add_names_of_reading(struct txn *batch, const struct params *params, bool has_np,
                                        bool *unreadable)
{
    struct scope scope = { batch };
    gpuc_status st = scope_resolve(&scope, params, has_np);

    *unreadable = !scope.program && st != GPUC_E_NO_MEMORY;
    for (size_t i = 0; st == GPUC_OK && i < scope.n_symbols; i++)
        if (scope.referents[i].name.text)
            st = txn_add_copy(batch, &scope.referents[i].name, symbol_intents(&scope.symbols[i]));
    scope_deinit(&scope);
    return st;
}

/*
 * An earlier request of the batch may make or remove np, so the names of both readings are locked.
 * If the reading that is then taken has an error, that comes when the request runs.
 */
gpuc_status scope_add_names(struct txn *batch, const struct params *params)
{
    struct name np = np_name(batch->task);
    bool unreadable;

    if (!may_have_prefix(params))
        return add_names_of_reading(batch, params, false, &unreadable);

    gpuc_status st = txn_add_copy(batch, &np, INTENT_READ);
    for (int has_np = 0; st == GPUC_OK && has_np <= 1; has_np++) {
        st = add_names_of_reading(batch, params, has_np, &unreadable);
        st = unreadable ? GPUC_OK : st;
    }
    return st;
}
