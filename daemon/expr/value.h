/*
 * A value of the language, as the parser makes one for a literal and the planner for an expression.
 * Values are small and immutable, and are passed by value. Loop thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* This stands in for Python's integers. The planner keeps their magnitude below 2^126. */
__extension__ typedef __int128 wide_int;

enum value_kind {
    VALUE_ABSENT, /* An argument that was left out, or a variable that has not been set. */
    VALUE_NONE,
    VALUE_ELLIPSIS,
    /* Weak numbers have no width of their own, as Python's have none in NumPy. */
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING, /* An element type is the string of its name. */
    VALUE_ARRAY,
    VALUE_GENERATOR, /* Of random numbers. It is the one kind of value that changes. */
    /* These hold items: see plan/sequence.h. A slice's items are its start, stop and step. */
    VALUE_TUPLE,
    VALUE_LIST,
    VALUE_SLICE,
};

struct value {
    enum value_kind kind;
    union {
        wide_int integer; /* For VALUE_INT and VALUE_BOOL. */
        double real;
        const char *string;
        struct array *array;
        struct generator *generator;
        struct {
            const struct value *items;
            size_t n_items;
        };
    };
};

static inline struct value value_of_bool(bool truth)
{
    return (struct value){ VALUE_BOOL, .integer = truth };
}

static inline struct value value_of_int(wide_int integer)
{
    return (struct value){ VALUE_INT, .integer = integer };
}

static inline struct value value_of_float(double real)
{
    return (struct value){ VALUE_FLOAT, .real = real };
}

static inline struct value value_of_array(struct array *array)
{
    return (struct value){ VALUE_ARRAY, .array = array };
}

static inline bool value_is_none(struct value value)
{
    return value.kind == VALUE_ABSENT || value.kind == VALUE_NONE;
}

static inline bool value_is_weak(struct value value)
{
    return value.kind == VALUE_BOOL || value.kind == VALUE_INT || value.kind == VALUE_FLOAT;
}

static inline bool value_is_sequence(struct value value)
{
    return value.kind == VALUE_TUPLE || value.kind == VALUE_LIST;
}

static inline bool value_has_items(struct value value)
{
    return value_is_sequence(value) || value.kind == VALUE_SLICE;
}
