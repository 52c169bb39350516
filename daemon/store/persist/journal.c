#include "store/persist/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "backend/memfd.h"
#include "wire/text.h"

#define MAGIC "gpustage"

enum {
    HEADER_BYTES = 4096,
    SLACK_BYTES = 128 << 10, /* So that a small catalog is not rewritten all the time. */
    STEP_BYTES = 64 << 10,   /* What one step of a rewrite writes: some hundreds of entries. */
    TRIM_BYTES = 4 << 20,    /* What one step frees, on each side of the log. */
};

/* What comes before the body of each commit. */
struct journal_frame {
    uint64_t size_bytes;
    uint64_t checksum;
};

_Static_assert(sizeof(struct journal_header) == 408, "the header's layout is a stored format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "and so is its byte order");

static gpuc_status write_failed(int number, struct error *err)
{
    return error_set(err, GPUC_E_NO_MEMORY, "cannot write the catalog: %s", memfd_strerror(number));
}

static gpuc_status write_at(int fd, const void *bytes, size_t size, uint64_t offset,
                            struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));

        if (written < 0 && errno != EINTR)
            return write_failed(errno, err);
        done += written < 0 ? 0 : (size_t)written;
    }
    return GPUC_OK;
}

/* No signal cuts short a write within one page, so a crash leaves the old range or the new. */
static gpuc_status journal_set_range(struct journal *journal, struct journal_range range,
                                     struct error *err)
{
    gpuc_status st =
        write_at(journal->fd, &range, sizeof range, offsetof(struct journal_header, range), err);

    if (st == GPUC_OK)
        journal->header.range = range;
    return st;
}

/* The last eighth of what `ulimit -f` allows is kept back: see journal_check_room. */
static uint64_t usable_file_bytes(void)
{
    struct rlimit file_size = { .rlim_cur = RLIM_INFINITY };

    getrlimit(RLIMIT_FSIZE, &file_size);
    return file_size.rlim_cur / 8 * 7;
}

static uint64_t identity_checksum(const struct journal_header *header)
{
    return XXH3_64bits(&header->identity, sizeof header->identity);
}

gpuc_status journal_create(struct journal *journal, const char *backend, const char *uuid,
                           struct error *err)
{
    struct journal_identity *identity = &journal->header.identity;
    uint64_t id[2];

    *journal = (struct journal){
        .fd = memfd_create("gpustage-catalog", MFD_CLOEXEC),
        .header = { .identity.format = JOURNAL_FORMAT, .range = { HEADER_BYTES, HEADER_BYTES } },
        .usable_bytes = usable_file_bytes(),
    };
    if (journal->fd < 0 || ftruncate(journal->fd, HEADER_BYTES) < 0 ||
        getentropy(id, sizeof id) < 0)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot make the catalog: %m");

    memcpy(identity->magic, MAGIC, sizeof identity->magic);
    snprintf(identity->backend, sizeof identity->backend, "%s", backend);
    snprintf(identity->uuid, sizeof identity->uuid, "%s", uuid);
    snprintf(identity->store, sizeof identity->store, "%016" PRIx64 "%016" PRIx64, id[0], id[1]);
    journal->header.identity_checksum = identity_checksum(&journal->header);
    return write_at(journal->fd, &journal->header, sizeof journal->header, 0, err);
}

#define IS_TEXT(field) \
    ((field)[sizeof(field) - 1] == '\0' && text_is_printable((field), strlen(field)))

