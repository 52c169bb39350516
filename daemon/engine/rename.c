#include "engine/rename.h"

#include <stdio.h>

#include "engine/attempt.h"
#include "engine/prefix_txn.h"

enum { MAX_RENAMED = 500000 };

struct renaming {
    struct prefix_txn whole;
    const struct prefix *to;
    char text[2 * WIRE_NAME_BYTES + 2];
};

/* What a name becomes. It lasts until the next call, and may be too long. */
static struct name renamed(struct renaming *renaming, const struct name *name)
{
    snprintf(renaming->text, sizeof renaming->text, "%s%s", renaming->to->name.text,
             name->text + strlen(renaming->whole.prefix->name.text));
    return (struct name){ name->uid, renaming->text, renaming->text };
}

static gpuc_status renaming_add(struct prefix_txn *whole, const struct vector *vector)
{
    struct name to = renamed(CONTAINER_OF(whole, struct renaming, whole), &vector->name);
    struct error *err = whole->txn.task->err;

    if (name_check(to.text, strlen(to.text), err) != GPUC_OK)
        return error_set(err, err->code, "cannot rename '%s': %s", vector->text, err->message);

    gpuc_status st = txn_add_copy(&whole->txn, &vector->name, INTENT_REPLACE);
    return st == GPUC_OK ? txn_add_copy(&whole->txn, &to, INTENT_REPLACE) : st;
}

/*
 * The two prefixes may overlap, so all the vectors move at once: each draft comes from a snapshot,
 * and a name goes only if no other vector has come to it.
 */
static gpuc_status renaming_draft(struct renaming *renaming, struct slot *from, bool may_replace)
{
    struct txn *txn = &renaming->whole.txn;
    struct name name = renamed(renaming, &from->name);
    struct slot *to = txn_slot(txn, &name);

    if (!to) /* It was only to be a new name, and someone has made a vector there since. */
        return attempt_start_over(txn->task);
    if (to == from)
        return GPUC_OK;
    if (to->update.before && !may_replace && !prefix_txn_member(&renaming->whole, to))
        return error_set(txn->task->err, GPUC_E_EXISTS, "'%s' already exists", name.text);

    gpuc_status st = txn_derive(txn, to, from->update.before);
    if (st != GPUC_OK)
        return st;
    txn_new_version(txn, to);
    to->origin = from;
    if (!from->origin)
        txn_remove(from);
    return GPUC_OK;
}

gpuc_status rename_prefix(struct task *task, const struct params *params, uint64_t *n_renamed)
{
    const struct prefix *from = &params->prefix, *to = &params->to_prefix;
    struct renaming renaming = {
        .whole = { .prefix = from, .max_names = MAX_RENAMED, .add = renaming_add },
        .to = to,
    };
    struct txn *txn = &renaming.whole.txn;

    if (from->everyone || to->everyone || from->name.uid != to->name.uid)
        return error_set(task->err, GPUC_E_INVALID, "'%s' and '%s' are not in one name space",
                         from->name.spelling, to->name.spelling);

    gpuc_status st = access_check_owner(&task->caller->who, &from->name, "rename", task->err);
    if (st == GPUC_OK)
        st = prefix_txn_open(&renaming.whole, task);
    *n_renamed = 0;
    for (size_t i = 0; st == GPUC_OK && i < txn->n_slots; i++) {
        if (prefix_txn_member(&renaming.whole, &txn->slots[i])) {
            st = renaming_draft(&renaming, &txn->slots[i], maybe_or(params->replace, true));
            ++*n_renamed;
        }
        task_pace(task, i);
    }
    if (st == GPUC_OK)
        st = txn_commit(txn);
    txn_deinit(txn);
    return st;
}
