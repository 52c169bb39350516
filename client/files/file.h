/*
 * What all of the gpuc_file_* calls share: checking their options, and naming the file in an error.
 * The connection's thread.
 */
#pragma once

#include "gpuclient_files.h"
#include "wire/error.h"

/* Those of a gpuc_file's flags that go on to its requests. */
enum {
    FILE_LIFETIME_FLAGS =
        GPUC_SET_TTL | GPUC_TEMPORARY | GPUC_PERMANENT | GPUC_DURABLE | GPUC_NOT_DURABLE,
    FILE_REQUEST_FLAGS = GPUC_SET_MODE | FILE_LIFETIME_FLAGS,
    FILE_TABLE_FLAGS = GPUC_RECORDS | GPUC_NUMERIC_COLUMNS | GPUC_KEEP_EMPTY_ROWS | GPUC_LITERAL
};

/* The groups of gpuc_file's fields that only some calls use. */
enum file_fields {
    FILE_FORMAT = 1 << 0,       /* format, delimiter */
    FILE_READING = 1 << 1,      /* dtype, shape, decimal, columns, skip_lines, FILE_TABLE_FLAGS */
    FILE_SHARING = 1 << 2,      /* group, mode, ttl_ms, and their flags */
    FILE_CONDITION = 1 << 3,    /* if_version */
    FILE_NAMES = 1 << 4,        /* prefix, GPUC_ALL_USERS */
    FILE_WRITING = 1 << 5,      /* GPUC_HEADER, and the formats that are only for writing */
    FILE_ONLY = 1 << 6,         /* only */
    FILE_WINDOW = 1 << 7,       /* keep */
    FILE_ROW = 1 << 8,          /* row */
    FILE_END_ROW = 1 << 9,      /* end_row */
    FILE_LEAVING_OUT = 1 << 12, /* left_out */
    FILE_ARCHIVE = 1 << 13,     /* GPUC_FORMAT_NPZ alone */
};

/*
 * Copy the caller's struct, which may be of another release, into `file`, and check it. `function`
 * is the public call, which uses `fields`. A NULL prefix becomes "".
 */
gpuc_status file_adopt(gpuc_file *file, const gpuc_file *given, const char *function,
                       unsigned fields, struct error *err);

/* If `st` is a failure, put the file's name before its message. Returns `st`. */
gpuc_status file_blame(const gpuc_file *file, gpuc_status st, struct error *err);

/* The same after a request, which may also fail for reasons that are not the file's. */
static inline gpuc_status file_blame_io(const gpuc_file *file, gpuc_status st, struct error *err)
{
    return st == GPUC_E_IO || st == GPUC_E_FORMAT ? file_blame(file, st, err) : st;
}