static gpuc_status header_check(const struct journal_header *header, uint64_t file_bytes,
                                const char *backend, const char *uuid, struct error *err)
{
    const struct journal_identity *identity = &header->identity;
    struct journal_range range = header->range;

    if (memcmp(identity->magic, MAGIC, sizeof identity->magic) != 0)
        return journal_damaged(err, "it does not start like one");
    if (identity->format < JOURNAL_OLDEST_FORMAT || identity->format > JOURNAL_FORMAT)
        return error_set(err, GPUC_E_UNAVAILABLE,
                         "the catalog has format %" PRIu64
                         ", and this release reads formats %d to %d",
                         identity->format, JOURNAL_OLDEST_FORMAT, JOURNAL_FORMAT);
    if (header->identity_checksum != identity_checksum(header) || !IS_TEXT(identity->backend) ||
        !IS_TEXT(identity->uuid) || !IS_TEXT(identity->store))
        return journal_damaged(err, "its header fails its checksum");
    if (strcmp(identity->backend, backend) != 0 || strcmp(identity->uuid, uuid) != 0)
        return error_set(
            err, GPUC_E_UNAVAILABLE,
            "the stored vectors belong to the %s backend on device %s, and this is %s on %s",
            identity->backend, identity->uuid, backend, uuid);
    if (range.start < HEADER_BYTES || range.start > range.end || range.end > file_bytes)
        return journal_damaged(err, "its commits lie outside it");
    return GPUC_OK;
}

gpuc_status journal_open(struct journal *journal, int fd, const char *backend, const char *uuid,
                         struct error *err)
{
    struct journal_header header;
    struct stat file;

    *journal = (struct journal){ .fd = fd, .usable_bytes = usable_file_bytes() };
    if (fstat(fd, &file) < 0 || pread(fd, &header, sizeof header, 0) != sizeof header)
        return journal_damaged(err, "it has no header");

    gpuc_status st = header_check(&header, (uint64_t)file.st_size, backend, uuid, err);
    if (st == GPUC_OK) {
        journal->header = header;
        if (!IS_TEXT(header.exit_reason))
            journal->header.exit_reason[0] = '\0';
    }
    return st;
}

void journal_close(struct journal *journal)
{
    if (journal->fd >= 0)
        close(journal->fd);
    journal->fd = -1;
}

gpuc_status journal_replay(const struct journal *journal, journal_reader *apply, void *context,
                           struct error *err)
{
    struct journal_range range = journal->header.range;
    struct journal_frame frame;
    gpuc_status st = GPUC_OK;

    char *file = mmap(NULL, range.end, PROT_READ, MAP_SHARED, journal->fd, 0);
    if (file == MAP_FAILED)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot read the catalog: %m");

    for (uint64_t at = range.start; st == GPUC_OK && at < range.end; at += frame.size_bytes) {
        if (range.end - at < sizeof frame) {
            st = journal_damaged(err, "a commit is cut short");
            break;
        }
        memcpy(&frame, file + at, sizeof frame);
        at += sizeof frame;
        if (frame.size_bytes > range.end - at ||
            frame.checksum != XXH3_64bits(file + at, frame.size_bytes))
            st = journal_damaged(err, "a commit fails its checksum");
        else
            st = apply(context, file + at, frame.size_bytes, err);
    }
    munmap(file, range.end);
    return st;
}

void journal_begin(struct pack *commit)
{
    pack_truncate(commit, 0);
    pack_raw(commit, &(struct journal_frame){ 0 }, sizeof(struct journal_frame));
}

/* Write a commit at the end of `range`, and extend `range` over it. It is not live yet. */
static gpuc_status commit_write(int fd, struct pack *commit, struct journal_range *range,
                                struct error *err)
{
    if (commit->failed)
        return error_no_memory(err);

    struct journal_frame frame = { .size_bytes = commit->size - sizeof frame };
    frame.checksum = XXH3_64bits(commit->bytes + sizeof frame, frame.size_bytes);
    memcpy(commit->bytes, &frame, sizeof frame);

    gpuc_status st = write_at(fd, commit->bytes, commit->size, range->end, err);
    range->end += commit->size;
    return st;
}

gpuc_status journal_check_room(const struct journal *journal, const struct pack *commit,
                               struct error *err)
{
    bool fits = journal->header.range.end + commit->size <= journal->usable_bytes;

    return fits ? GPUC_OK : write_failed(EFBIG, err);
}

