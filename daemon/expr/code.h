/*
 * The instructions that parse/ writes and plan/ runs: postfix code for a stack of values. The
 * planner needs no recursion to run it, so it can stop at any instruction until the device has
 * answered. Loop thread.
 */
#pragma once

#include "expr/value.h"
#include "ir/tree.h"

enum { FUNCTION_MAX_PARAMETERS = 8 };

enum function_form { FORM_CALL = 1, FORM_METHOD = 2, FORM_ATTRIBUTE = 4 };

struct plan;
struct program;

/*
 * Plans one call. `args` is in the signature's order, with VALUE_ABSENT for what was left out. If
 * the function waits for the device, it is called again from its start: see plan/report.h.
 */
typedef struct value function_fn(struct plan *plan, const struct value *args);

/* A row of functions.def, an elementwise operation of ir/ops.def, or a function of the prelude. */
struct function {
    const char *name;
    function_fn *plan; /* If it is NULL, the function has a `body`, or else an `op`. */
    const char *signature;
    unsigned forms; /* A set of enum function_form. */
    enum ir_op op;
    const struct program *body; /* Its first variables are the parameters. */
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
    CODE_SWAP,         /* a, b -> b, a */

    /*
     * Only the prelude has these. A jump goes forward, so the code of one call runs at most once.
     */
    CODE_DEFAULT, /* value -> , which a parameter takes if it was left out */
    CODE_JUMP,    /* -> */
    CODE_JUMP_IF, /* condition -> */
    CODE_JUMP_UNLESS,
    CODE_LEAVE, /* value -> , and the caller goes on with that value */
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
        uint32_t destination; /* A jump's place in the code. */
        struct {
            const struct function *function;
            uint8_t parameters[FUNCTION_MAX_PARAMETERS]; /* The parameter that each input is for. */
            bool may_be_of_np; /* It is written np.f(...), which would be a method if np were a
                                  vector. */
        };
    };
};

/* How many values it leaves on the stack. */
static inline size_t instruction_outputs(const struct instruction *instruction)
{
    switch (instruction->opcode) {
    case CODE_STORE:
    case CODE_RETURN:
    case CODE_WRITE:
    case CODE_UPDATE:
    case CODE_UPDATE_WHOLE:
    case CODE_DEFAULT:
    case CODE_JUMP:
    case CODE_JUMP_IF:
    case CODE_JUMP_UNLESS:
    case CODE_LEAVE:
        return 0;
    case CODE_UNPACK:
        return instruction->n_outputs;
    case CODE_TARGET_READ:
    case CODE_SWAP:
        return 2;
    case CODE_CONSTANT:
    case CODE_LOAD:
    case CODE_OPERATOR:
    case CODE_CALL:
    case CODE_COLLECT:
    case CODE_INDEX:
    case CODE_TARGET:
    case CODE_TARGET_VIEW:
        break;
    }
    return 1;
}
