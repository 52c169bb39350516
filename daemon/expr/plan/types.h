/* What the planner and its caller hand each other: operands in, and stages out. Plain data. */
#pragma once

#include "ir/stage.h"

/* What a symbol that is `read` stands for. */
struct operand {
    enum { OPERAND_NONE, OPERAND_BOOL, OPERAND_I64, OPERAND_U64, OPERAND_F64, OPERAND_ARRAY } kind;
    union { /* These become weak numbers. OPERAND_U64 is for those past INT64_MAX. */
        bool boolean;
        int64_t i64;
        uint64_t u64;
        double f64;
    };
    gpuc_type type;
    /* The device reads it over PCIe, so it is copied first unless a step reads it just once. */
    bool in_host_memory;
    /* A client has it mapped for writing, so a step that reads an element twice needs a copy. */
    bool may_change;
    /* If its vector is written in place: the first operand that writes it, which may be this. */
    const struct operand *writer;
};

enum plan_role {
    PLAN_REPORT,  /* IR_REPORT_BUFFER. */
    PLAN_OPERAND, /* The elements of operand `symbol`. */
    PLAN_DEVICE,  /* New device memory. */
    PLAN_RESULT,  /* New memory that is written once and only returned, so host memory will do. */
};

/* Memory that the caller must provide. */
struct plan_buffer {
    enum plan_role role;
    size_t symbol;
    uint64_t size_bytes;
    bool dead; /* Neither this stage nor anything later uses it. */
};

/* A dense value at the start of a buffer, with every byte written, a record's padding included. */
struct plan_value {
    gpuc_type type;
    uint16_t buffer;  /* IR_NONE if the value is empty or has `data`. */
    const void *data; /* A small result that the planner worked out itself, such as a length. */
};

/* The value has no `data`. Its buffer is a PLAN_DEVICE of just its size, shared with no other. */
struct plan_assignment {
    size_t symbol;
    struct plan_value value;
};

/* The bytes of a vector that one of a stage's steps overwrites. The caller may keep them first. */
struct plan_overwrite {
    size_t symbol;
    uint64_t offset, size_bytes; /* The step writes nothing outside this range. */

    /* If `n_pieces` is not 0, it writes only in pieces, whose offsets (u64) a buffer holds. */
    uint64_t n_pieces, piece_bytes;
    uint16_t places;

    bool alone; /* It is all that the program does, and only the device can make it fail. */
};

/* It is valid until the next call on the plan. */
struct plan_stage {
    struct ir_stage ir; /* It may have no steps. */
    size_t n_buffers;   /* Buffers keep their numbers and sizes from stage to stage. */
    const struct plan_buffer *buffers;
    bool last;

    /* Its writes in place. They come first, and every check before them has passed. */
    size_t n_overwrites;
    const struct plan_overwrite *overwrites;

    /* The program's outcome, once the last stage has run. A result may lie in an operand. */
    size_t n_assignments, n_results;
    const struct plan_assignment *assignments;
    const struct plan_value *results;
};
