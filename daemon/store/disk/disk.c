#include "store/disk/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MANY_FILES = 64, /* For more, one sync of the file system is quicker than one for each. */
    INDEX_SLACK_BYTES = 256 << 10,
    INDEX_BUFFER_BYTES = 64 * DISK_PAGE_BYTES,
};

/* Reading */

/* The caller closes it. NULL after a failure. */
static DIR *disk_list(const struct disk *disk)
{
    int fd = folder_open_file(&disk->folder, ".", O_RDONLY | O_DIRECTORY);

    return fd < 0 ? NULL : fdopendir(fd);
}

/* A manifest is written before any other file, so such a file shows that one has gone missing. */
static gpuc_status disk_check_unused(const struct disk *disk, struct error *err)
{
    DIR *list = disk_list(disk);
    gpuc_status st = GPUC_OK;
    uint64_t number;

    if (!list)
        return folder_fail(&disk->folder, "list", NULL, err);
    for (const struct dirent *item; st == GPUC_OK && (item = readdir(list));)
        if (file_name_parse(item->d_name, VECTOR_PREFIX, &number) ||
            file_name_parse(item->d_name, INDEX_PREFIX, &number))
            st = error_set(err, GPUC_E_UNAVAILABLE, "it has %s, but no manifest", item->d_name);
    closedir(list);

    /* The folder itself may be new, and so may those above it. */
    if (st == GPUC_OK)
        syncfs(disk->folder.fd);
    return st;
}

static gpuc_status disk_read_index(struct disk *disk, struct error *err)
{
    struct file_name name = file_name_of(INDEX_PREFIX, disk->manifest.index_number);
    size_t size = disk->manifest.index_bytes;
    char *bytes = NULL;
    gpuc_status st;

    int fd = folder_open_file(&disk->folder, name.text, O_RDONLY);
    if (fd < 0 && errno != ENOENT)
        return folder_fail(&disk->folder, "read", name.text, err);
    if (fd < 0 || (uint64_t)lseek(fd, 0, SEEK_END) < size)
        st = error_set(err, GPUC_E_UNAVAILABLE, "its %s is missing or too short", name.text);
    else if (!(bytes = calloc(1, size)))
        st = error_no_memory(err);
    else if (!file_read(fd, bytes, &size, 0))
        st = folder_fail(&disk->folder, "read", name.text, err);
    else
        st = index_replay(&disk->index, &disk->manifest, bytes, err);
    free(bytes);
    if (fd >= 0)
        close(fd);
    return st;
}

gpuc_status disk_read(struct disk *disk, struct error *err)
{
    char bytes[sizeof(struct manifest) + 1];
    size_t size = sizeof bytes;

    int fd = folder_open_file(&disk->folder, MANIFEST_NAME, O_RDONLY);
    if (fd < 0 && errno == ENOENT)
        return disk_check_unused(disk, err);

    gpuc_status st = fd >= 0 && file_read(fd, bytes, &size, 0)
                         ? manifest_unpack(&disk->manifest, bytes, size, err)
                         : folder_fail(&disk->folder, "read", MANIFEST_NAME, err);
    if (fd >= 0)
        close(fd);
    if (st == GPUC_OK && disk->manifest.index_bytes)
        st = disk_read_index(disk, err);

    /* The last daemon may have died between its rename and its sync. */
    struct error ignored;
    disk->is_settled = st == GPUC_OK && folder_sync(&disk->folder, &ignored) == GPUC_OK;
    return st;
}

/* It also notes that a file is there. */
static bool disk_needs(const struct disk *disk, struct disk_files *files, const char *name)
{
    uint64_t number;

    if (file_name_parse(name, INDEX_PREFIX, &number))
        return number == disk->manifest.index_number;
    if (!file_name_parse(name, VECTOR_PREFIX, &number))
        return strcmp(name, NEW_MANIFEST_NAME) != 0; /* Others are not the daemon's to delete. */

    struct disk_file *file = disk_files_find(files, number);
    if (!file || !disk_file_has_chunks(file))
        return false;
    file->is_on_disk = true;
    return true;
}