static bool rewrite_fits_in_front(const struct journal *journal, const struct pack *commit)
{
    return journal->rewrite.range.end + commit->size <= journal->header.range.start;
}

/* Give up the new log in front of the old one, and start again behind it. */
static void rewrite_move_behind(struct journal *journal)
{
    uint64_t end = journal->header.range.end;

    journal->rewrite.phase = REWRITE_BEHIND;
    journal->rewrite.range = (struct journal_range){ end, end };
    journal->rewrite.produced_bytes = 0;
}

/*
 * An earlier release would misread today's commits, so the header must say so before the first of
 * them. Until then an upgrade can be taken back. Like the range, the identity lies within one page.
 */
static gpuc_status journal_migrate(struct journal *journal, struct error *err)
{
    struct journal_header header = journal->header;

    header.identity.format = JOURNAL_FORMAT;
    header.identity_checksum = identity_checksum(&header);

    gpuc_status st = write_at(journal->fd, &header, offsetof(struct journal_header, range), 0, err);
    if (st == GPUC_OK)
        journal->header = header;
    return st;
}

gpuc_status journal_append(struct journal *journal, struct pack *commit, struct error *err)
{
    struct journal_rewrite *rewrite = &journal->rewrite;
    struct journal_range range = journal->header.range;
    struct error ignored;

    gpuc_status st =
        journal->header.identity.format < JOURNAL_FORMAT ? journal_migrate(journal, err) : GPUC_OK;
    if (st == GPUC_OK)
        st = commit_write(journal->fd, commit, &range, err);
    if (st == GPUC_OK)
        st = journal_set_range(journal, range, err);
    if (st != GPUC_OK)
        return st;

    /* The commit has taken effect, so trouble with its second copy only sets the rewrite back. */
    rewrite->appended_bytes += commit->size;
    if (rewrite->phase == REWRITE_BEHIND)
        rewrite->range.end = range.end;
    else if (rewrite->phase == REWRITE_IN_FRONT &&
             (!rewrite_fits_in_front(journal, commit) ||
              commit_write(journal->fd, commit, &rewrite->range, &ignored) != GPUC_OK))
        rewrite_move_behind(journal);
    return GPUC_OK;
}

bool journal_is_rewriting(const struct journal *journal)
{
    return journal->rewrite.phase != REWRITE_NONE;
}

static bool rewrite_is_writing(const struct journal_rewrite *rewrite)
{
    return rewrite->phase == REWRITE_IN_FRONT || rewrite->phase == REWRITE_BEHIND;
}

/* It need not wait for the last one's trimming, since its own will free the same pages. */
bool journal_begin_rewrite(struct journal *journal)
{
    uint64_t size_bytes = journal->header.range.end - journal->header.range.start;

    if (rewrite_is_writing(&journal->rewrite) || journal->header.identity.format < JOURNAL_FORMAT ||
        size_bytes <= 2 * journal->rewritten_bytes + SLACK_BYTES)
        return false;
    journal->rewrite = (struct journal_rewrite){
        .phase = REWRITE_IN_FRONT,
        .range = { HEADER_BYTES, HEADER_BYTES },
        .old_bytes = size_bytes,
        .hole_end = HEADER_BYTES,
    };
    return true;
}

/*
 * Whether the rest must be written in one step. That keeps the log bounded if commits outrun the
 * steps. And a rewrite that may meet the limit on file size must not make part of itself live,
 * since that would use up the room for nothing.
 */
static bool rewrite_must_finish(const struct journal *journal)
{
    const struct journal_rewrite *rewrite = &journal->rewrite;

    return rewrite->appended_bytes > rewrite->old_bytes / 2 ||
           (rewrite->phase == REWRITE_BEHIND &&
            rewrite->range.start + rewrite->old_bytes > journal->usable_bytes);
}

