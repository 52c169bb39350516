#include "store/memory/host_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/memfd.h"
#include "wire/text.h"

enum { FILL_STEP_BYTES = 2 << 20 }; /* No other thread can map anything during a step. */

struct host_file *host_file_new(uint64_t id, uint64_t size_bytes)
{
    struct host_file *file =
        calloc(1, sizeof *file + (size_bytes / HOST_WINDOW_BYTES + 1) * sizeof(uint64_t));

    if (file)
        *file = (struct host_file){ id, size_bytes, .fd = -1 };
    return file;
}

bool host_file_is_pinned(const struct host_file *file)
{
    return file->n_pinned * HOST_WINDOW_BYTES >= file->size_bytes;
}

static gpuc_status file_refuse(const struct host_file *file, struct error *err)
{
    return error_set(err, GPUC_E_NO_MEMORY, "cannot get %s of host memory: %s",
                     size_text(file->size_bytes).text, memfd_strerror(errno));
}

gpuc_status host_file_import(struct host_file *file, struct error *err)
{
    struct stat status;

    if (fstat(file->fd, &status) < 0 || (uint64_t)status.st_size != file->size_bytes)
        return error_set(err, GPUC_E_LOST, "its descriptor is missing, or not memory of %s",
                         size_text(file->size_bytes).text);

    void *bytes = mmap(NULL, file->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (bytes == MAP_FAILED)
        return file_refuse(file, err);
    file->bytes = bytes;
    return GPUC_OK;
}

/* Get and map the pages, which the driver would otherwise do with its lock held. */
static bool window_fill(const struct host_file *file, uint64_t start, uint64_t end)
{
    for (; start < end; start += FILL_STEP_BYTES) {
        uint64_t size_bytes = min_u64(end - start, FILL_STEP_BYTES);

        if (madvise(file->bytes + start, size_bytes, MADV_POPULATE_WRITE) == 0)
            continue;
        /* Linux has that from 5.14. This too makes a shortage an error, and not a SIGBUS. */
        while (fallocate(file->fd, 0, (off_t)start, (off_t)size_bytes) < 0)
            if (errno != EINTR)
                return false;
        for (uint64_t at = start; at < start + size_bytes; at += 4096)
            (void)*(volatile char *)(file->bytes + at);
    }
    return true;
}

struct preparation {
    struct host_file *file;
    struct backend *backend;
    pthread_mutex_t *pinning; /* So that a launch waits for one window at the most. */
    atomic_uint *progress;
    pthread_t thread;
    bool has_thread;
    struct error err;
};

static void *file_prepare(void *argument)
{
    struct preparation *job = argument;
    struct host_file *file = job->file;
    gpuc_status st = GPUC_OK;

    if (file->fd < 0) {
        file->fd = memfd_sealed("gpustage-host", file->size_bytes);
        st = file->fd < 0 ? file_refuse(file, &job->err) : host_file_import(file, &job->err);
    }
    while (st == GPUC_OK && !host_file_is_pinned(file)) {
        uint64_t start = file->n_pinned * HOST_WINDOW_BYTES;
        uint64_t end = min_u64(start + HOST_WINDOW_BYTES, file->size_bytes);

        if (!window_fill(file, start, end)) {
            file_refuse(file, &job->err);
            break;
        }
        pthread_mutex_lock(job->pinning);
        st = job->backend->ops->pin(job->backend, file->bytes + start, end - start,
                                    &file->addresses[file->n_pinned], &job->err);
        pthread_mutex_unlock(job->pinning);
        file->n_pinned += st == GPUC_OK;
        ++*job->progress;
    }
    return NULL;
}

size_t host_files_at_once(void)
{
    cpu_set_t cores;
    size_t n_cores = sched_getaffinity(0, sizeof cores, &cores) ? 1 : (size_t)CPU_COUNT(&cores);

    return min_u64(n_cores - n_cores / 4, HOST_FILES_AT_ONCE); /* Requests need some cores too. */
}

gpuc_status host_files_prepare(struct host_file **files, size_t n_files, struct backend *be,
                               atomic_uint *progress, struct error *err)
{
    pthread_mutex_t pinning = PTHREAD_MUTEX_INITIALIZER;
    struct preparation jobs[HOST_FILES_AT_ONCE];
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; i < n_files; i++) {
        jobs[i] = (struct preparation){ files[i], be, &pinning, progress };
        jobs[i].has_thread = i && !pthread_create(&jobs[i].thread, NULL, file_prepare, &jobs[i]);
    }
    for (size_t i = 0; i < n_files; i++) {
        if (jobs[i].has_thread)
            pthread_join(jobs[i].thread, NULL);
        else
            file_prepare(&jobs[i]);
        if (jobs[i].err.code != GPUC_OK) {
            *err = jobs[i].err;
            st = err->code;
        }
    }
    return st;
}

void host_file_close(struct host_file *file, struct backend *be, bool discards)
{
    while (file->n_pinned)
        be->ops->unpin(be, file->bytes + --file->n_pinned * HOST_WINDOW_BYTES);

    /* By the window, for the other threads' sake; and here, or the supervisor would free it all. */
    for (uint64_t at = 0; discards && file->bytes && at < file->size_bytes; at += HOST_WINDOW_BYTES)
        fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at,
                  HOST_WINDOW_BYTES);
    if (file->bytes)
        munmap(file->bytes, file->size_bytes);
    if (file->fd >= 0)
        close(file->fd);
    file->bytes = NULL;
    file->fd = -1;
}
