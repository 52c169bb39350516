/* Checks a gpuc_file, and names its file in messages. The connection's thread. */
#include "files/file.h"

#include <string.h>
#include <unistd.h>

#include "wire/sized.h"
#include "wire/type.h"

gpuc_status file_adopt(gpuc_file *file, const gpuc_file *given, const char *function,
                       unsigned fields, struct error *err)
{
    *file = (gpuc_file){ 0 };
    if (!given)
        return error_set(err, GPUC_E_INVALID, "no file is given");

    gpuc_status st =
        sized_copy(file, sizeof *file, SIZE_THROUGH(gpuc_file, tag), given, "gpuc_file", err);
    if (st != GPUC_OK)
        return st;
    if ((unsigned)file->format > GPUC_FORMAT_GZIP ||
        (file->flags & ~(uint32_t)(FILE_REQUEST_FLAGS | FILE_TABLE_FLAGS | GPUC_SET_END_ROW |
                                   GPUC_ALL_USERS | GPUC_HEADER)))
        return error_set(err, GPUC_E_INVALID, "the file has an unknown format or flag");
    if (file->dtype && !dtype_name(file->dtype))
        return error_set(err, GPUC_E_INVALID, "%d is not a scalar type", (int)file->dtype);
    if (file->shape && file->ndim > GPUC_MAX_DIMS)
        return error_set(err, GPUC_E_LIMIT, "a shape has at most %d dimensions", GPUC_MAX_DIMS);
    if (!strchr(".,", file->decimal) || !strchr("\t ,;|:", file->delimiter))
        return error_set(
            err, GPUC_E_INVALID,
            "the decimal mark is . or , and the delimiter a tab, a space or one of ,;|:");
    if (file->spelling > GPUC_SPELL_KEYWORDS)
        return error_set(err, GPUC_E_INVALID, "the file has an unknown spelling");
    if (file->struct_size < SIZE_THROUGH(gpuc_file, spelling))
        file->spelling = GPUC_SPELL_FLAGS; /* As release 0.1.0 did for every caller. */
    if (!file->prefix)
        file->prefix = "";

    /* An unused field is refused, because one that was ignored could never be given a meaning. */
    const struct {
        unsigned kind;
        bool given;
        const char *names;
    } kinds[] = {
        { FILE_FORMAT, (file->format && file->format != GPUC_FORMAT_NPZ) || file->delimiter,
          "format or delimiter" },
        { FILE_WRITING | FILE_ARCHIVE, file->format == GPUC_FORMAT_NPZ,
          "format npz, which it knows by its first bytes" },
        { FILE_WRITING, file->format == GPUC_FORMAT_GZIP,
          "format gzip, which it knows by its first bytes" },
        { FILE_WRITING, file->flags & GPUC_HEADER, "header" },
        { FILE_READING, file->flags & FILE_TABLE_FLAGS,
          "records, numeric_columns, keep_empty_rows or literal" },
        { FILE_ONLY, file->only != NULL, "only" },
        { FILE_READING,
          file->dtype || file->shape || file->decimal || file->columns || file->skip_lines,
          "dtype, shape, decimal, columns or skip_lines" },
        { FILE_SHARING, file->group || file->mode || file->flags & GPUC_SET_MODE, "group or mode" },
        { FILE_SHARING, file->ttl_ms || file->flags & FILE_LIFETIME_FLAGS,
          "ttl, temporary or durable" },
        { FILE_ROW, file->row != 0, "row" },
        { FILE_END_ROW, file->end_row || file->flags & GPUC_SET_END_ROW, "end_row" },
        { FILE_CONDITION, file->if_version != 0, "if_version" },
        { FILE_LEAVING_OUT, file->left_out != NULL, "left_out" },
        { FILE_WINDOW, file->keep != 0, "keep" },
        { FILE_NAMES, file->prefix[0] || file->flags & GPUC_ALL_USERS, "prefix or all_users" },
    };
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (kinds[i].given && !(fields & kinds[i].kind))
            return error_set(err, GPUC_E_INVALID, "%s takes no %s", function, kinds[i].names);
    return GPUC_OK;
}

gpuc_status file_blame(const gpuc_file *file, gpuc_status st, struct error *err)
{
    if (st == GPUC_OK)
        return st;
    if (file->path)
        return error_set(err, st, "%.400s: %s", file->path, err->message);
    if (file->fd == STDIN_FILENO || file->fd == STDOUT_FILENO)
        return error_set(err, st, "standard %s: %s", file->fd ? "output" : "input", err->message);
    return error_set(err, st, "descriptor %d: %s", file->fd, err->message);
}
