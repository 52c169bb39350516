#include "files/format.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "files/io/hint.h"
#include "files/io/path.h"
#include "files/npy/npy.h"
#include "files/packed/gzip.h"
#include "files/packed/zip.h"

/* Other programs' formats. One vector is never read or written under a name that is `refused`. */
static const struct foreign {
    const char *extension;
    bool refused;
} foreigns[] = {
    { ".arrow" },      { ".bz2" },           { ".feather" },   { ".gz", true },  { ".h5", true },
    { ".hdf5", true }, { ".json" },          { ".mat" },       { ".nc" },        { ".npz", true },
    { ".ods", true },  { ".parquet", true }, { ".pkl", true }, { ".pt", true },  { ".pth", true },
    { ".xls", true },  { ".xlsx", true },    { ".xz" },        { ".zip", true }, { ".zst", true },
};

static const struct foreign *foreign_of(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(foreigns); i++)
        if (path_has_extension(path, foreigns[i].extension))
            return &foreigns[i];
    return NULL;
}

static gpuc_status format_of_name(const char *path, gpuc_format *format, struct error *err)
{
    const struct foreign *foreign = foreign_of(path);

    if (path_has_extension(path, ".safetensors"))
        return error_set(err, GPUC_E_UNSUPPORTED,
                         "a safetensors file holds many vectors; use load and save");
    if (foreign && foreign->refused)
        return error_set(
            err, GPUC_E_UNSUPPORTED,
            "%s files are not supported; the formats are npy, npz, raw and text, and gzip of those",
            foreign->extension);

    *format = path_has_extension(path, ".npy") ? GPUC_FORMAT_NPY : GPUC_FORMAT_TEXT;
    if (path_has_extension(path, ".raw") || path_has_extension(path, ".bin"))
        *format = GPUC_FORMAT_RAW;
    return GPUC_OK;
}

struct inner_name {
    char text[NAME_MAX + 1];
};

/* "x.csv" for "folder/x.csv.gz", and for "folder/x.csv". */
static struct inner_name inner_name_of(const char *path)
{
    struct inner_name name = { "" };

    if (path)
        snprintf(name.text, sizeof name.text, "%s", basename(path));
    if (path_has_extension(name.text, ".gz"))
        *strrchr(name.text, '.') = '\0';
    return name;
}

/* Raw elements may start with any bytes, so only the name can say that those are compressed. */
gpuc_status format_to_read(const gpuc_file *file, struct input *in, gpuc_format *format,
                           struct error *err)
{
    enum { LOOK_BYTES = sizeof NPY_MAGIC - 1 };
    struct inner_name inner = inner_name_of(file->path);
    const char *name = inner.text;
    bool is_raw = file->format ? file->format == GPUC_FORMAT_RAW
                               : path_has_extension(file->path, ".raw") ||
                                     path_has_extension(file->path, ".bin");
    struct zip_reader zip;

    gpuc_status st = input_peek(in, LOOK_BYTES, err);
    if (st == GPUC_OK && !is_raw && gzip_starts(in)) {
        st = gzip_unpack(in, err);
    } else if (st == GPUC_OK && !is_raw && zip_starts(in) &&
               (!foreign_of(name) || path_has_extension(name, ".npz") ||
                path_has_extension(name, ".zip"))) {
        st = zip_unpack_only_member(&zip, in, err);
        name = zip.name;
    } else if (st == GPUC_OK && !is_raw && path_has_extension(file->path, ".gz") && !file->format &&
               !input_starts_with(in, NPY_MAGIC, LOOK_BYTES)) {
        return error_set(err, GPUC_E_FORMAT, "it does not start as a gzip file does");
    }
    if (st != GPUC_OK || (st = input_peek(in, LOOK_BYTES, err)) != GPUC_OK)
        return st;

    *format = file->format;
    if (!*format && input_starts_with(in, NPY_MAGIC, LOOK_BYTES))
        *format = GPUC_FORMAT_NPY;
    return *format ? GPUC_OK : format_of_name(name, format, err);
}

gpuc_status format_to_write(const gpuc_file *file, gpuc_format *format, bool *is_compressed,
                            struct error *err)
{
    *is_compressed =
        file->format ? file->format == GPUC_FORMAT_GZIP : path_has_extension(file->path, ".gz");
    *format = file->format;
    if (!*format && path_has_extension(file->path, ".npz"))
        *format = GPUC_FORMAT_NPZ;
    if (*format && !*is_compressed)
        return GPUC_OK;
    return format_of_name(inner_name_of(file->path).text, format, err);
}

char format_delimiter(const gpuc_file *file)
{
    struct inner_name inner = inner_name_of(file->path);
    const char *name = file->format == GPUC_FORMAT_TEXT ? file->path : inner.text;

    if (file->delimiter)
        return file->delimiter;
    if (path_has_extension(name, ".csv"))
        return ',';
    return path_has_extension(name, ".tsv") ? '\t' : ' ';
}

void format_note_name(const gpuc_file *file, const char *written)
{
    const struct foreign *foreign = foreign_of(file->path);

    if (path_has_extension(file->path, ".npz"))
        hint_note(file, "it has been written as %s, whatever its name; for NumPy's format, give %s",
                  written, hint(file, HINT_NPZ));
    else if (path_has_extension(file->path, ".gz"))
        hint_note(file, "it has been written as %s, and is not compressed", written);
    else if (foreign)
        hint_note(file, "it has been written as %s, which is not what %s stands for", written,
                  foreign->extension);
}
