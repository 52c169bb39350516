/*
 * The options that a message tells the user to give, in the caller's own spelling. A message takes
 * one as a %s argument, so the user's text beside it is never searched or rewritten. Any thread.
 */
#pragma once

#include "gpuclient_files.h"
#include "wire/error.h"

enum file_hint {
    HINT_ALL_USERS,
    HINT_COLUMNS,
    HINT_COMMA_DECIMAL,
    HINT_COMMA_DELIMITER,
    HINT_DELIMITER,
    HINT_DTYPE,
    HINT_F64,
    HINT_HEADER,
    HINT_KEEP_EMPTY_ROWS,
    HINT_LITERAL,
    HINT_NPZ,
    HINT_NUMERIC_COLUMNS,
    HINT_ONLY,
    HINT_POINT_DECIMAL,
    HINT_RAW,
    HINT_RECORDS,
    HINT_SKIP, /* A number follows it, with no space between. */
    HINT_TEXT_OPTIONS,
    HINT_U64_OR_F64,
};

const char *hint(const gpuc_file *file, enum file_hint which);

/* Give the caller a note, which starts with the file's path if it has one. */
void hint_note(const gpuc_file *file, const char *format, ...) PRINTF_LIKE(2, 3);
