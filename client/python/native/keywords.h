/*
 * Fills one of the library's structs from keyword arguments, by a table with a row for each. The
 * converters here are for text and numbers; arrays.h has those for arrays.
 */
#pragma once

#include "support.h"

/* A struct that is being filled. */
struct filling {
    void *target;
    uint32_t *flags; /* Its `flags` member. */
    PyObject *kept;  /* A list that keeps alive all that the struct points to. */
};

struct keyword_row;
typedef bool keyword_fn(struct filling *filling, const struct keyword_row *keyword,
                        PyObject *value);

struct keyword_row {
    const char *name;
    keyword_fn *convert;
    size_t offset, size; /* Of the member that it sets. */
    uint32_t flag;       /* Set if the value is not None, or for a flag if it is true. */
    const char *label;   /* What messages call it, if not by its name. */
    uint32_t false_flag; /* Set by as_either_flag if the value is false. */
    PyObject *interned;  /* The name. */
};

/* A row's `offset` and `size`. */
#define MEMBER_OF(type, member) offsetof(type, member), sizeof(((type *)NULL)->member)

/* Prepare a table, which ends with an empty row. */
bool keywords_init(struct keyword_row *table);

/* Convert each keyword in order. `names` and `values` are as METH_FASTCALL gives them. */
bool keywords_apply(const struct keyword_row *table, struct filling *filling, PyObject *names,
                    PyObject *const *values);

/* With None, these leave the member 0. */
keyword_fn as_text;            /* A str. */
keyword_fn as_text_of;         /* Anything, as str() gives it. */
keyword_fn as_texts;           /* A list of str, as an array that ends with NULL. */
keyword_fn as_character;       /* A str of one byte. */
keyword_fn as_path;            /* A str, bytes or os.PathLike. */
keyword_fn as_optional_number; /* As as_number. */
keyword_fn as_milliseconds;    /* Seconds. It never gives 0, which asks for the default. */
keyword_fn as_lifetime;        /* Seconds above 0. Infinity gives 0, and so needs the row's flag. */
keyword_fn as_either_flag;     /* It has no member, and sets `flag` or `false_flag`. */
keyword_fn as_condition;       /* A version, where 0 means that the vector must not exist. */

keyword_fn as_number; /* For a member of 32 or 64 bits. */
keyword_fn as_flag;   /* It has no member. */

static inline void *filling_member(const struct filling *filling, const struct keyword_row *keyword)
{
    return (char *)filling->target + keyword->offset;
}

/* Keep an object alive as long as the struct. It takes over the reference, which may be NULL. */
bool filling_keep(struct filling *filling, PyObject *object);

/* Zeroed memory that lives as long as the struct. */
void *filling_alloc(struct filling *filling, size_t n, size_t size);

/* A str as UTF-8 that lives as long as the struct. */
const char *filling_text(struct filling *filling, PyObject *value);

/* An integer from 0 to below `limit`. */
bool number_convert(PyObject *value, uint64_t limit, const char *label, uint64_t *number);

/* A version that is given, as an `if_version`. */
bool condition_convert(PyObject *value, uint64_t *condition);

/* Seconds, as milliseconds from 1 to `most`. None gives 0. */
bool milliseconds_convert(PyObject *value, uint64_t most, uint64_t *milliseconds);
