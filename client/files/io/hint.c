/* The table of hints, and the notes that have them. Any thread. */
#include "files/io/hint.h"

#include <stdarg.h>
#include <stdio.h>

/* The columns are in the order of GPUC_SPELL_FIELDS, GPUC_SPELL_FLAGS and GPUC_SPELL_KEYWORDS. */
static const char *const hints[][3] = {
    [HINT_ALL_USERS] = { "GPUC_ALL_USERS", "--all-users", "all_users=True" },
    [HINT_COLUMNS] = { ".columns", "--columns", "columns=" },
    [HINT_COMMA_DECIMAL] = { ".decimal = ','", "--decimal ,", "decimal=\",\"" },
    [HINT_COMMA_DELIMITER] = { ".delimiter = ','", "--delimiter ,", "delimiter=\",\"" },
    [HINT_DELIMITER] = { ".delimiter", "--delimiter", "delimiter=" },
    [HINT_DTYPE] = { ".dtype", "--dtype", "dtype=" },
    [HINT_F64] = { ".dtype = GPUC_F64", "--dtype f64", "dtype=\"float64\"" },
    [HINT_HEADER] = { "GPUC_HEADER", "--header", "header=True" },
    [HINT_KEEP_EMPTY_ROWS] = { "GPUC_KEEP_EMPTY_ROWS", "--keep-empty-rows",
                               "keep_empty_rows=True" },
    [HINT_LITERAL] = { "GPUC_LITERAL", "--literal", "literal=True" },
    [HINT_NPZ] = { ".format = GPUC_FORMAT_NPZ", "--format npz", "format=\"npz\"" },
    [HINT_NUMERIC_COLUMNS] = { "GPUC_NUMERIC_COLUMNS", "--numeric-columns",
                               "numeric_columns=True" },
    [HINT_ONLY] = { ".only", "--only", "only=" },
    [HINT_POINT_DECIMAL] = { ".decimal = '.'", "--decimal .", "decimal=\".\"" },
    [HINT_RAW] = { ".format = GPUC_FORMAT_RAW", "--format raw", "format=\"raw\"" },
    [HINT_RECORDS] = { "GPUC_RECORDS", "--records", "records=True" },
    [HINT_SKIP] = { ".skip_lines = ", "--skip ", "skip_lines=" },
    [HINT_TEXT_OPTIONS] = { ".columns, .skip_lines, .delimiter and .decimal",
                            "--columns, --skip, --delimiter and --decimal",
                            "columns=, skip_lines=, delimiter= and decimal=" },
    [HINT_U64_OR_F64] = { ".dtype = GPUC_U64 or GPUC_F64", "--dtype u64 or f64",
                          "dtype=\"uint64\" or \"float64\"" },
};

const char *hint(const gpuc_file *file, enum file_hint which)
{
    return hints[which][file->spelling];
}

void hint_note(const gpuc_file *file, const char *format, ...)
{
    struct error note;
    va_list args;

    if (!file->note)
        return;
    va_start(args, format);
    vsnprintf(note.message, sizeof note.message, format, args);
    va_end(args);
    error_format(&note, "%.400s%s%s", file->path ? file->path : "", file->path ? ": " : "",
                 note.message);
    file->note(file->tag, note.message);
}
