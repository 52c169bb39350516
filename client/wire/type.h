/* Element types and shapes: their sizes, names and rules. Any thread. */
#pragma once

#include <stdbool.h>

#include "wire/error.h"

const char *dtype_name(gpuc_dtype dtype);     /* "f32"; NULL if it is no scalar type. */
gpuc_dtype dtype_from_name(const char *name); /* 0 if there is none. */
size_t dtype_bytes(gpuc_dtype dtype);         /* 0 if it is no scalar type. */

static inline bool dtype_is_signed(gpuc_dtype dtype)
{
    return dtype >= GPUC_I8 && dtype <= GPUC_I64;
}

static inline bool dtype_is_unsigned(gpuc_dtype dtype)
{
    return dtype >= GPUC_U8 && dtype <= GPUC_U64;
}

static inline bool dtype_is_float(gpuc_dtype dtype)
{
    return dtype >= GPUC_F16 && dtype <= GPUC_F64;
}

/* Whether the nonzero lengths come to more than 2^62 bytes. */
bool shape_overflows(const uint64_t *shape, uint32_t ndim, uint64_t item_bytes);

/* Refuse a malformed type, and a shape that overflows. */
gpuc_status type_check(const gpuc_type *type, struct error *err);

/* For checked types. A row is one step along the first axis; a scalar is one row. */
uint64_t type_item_bytes(const gpuc_type *type);
uint64_t type_row_bytes(const gpuc_type *type);
uint64_t type_rows(const gpuc_type *type);
uint64_t type_items(const gpuc_type *type);
uint64_t type_bytes(const gpuc_type *type);
bool type_same_items(const gpuc_type *a, const gpuc_type *b);

/* A copy that owns its record, until type_deinit. False if memory runs out. */
bool type_copy(gpuc_type *copy, const gpuc_type *type);
void type_deinit(gpuc_type *type);

/* "f32[35947, 3]", "record[8]". Used as `type_text(&type).text` within one expression. */
struct type_text {
    char text[192];
};
struct type_text type_text(const gpuc_type *type);
