/* The operation that runs a program: one snapshot, its stages, and one commit. Loop thread. */
#pragma once

#include "engine/read.h"
#include "engine/txn.h"
#include "expr/plan.h"

struct binding {
    const char *identifier;
    struct operand operand; /* OPERAND_NONE where it names a vector. */
    struct name name;
    const void *data; /* An array's elements. */
};

struct expectation {
    const char *identifier;
    uint64_t version;
};

struct evaluation {
    struct bytes program;
    size_t n_bindings, n_expectations;
    const struct binding *bindings;
    const struct expectation *expectations;
    struct attributes attributes;
    struct maybe max_inline;
};

/* Called in this order, before the commit, so that a failure to answer still changes nothing. */
struct eval_answers {
    void (*assigned)(struct task *task, const char *identifier, uint64_t version);
    gpuc_status (*count)(struct task *task, size_t n_values);
    gpuc_status (*value)(struct task *task, const gpuc_type *type, struct portion portion);
};

/* What `evaluation` points to outlives the task. */
gpuc_status eval_start(struct task *task, const struct evaluation *evaluation,
                       const struct eval_answers *answers);
