/*
 * The state folder: its lock, the names of its files, and plain calls on them that turn errno into
 * a message. All of them block, so they run on the disk's workers, or before the loop does.
 */
#pragma once

#include <stdbool.h>

#include "wire/error.h"

struct folder {
    int fd; /* -1 if there is none. It holds the lock. */
    const char *path;
};

/* Make the folder if need be, and lock it. This waits a few seconds for a dying daemon's lock. */
gpuc_status folder_open(struct folder *folder, const char *path, struct error *err);
void folder_close(struct folder *folder);

#define MANIFEST_NAME "manifest"
#define NEW_MANIFEST_NAME "manifest.new"
#define INDEX_PREFIX "index-"
#define VECTOR_PREFIX "vector-"

struct file_name {
    char text[32];
};

struct file_name file_name_of(const char *prefix, uint64_t number);

/* Whether file_name_of could have made `name`, and from which number. */
bool file_name_parse(const char *name, const char *prefix, uint64_t *number);

/* GPUC_E_IO, with errno's cause. `verb` says what was tried, and `name` may be NULL. */
gpuc_status folder_fail(const struct folder *folder, const char *verb, const char *name,
                        struct error *err);

/* As openat. O_DIRECT is left out where the file system lacks it. */
int folder_open_file(const struct folder *folder, const char *name, int flags);

/* These two go on after a short transfer. Only the end of the file makes a read short. */
bool file_write(int fd, const void *bytes, size_t size, uint64_t offset);
bool file_read(int fd, void *bytes, size_t *size, uint64_t offset);

/* Make the folder's own list of names outlast a power cut. */
gpuc_status folder_sync(const struct folder *folder, struct error *err);