/* Add a step's worth of entries to the new log. With the last of them, it replaces the old one. */
static gpuc_status rewrite_extend(struct journal *journal, struct pack *commit,
                                  journal_writer *produce, void *context, struct error *err)
{
    struct journal_rewrite *rewrite = &journal->rewrite;
    uint64_t step_bytes = 0;
    bool more = true;
    gpuc_status st = GPUC_OK;

    while (st == GPUC_OK && more && (step_bytes < STEP_BYTES || rewrite_must_finish(journal))) {
        more = produce(context, commit, rewrite->produced_bytes == 0);
        if (rewrite->phase == REWRITE_IN_FRONT && !rewrite_fits_in_front(journal, commit)) {
            rewrite_move_behind(journal);
            more = true;
        } else if (rewrite->range.end + commit->size > journal->usable_bytes) {
            st = write_failed(EFBIG, err);
        } else {
            st = commit_write(journal->fd, commit, &rewrite->range, err);
            rewrite->produced_bytes += commit->size;
            step_bytes += commit->size;
        }
    }
    if (st != GPUC_OK || (more && rewrite->phase == REWRITE_IN_FRONT))
        return st;
    if (more) /* The next ordinary commit must land after these entries, and not over them. */
        return journal_set_range(
            journal, (struct journal_range){ journal->header.range.start, rewrite->range.end },
            err);

    rewrite->phase = REWRITE_TRIMMING;
    journal->rewritten_bytes = rewrite->produced_bytes;
    return journal_set_range(journal, rewrite->range, err);
}

/* Give back some of the pages on both sides of the log. Freeing them all at once would be slow. */
static gpuc_status rewrite_trim(struct journal *journal, struct error *err)
{
    struct journal_rewrite *rewrite = &journal->rewrite;
    struct journal_range live = journal->header.range;
    struct stat file;

    if (fstat(journal->fd, &file) < 0)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot trim the catalog: %m");

    uint64_t file_end = max_u64((uint64_t)file.st_size, live.end + TRIM_BYTES) - TRIM_BYTES;
    uint64_t hole_bytes = min_u64(live.start - rewrite->hole_end, TRIM_BYTES);
    if (ftruncate(journal->fd, (off_t)file_end) < 0 ||
        (hole_bytes && fallocate(journal->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                 (off_t)rewrite->hole_end, (off_t)hole_bytes) < 0))
        return error_set(err, GPUC_E_NO_MEMORY, "cannot trim the catalog: %m");

    rewrite->hole_end += hole_bytes;
    if (file_end == live.end && rewrite->hole_end == live.start)
        rewrite->phase = REWRITE_NONE;
    return GPUC_OK;
}

gpuc_status journal_step_rewrite(struct journal *journal, struct pack *commit,
                                 journal_writer *produce, void *context, struct error *err)
{
    struct journal_rewrite *rewrite = &journal->rewrite;
    gpuc_status st = GPUC_OK;

    if (rewrite_is_writing(rewrite))
        st = rewrite_extend(journal, commit, produce, context, err);
    if (st == GPUC_OK && rewrite->phase == REWRITE_TRIMMING)
        st = rewrite_trim(journal, err);

    if (st != GPUC_OK) { /* The next try waits until the log has doubled. */
        rewrite->phase = REWRITE_NONE;
        journal->rewritten_bytes = journal->header.range.end - journal->header.range.start;
    }
    return st;
}

void journal_set_exit_reason(struct journal *journal, const char *reason)
{
    struct journal_header *header = &journal->header;
    size_t offset = offsetof(struct journal_header, n_runs);
    struct error ignored;

    memset(header->exit_reason, 0, sizeof header->exit_reason);
    text_escape(header->exit_reason, sizeof header->exit_reason, reason, strlen(reason),
                TEXT_ONE_LINE);
    write_at(journal->fd, (const char *)header + offset, sizeof *header - offset, offset, &ignored);
}

void journal_count_run(struct journal *journal)
{
    journal->header.n_runs++;
    journal_set_exit_reason(journal, "");
}