gpuc_status disk_sweep(struct disk *disk, struct disk_files *files, struct error *err)
{
    DIR *list = disk_list(disk);

    if (!list)
        return folder_fail(&disk->folder, "list", NULL, err);
    for (const struct dirent *item; (errno = 0, item = readdir(list));)
        if (!disk_needs(disk, files, item->d_name) && disk->is_settled)
            unlinkat(disk->folder.fd, item->d_name, 0);

    gpuc_status st = errno ? folder_fail(&disk->folder, "list", NULL, err) : GPUC_OK;
    closedir(list);
    return st;
}

/* Writing the manifest */

/* Whether it has taken effect shows in `disk->manifest`. */
static gpuc_status disk_publish(struct disk *disk, struct manifest manifest, struct error *err)
{
    const struct folder *folder = &disk->folder;

    manifest_seal(&manifest);

    /* After a power cut the old name may be a second link to the manifest, so never reuse it. */
    if (unlinkat(folder->fd, NEW_MANIFEST_NAME, 0) < 0 && errno != ENOENT)
        return folder_fail(folder, "remove", NEW_MANIFEST_NAME, err);

    int fd = folder_open_file(folder, NEW_MANIFEST_NAME, O_WRONLY | O_CREAT | O_EXCL);
    gpuc_status st = fd >= 0 && file_write(fd, &manifest, sizeof manifest, 0) && fdatasync(fd) == 0
                         ? GPUC_OK
                         : folder_fail(folder, "write", NEW_MANIFEST_NAME, err);
    if (fd >= 0)
        close(fd);
    if (st != GPUC_OK)
        return st;

    if (renameat(folder->fd, NEW_MANIFEST_NAME, folder->fd, MANIFEST_NAME) < 0) {
        bool may_have_happened = errno == EIO; /* POSIX allows that for no other error. */

        st = folder_fail(folder, "replace", MANIFEST_NAME, err);
        if (!may_have_happened)
            return st;
    } else {
        st = folder_sync(folder, err);
    }
    disk->manifest = manifest;
    disk->is_settled = st == GPUC_OK;
    return st;
}

gpuc_status disk_settle(struct disk *disk, struct error *err)
{
    return disk->is_settled ? GPUC_OK : disk_publish(disk, disk->manifest, err);
}

void disk_claim(struct disk *disk, const char *store_id)
{
    struct error ignored; /* The first checkpoint tries again, and reports it. */

    memset(disk->manifest.store, 0, sizeof disk->manifest.store);
    snprintf(disk->manifest.store, sizeof disk->manifest.store, "%s", store_id);
    disk->is_settled = false;
    disk_settle(disk, &ignored);
}

/* Writing the index */

struct index_writer {
    struct manifest manifest; /* It counts the pages as they are written. */
    int fd;
    bool ok; /* Once it is not, errno says why. */
    size_t size;
    char *buffer;
};

static void index_writer_open(struct index_writer *writer, const struct disk *disk)
{
    struct file_name name = file_name_of(INDEX_PREFIX, writer->manifest.index_number);
    int flags = writer->manifest.index_bytes ? 0 : O_CREAT | O_TRUNC;

    writer->buffer = malloc(INDEX_BUFFER_BYTES);
    writer->fd = writer->buffer ? folder_open_file(&disk->folder, name.text, O_WRONLY | flags) : -1;
    writer->ok = writer->fd >= 0;
}

/* It pads to a whole page, so that no later write can tear what this one has put there. */
static void index_writer_flush(struct index_writer *writer)
{
    struct manifest *manifest = &writer->manifest;
    size_t size = round_up(writer->size, DISK_PAGE_BYTES);

    if (!writer->ok)
        return;
    memset(writer->buffer + writer->size, INDEX_PADDING, size - writer->size);
    writer->ok = file_write(writer->fd, writer->buffer, size, manifest->index_bytes);
    manifest->index_checksum = index_checksum(manifest->index_checksum, writer->buffer, size);
    manifest->index_bytes += size;
    writer->size = 0;
}

static void index_writer_add(struct index_writer *writer, const struct index_entry *entry)
{
    for (size_t done = 0, size; writer->ok && done < entry->size; done += size) {
        size = min_u64(entry->size - done, INDEX_BUFFER_BYTES - writer->size);
        memcpy(writer->buffer + writer->size, entry->bytes + done, size);
        writer->size += size;
        if (writer->size == INDEX_BUFFER_BYTES)
            index_writer_flush(writer);
    }
}

