/* What an expression comes to while a program is planned. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Stands in for Python's integers. The planner keeps them below 2^126 in size. */
__extension__ typedef __int128 wide_int;

enum value_kind {
    VALUE_ABSENT, /* An argument that was left out, or a variable that has not been set. */
    VALUE_NONE,
    VALUE_ELLIPSIS,
    VALUE_BOOL, /* These three are the weak numbers, which the planner works out itself. */
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_ARRAY,
    VALUE_TUPLE, /* The last three have items, none of which has items itself. */
    VALUE_LIST,
    VALUE_SLICE,
};

struct value {
    enum value_kind kind;
    union {
        wide_int integer; /* A bool's too. */
        double real;
        const char *string; /* An element type is its name. */
        struct array *array;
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
    return value.kind <= VALUE_NONE;
}

static inline bool value_is_weak(struct value value)
{
    return value.kind >= VALUE_BOOL && value.kind <= VALUE_FLOAT;
}

static inline bool value_is_sequence(struct value value)
{
    return value.kind == VALUE_TUPLE || value.kind == VALUE_LIST;
}

static inline bool value_has_items(struct value value)
{
    return value.kind >= VALUE_TUPLE;
}

static inline bool wide_int_in_range(wide_int integer)
{
    const wide_int bound = (wide_int)1 << 126;

    return integer > -bound && integer < bound;
}
