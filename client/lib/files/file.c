#include "lib/files/file.h"

#include <string.h>
#include <unistd.h>

#include "lib/sized.h"
#include "wire/type.h"

gpuc_status file_adopt(gpuc_file *file, const gpuc_file *given, struct error *err)
{
    *file = (gpuc_file){ 0 };
    if (!given)
        return error_set(err, GPUC_E_INVALID, "no file is given");

    gpuc_status st =
        sized_copy(file, sizeof *file, SIZE_THROUGH(gpuc_file, tag), given, "gpuc_file", err);
    if (st != GPUC_OK)
        return st;
    if ((unsigned)file->format > GPUC_FORMAT_TEXT ||
        (file->flags & ~(uint32_t)(GPUC_SET_MODE | GPUC_ALL_USERS)))
        return error_set(err, GPUC_E_INVALID, "the file has an unknown format or flag");
    if (file->dtype && !dtype_name(file->dtype))
        return error_set(err, GPUC_E_INVALID, "%d is not a scalar type", (int)file->dtype);
    if (file->shape && file->ndim > GPUC_MAX_DIMS)
        return error_set(err, GPUC_E_LIMIT, "a shape has at most %d dimensions", GPUC_MAX_DIMS);
    if (!strchr(".,", file->decimal) || !strchr("\t ,;|:", file->delimiter))
        return error_set(
            err, GPUC_E_INVALID,
            "the decimal mark is . or , and the delimiter a tab, a space or one of ,;|:");
    if (!file->prefix)
        file->prefix = "";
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
