#include "files/archive.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "files/io/path.h"
#include "wire/limits.h"

#define EXTENSION ".safetensors"
#define INDEX_SUFFIX ".index.json"

/* NULL if memory runs out. */
PRINTF_LIKE(1, 2) static char *text_new(const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return length < 0 ? NULL : text;
}

static bool has_suffix(const char *path, const char *suffix)
{
    return strlen(path) >= strlen(suffix) &&
           strcmp(path + strlen(path) - strlen(suffix), suffix) == 0;
}

static int length_without(const char *path, const char *suffix)
{
    return (int)(strlen(path) - (has_suffix(path, suffix) ? strlen(suffix) : 0));
}

/* A model's folder stands for its one index, or if it has none, for its one file. */
static gpuc_status find_in_folder(DIR *folder, const char *path, char **found, struct error *err)
{
    static const char *const suffixes[] = { EXTENSION INDEX_SUFFIX, EXTENSION };

    for (size_t i = 0; !*found && i < ARRAY_LEN(suffixes); i++, rewinddir(folder)) {
        for (const struct dirent *item; (item = readdir(folder));) {
            if (item->d_name[0] == '.' || !has_suffix(item->d_name, suffixes[i]))
                continue;
            if (*found)
                return error_set(err, GPUC_E_FORMAT, "this folder has both %s and %s; name one",
                                 basename(*found), item->d_name);
            if (!(*found = text_new("%s/%s", path, item->d_name)))
                return error_no_memory(err);
        }
    }
    return *found ? GPUC_OK : error_set(err, GPUC_E_FORMAT, "this folder has no safetensors file");
}

gpuc_status archive_find(const char *path, char **found, struct error *err)
{
    *found = NULL;
    if (!path)
        return GPUC_OK;

    DIR *folder = opendir(path);
    if (folder) {
        gpuc_status st = find_in_folder(folder, path, found, err);

        closedir(folder);
        return st;
    }
    if (path_has_extension(path, ".json"))
        return (*found = strdup(path)) ? GPUC_OK : error_no_memory(err);
    if (access(path, F_OK) == 0 || errno != ENOENT)
        return GPUC_OK;

    char *target = path_follow(path);
    char *index = target ? text_new("%s" INDEX_SUFFIX, target) : NULL;
    free(target);
    if (!index)
        return error_no_memory(err);
    if (access(index, F_OK) == 0)
        *found = index;
    else
        free(index);
    return GPUC_OK;
}

/* The old save */

/* An index that cannot be read names no shards to remove, so only a lack of memory is a failure. */
static gpuc_status read_old_index(struct archive *archive, struct error *err)
{
    bool is_saved = false;
    struct error cause;
    struct input in;

    gpuc_status st = input_open(&in, archive->index_path, -1, &cause);
    if (st == GPUC_OK)
        st = safetensors_read_index(&archive->old_weight_map, &is_saved, &in, &cause);
    input_close(&in);
    if (st != GPUC_OK || !is_saved) {
        json_decref(archive->old_weight_map);
        archive->old_weight_map = NULL;
    }
    return st == GPUC_E_NO_MEMORY ? error_no_memory(err) : GPUC_OK;
}

gpuc_status archive_init(struct archive *archive, const char *path, struct error *err)
{
    struct stat found;

    *archive = (struct archive){ .index.fd = -1 };
    if (!path || (stat(path, &found) == 0 ? !S_ISREG(found.st_mode) : errno != ENOENT))
        return GPUC_OK;

    char *target = path_follow(path);
    if (target && path_is_in_proc(target)) {
        free(target);
        return GPUC_OK;
    }
    if (target) {
        archive->is_sharded = has_suffix(target, INDEX_SUFFIX);
        archive->file_path = text_new("%.*s", length_without(target, INDEX_SUFFIX), target);
        archive->index_path = text_new("%s%s", target, archive->is_sharded ? "" : INDEX_SUFFIX);
    }
    free(target);
    if (!archive->file_path || !archive->index_path)
        return error_no_memory(err);

    archive->has_old_index =
        stat(archive->index_path, &archive->old) == 0 && S_ISREG(archive->old.st_mode);
    /* One who names the index has said nothing of the file. */
    archive->has_old_file = !archive->is_sharded && stat(archive->file_path, &found) == 0;
    if (archive->has_old_file)
        archive->old = found;
    return archive->has_old_index ? read_old_index(archive, err) : GPUC_OK;
}

/* An earlier save may have taken the label, for the copy of another vector. */
static gpuc_status link_old(struct archive *archive, uint64_t label, struct error *err)
{
    bool is_file = archive->has_old_file;
    gpuc_status st = GPUC_OK;

    for (; st == GPUC_OK; label++) {
        char *path = text_new("%s.before-%" PRIu64 "%s", archive->file_path, label,
                              is_file ? "" : INDEX_SUFFIX);
        if (!path)
            return error_no_memory(err);

        if (link(is_file ? archive->file_path : archive->index_path, path) == 0) {
            archive->kept_path = path;
            break;
        }
        if (errno != EEXIST)
            st = error_set(err, GPUC_E_IO,
                           "it has the last good copy of a damaged vector, and cannot be kept "
                           "under another name: %m; save to another file");
        free(path);
    }
    return st;
}

