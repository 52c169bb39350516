/* libgpuclient: named vectors on a GPU, through gpustaged. */
#ifndef GPUCLIENT_H
#define GPUCLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUC_MAX_DIMS 8

/** These numbers travel on the wire: append, never renumber. */
typedef enum gpuc_status {
    GPUC_OK = 0,
    GPUC_E_INVALID = 1,          /**< An argument is missing, unknown or malformed. */
    GPUC_E_NOT_FOUND = 2,        /**< No such vector, user, group or lease. */
    GPUC_E_EXISTS = 3,           /**< The name is taken. */
    GPUC_E_DENIED = 4,           /**< The owner, group and mode forbid it. */
    GPUC_E_RANGE = 5,            /**< An offset, size or index is out of range. */
    GPUC_E_LIMIT = 6,            /**< A stated limit is passed. */
    GPUC_E_QUOTA = 7,            /**< A user's limit would be passed. */
    GPUC_E_NO_MEMORY = 8,        /**< The device, the pinned pool or the host is full. */
    GPUC_E_VERSION = 9,          /**< The vector does not have the version asked for. */
    GPUC_E_CHANGED = 10,         /**< A write in place overtook this read. */
    GPUC_E_TORN = 11,            /**< A write in place began and did not finish. */
    GPUC_E_LOST = 12,            /**< The vector's memory did not survive a restart. */
    GPUC_E_SYNTAX = 13,          /**< The program does not parse. */
    GPUC_E_TYPE = 14,            /**< Element types or shapes do not fit. */
    GPUC_E_UNSUPPORTED = 15,     /**< No such method, function or feature. */
    GPUC_E_TIMEOUT = 16,         /**< The time ran out, and nothing was changed. */
    GPUC_E_DEVICE = 17,          /**< The device or its compiler failed. */
    GPUC_E_UNAVAILABLE = 18,     /**< The daemon refuses work; the message says why. */
    GPUC_E_PROTOCOL = 19,        /**< The peer does not speak the protocol. */
    GPUC_E_DISCONNECTED = 20,    /**< No daemon answers, and nothing was changed. */
    GPUC_E_OUTCOME_UNKNOWN = 21, /**< A write was sent and got no answer. */
    GPUC_E_IO = 22,              /**< A file could not be read or written. */
    GPUC_E_FORMAT = 23,          /**< A file's contents are malformed or ambiguous. */
} gpuc_status;

/** Element types. Data is little-endian; a bool is one byte, and true unless it is 0. */
typedef enum gpuc_dtype {
    GPUC_BOOL = 1,
    GPUC_I8 = 2,
    GPUC_I16 = 3,
    GPUC_I32 = 4,
    GPUC_I64 = 5,
    GPUC_U8 = 6,
    GPUC_U16 = 7,
    GPUC_U32 = 8,
    GPUC_U64 = 9,
    GPUC_F16 = 10,
    GPUC_BF16 = 11,
    GPUC_F32 = 12,
    GPUC_F64 = 13,
    GPUC_RECORD = 14,
} gpuc_dtype;

/** One member of a record: `float pos[3]` is { "pos", offsetof(...), GPUC_F32, 1, { 3 } }. */
typedef struct gpuc_field {
    const char *name;
    uint64_t offset_bytes;
    gpuc_dtype dtype; /**< Any but GPUC_RECORD. */
    uint32_t ndim;
    uint64_t shape[GPUC_MAX_DIMS];
} gpuc_field;

/** The layout of a struct: 1 to 256 fields with distinct names that do not overlap. */
typedef struct gpuc_record {
    uint64_t item_bytes;
    uint32_t n_fields;
    const gpuc_field *fields;
} gpuc_record;

/** An element type and a C-order shape. This layout, and the two above, never change. */
typedef struct gpuc_type {
    gpuc_dtype dtype;
    uint32_t ndim;
    uint64_t shape[GPUC_MAX_DIMS];
    const gpuc_record *record; /**< For GPUC_RECORD, else NULL. */
} gpuc_type;

#ifdef __cplusplus
}
#endif

#endif
