/*
 * The instructions that parse/ writes and plan/ runs: postfix code for a stack of values. The
 * planner needs no recursion to run it, so it can stop at any instruction until the device has
 * answered. Loop thread.
 */
#pragma once

#include "expr/value.h"
#include "ir/tree.h"

enum { FUNCTION_MAX_PARAMETERS = 5 };

enum function_form { FORM_CALL = 1, FORM_METHOD = 2, FORM_ATTRIBUTE = 4 };

struct plan;

/*
 * Plans one call. `args` is in the signature's order, with VALUE_ABSENT for what was left out. If
 * the function waits for the device, it is called again from its start: see plan/report.h.
 */
typedef struct value function_fn(struct plan *plan, const struct value *args);

/* A row of functions.def, or an elementwise operation of ir/ops.def. */
struct function {
    const char *name;
    function_fn *plan; /* NULL for an elementwise operation, which has `op` instead. */
    const char *signature;
    unsigned forms; /* A set of enum function_form. */
    enum ir_op op;
};

/* The comments show what each takes from the stack, and what it leaves there. */
enum opcode {
    CODE_CONSTANT,     /* -> a literal */
    CODE_LOAD,         /* -> a variable's value */
    CODE_STORE,        /* value -> */
    CODE_OPERATOR,     /* operands -> value */
    CODE_CALL,         /* arguments -> value */
    CODE_COLLECT,      /* items -> a tuple, list or slice */
    CODE_UNPACK,       /* sequence -> its items, with the first on top */
    CODE_INDEX,        /* value, indices -> value */
    CODE_RETURN,       /* values -> */
    CODE_TARGET,       /* -> a variable's elements, to be written */
    CODE_TARGET_VIEW,  /* target, indices -> a part of the target */
    CODE_TARGET_READ,  /* target -> target, its value */
    CODE_WRITE,        /* value, target -> */
    CODE_UPDATE,       /* target, the result of an operator on its value -> */
    CODE_UPDATE_WHOLE, /* the result of an operator on a variable -> */
};

struct instruction {
    enum opcode opcode;
    uint32_t position; /* Where an error's caret goes, in bytes from the start of the text. */
    uint32_t n_inputs;
    union {
        struct value constant;
        uint32_t variable;
        enum ir_op op;
        enum value_kind collection;
        uint32_t n_outputs;
        struct {
            const struct function *function;
            uint8_t parameters[FUNCTION_MAX_PARAMETERS]; /* The parameter that each input is for. */
        };
    };
};