gpuc_status archive_keep_old(struct archive *archive, const char *const *names, size_t n_names,
                             uint64_t label, struct error *err)
{
    bool is_file = archive->has_old_file, has_any = false;
    struct safetensors old = { 0 };
    gpuc_status st = GPUC_OK;

    if (is_file) {
        struct input in;

        st = input_open(&in, archive->file_path, -1, err);
        if (st == GPUC_OK)
            st = safetensors_read(&old, &in, err);
        input_close(&in);
    }
    for (size_t i = 0; !has_any && i < n_names; i++)
        has_any = json_object_get(is_file ? old.header : archive->old_weight_map, names[i]);
    safetensors_deinit(&old);
    if (st == GPUC_E_NO_MEMORY)
        return st;
    /* A file that cannot be read here, such as an .npz, may have them too. */
    return has_any || (st != GPUC_OK && archive->old.st_size) ? link_old(archive, label, err)
                                                              : GPUC_OK;
}

/* The new save is in place, so a failure here only leaves a file too many. */
static void remove_old_shards(const struct archive *archive)
{
    const char *name, *last = "";
    json_t *shard;

    json_object_foreach(archive->old_weight_map, name, shard) {
        if (strcmp(json_string_value(shard), last) == 0)
            continue;
        last = json_string_value(shard);

        char *path = path_beside(archive->index_path, last);
        if (path)
            unlink(path);
        free(path);
    }
}

/* The new save */

static gpuc_status open_shards(struct archive *archive, uint64_t total_bytes, struct error *err)
{
    const struct stat *like =
        archive->has_old_file || archive->has_old_index ? &archive->old : NULL;
    gpuc_status st = GPUC_OK;
    char start[128];
    uint32_t id;

    if (getentropy(&id, sizeof id) < 0 ||
        (archive->has_old_file && access(archive->file_path, W_OK) != 0))
        return error_set(err, GPUC_E_IO, "cannot write: %m");
    for (size_t i = 0; st == GPUC_OK && i < archive->n_parts; i++) {
        struct archive_part *part = &archive->parts[i];

        part->path = text_new("%.*s-%08" PRIx32 "-%05zu-of-%05zu" EXTENSION,
                              length_without(archive->file_path, EXTENSION), archive->file_path, id,
                              i + 1, archive->n_parts);
        st =
            part->path ? output_open_like(&part->out, part->path, like, err) : error_no_memory(err);
    }
    if (st == GPUC_OK)
        st = output_open_like(&archive->index, archive->index_path, like, err);
    snprintf(start, sizeof start,
             "{\"metadata\": {\"total_size\": %" PRIu64 ", \"gpustage\": 1}, \"weight_map\": {",
             total_bytes);
    return st == GPUC_OK ? output_write(&archive->index, start, strlen(start), err) : st;
}

gpuc_status archive_open(struct archive *archive, const char *path, int fd, size_t n_parts,
                         uint64_t total_bytes, struct error *err)
{
    if (!(archive->parts = calloc(n_parts, sizeof *archive->parts)))
        return error_no_memory(err);
    archive->n_parts = n_parts;
    archive->is_sharded |= n_parts > 1;
    return archive->is_sharded ? open_shards(archive, total_bytes, err)
                               : output_open(&archive->parts[0].out, path, fd, err);
}

/* The index is written as it goes, since jansson's tree for a million names would be large. */
gpuc_status archive_note(struct archive *archive, size_t part, const char *name, struct error *err)
{
    char line[16 * WIRE_NAME_BYTES] = ",\n";
    size_t skipped = archive->n_indexed++ ? 0 : 1;

    if (!archive->is_sharded)
        return GPUC_OK;

    json_error_t cause;
    json_t *pair = json_pack_ex(&cause, 0, "{ss}", name, basename(archive->parts[part].path));
    if (!pair && json_error_code(&cause) == json_error_invalid_utf8)
        return error_set(err, GPUC_E_INVALID,
                         "an index cannot name a file whose name is not UTF-8");

    size_t size = pair ? json_dumpb(pair, line + 2, sizeof line - 2, JSON_EMBED) : 0;
    json_decref(pair);
    if (!size || size > sizeof line - 2)
        return error_no_memory(err);
    return output_write(&archive->index, line + skipped, size + 2 - skipped, err);
}

gpuc_status archive_commit(struct archive *archive, struct error *err)
{
    gpuc_status st =
        archive->is_sharded ? output_write(&archive->index, "\n}}\n", 4, err) : GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < archive->n_parts; i++)
        st = output_commit(&archive->parts[i].out, err);
    if (st == GPUC_OK && archive->is_sharded)
        st = output_commit(&archive->index, err);
    if (st != GPUC_OK)
        return st;

    archive->is_committed = true;
    if (archive->is_sharded && archive->has_old_file && unlink(archive->file_path) != 0)
        return error_set(err, GPUC_E_IO, "cannot remove it in favour of the new index: %m");
    if (!archive->is_sharded && archive->old_weight_map)
        unlink(archive->index_path);
    if (!archive->kept_path || archive->has_old_file)
        remove_old_shards(archive);
    return GPUC_OK;
}

void archive_close(struct archive *archive)
{
    for (size_t i = 0; i < archive->n_parts; i++) {
        if (archive->parts[i].path && !archive->is_committed)
            unlink(archive->parts[i].path);
        output_close(&archive->parts[i].out);
        free(archive->parts[i].path);
    }
    if (archive->kept_path && !archive->is_committed)
        unlink(archive->kept_path);
    output_close(&archive->index);
    json_decref(archive->old_weight_map);
    free(archive->parts);
    free(archive->kept_path);
    free(archive->file_path);
    free(archive->index_path);
}