static gpuc_status index_writer_close(struct index_writer *writer, const struct disk *disk,
                                      struct error *err)
{
    struct file_name name = file_name_of(INDEX_PREFIX, writer->manifest.index_number);

    index_writer_flush(writer);

    gpuc_status st = writer->ok && fdatasync(writer->fd) == 0
                         ? GPUC_OK
                         : folder_fail(&disk->folder, "write", name.text, err);
    if (writer->fd >= 0)
        close(writer->fd);
    free(writer->buffer);
    return st;
}

/* Commits */

static gpuc_status disk_sync_file(const struct disk *disk, const struct disk_file *file,
                                  struct error *err)
{
    struct file_name name = file_name_of(VECTOR_PREFIX, file->id);
    int fd = folder_open_file(&disk->folder, name.text, O_WRONLY);
    gpuc_status st = fd >= 0 && fdatasync(fd) == 0
                         ? GPUC_OK
                         : folder_fail(&disk->folder, "sync", name.text, err);

    if (fd >= 0)
        close(fd);
    return st;
}

static gpuc_status disk_sync_files(const struct disk *disk, const struct index_entry_list *entries,
                                   bool *has_new_file, struct error *err)
{
    const struct index_entry *entry;
    gpuc_status st = GPUC_OK;
    size_t n_files = 0;

    STAILQ_FOREACH(entry, entries, link) {
        *has_new_file |= entry->has_new_chunks && !disk_file_has_chunks(entry->file);
        n_files += entry->has_new_chunks;
    }
    if (n_files > MANY_FILES)
        return syncfs(disk->folder.fd) ? folder_fail(&disk->folder, "sync", NULL, err) : GPUC_OK;
    STAILQ_FOREACH(entry, entries, link)
        if (st == GPUC_OK && entry->has_new_chunks)
            st = disk_sync_file(disk, entry->file, err);
    return st;
}

gpuc_status disk_commit(struct disk *disk, struct disk_commit *commit, struct error *err)
{
    struct index_writer writer = { disk->manifest };
    uint64_t old_bytes = disk->manifest.index_bytes;
    bool has_new_file = !old_bytes;
    const struct index_entry *entry;

    gpuc_status st = disk_sync_files(disk, &commit->entries, &has_new_file, err);
    if (st != GPUC_OK)
        return st;

    index_writer_open(&writer, disk);
    STAILQ_FOREACH(entry, &commit->entries, link)
        index_writer_add(&writer, entry);
    st = index_writer_close(&writer, disk, err);
    if (st == GPUC_OK && has_new_file)
        st = folder_sync(&disk->folder, err);

    writer.manifest.last_number = commit->last_number;
    if (st == GPUC_OK)
        st = disk_publish(disk, writer.manifest, err);
    commit->written_bytes = disk->manifest.index_bytes - old_bytes;
    commit->has_taken_effect = commit->written_bytes != 0;
    return st;
}

gpuc_status disk_shorten_index(struct disk *disk, uint64_t *written_bytes, struct error *err)
{
    struct index_writer writer = { disk->manifest };
    uint64_t old_number = disk->manifest.index_number, new_number = old_number + 1;

    *written_bytes = 0;
    if (disk->manifest.index_bytes <= 2 * disk->index.entry_bytes + INDEX_SLACK_BYTES)
        return GPUC_OK;

    writer.manifest.index_number = new_number;
    writer.manifest.index_bytes = writer.manifest.index_checksum = 0;
    index_writer_open(&writer, disk);
    for (struct index_entry *entry = NULL; (entry = index_next(&disk->index, entry));)
        index_writer_add(&writer, entry);

    gpuc_status st = index_writer_close(&writer, disk, err);
    if (st == GPUC_OK)
        st = folder_sync(&disk->folder, err);
    if (st == GPUC_OK)
        st = disk_publish(disk, writer.manifest, err);
    if (disk->is_settled)
        unlinkat(disk->folder.fd,
                 file_name_of(INDEX_PREFIX, st == GPUC_OK ? old_number : new_number).text, 0);
    *written_bytes = st == GPUC_OK ? writer.manifest.index_bytes : 0;
    return st;
}
