/*
 * The catalog's container: a header and a log of checksummed commits, in a memfd that outlives the
 * process. It knows nothing of what a commit says. docs/catalog.md has the format. Loop thread.
 *
 * The header says which range of the file holds the live commits. New bytes are always written
 * outside that range, and take effect when one small write moves it. So a crash at any instant
 * leaves either the old log or the new one.
 *
 * A rewrite makes a new log, a step at a time, while commits go on. The new log gets every entry,
 * as it is when its step comes, and every commit made meanwhile, so it ends up saying all that the
 * old one does. If it lies in front of the old log, each commit is written to both. If it lies
 * behind, it is the old log's own tail: its steps are live commits that change nothing.
 */
#pragma once

#include "wire/error.h"
#include "wire/pack.h"

/*
 * A commit of an earlier format is a commit of this one too, so migrating changes only the header.
 */
enum { JOURNAL_OLDEST_FORMAT = 1, JOURNAL_FORMAT = 2 };

/* The file's first bytes. Text is padded with NULs, and always ends in one. */
struct journal_header {
    struct journal_identity {
        char magic[8];
        uint64_t format;
        char backend[16];
        char uuid[48];
        char store[40];
    } identity;
    uint64_t identity_checksum;

    /* The live commits. One write of this is the moment at which a commit takes effect. */
    struct journal_range {
        uint64_t start, end;
    } range;

    uint64_t n_runs;
    char exit_reason[256]; /* Why the latest daemon ended, if it could say. */
};

struct journal_rewrite {
    enum { REWRITE_NONE, REWRITE_IN_FRONT, REWRITE_BEHIND, REWRITE_TRIMMING } phase;
    struct journal_range range; /* The new log. */
    uint64_t old_bytes;         /* The old log's size when the rewrite began. */
    uint64_t appended_bytes;    /* What ordinary commits have added to that since. */
    uint64_t produced_bytes;    /* What the steps have put in the new log. */
    uint64_t hole_end;          /* Trimming has freed the pages before this offset. */
};

struct journal {
    int fd; /* -1 when there is none. */
    struct journal_header header;
    struct journal_rewrite rewrite;
    uint64_t rewritten_bytes; /* What the entries took in the last rewrite. */
    uint64_t usable_bytes;    /* How far ordinary commits may grow the file. */
};

static inline gpuc_status journal_damaged(struct error *err, const char *how)
{
    return error_set(err, GPUC_E_UNAVAILABLE, "the catalog is damaged: %s", how);
}

gpuc_status journal_create(struct journal *journal, const char *backend, const char *uuid,
                           struct error *err);

/* Takes `fd`, and only reads. GPUC_E_UNAVAILABLE if it is damaged or for another device. */
gpuc_status journal_open(struct journal *journal, int fd, const char *backend, const char *uuid,
                         struct error *err);
void journal_close(struct journal *journal);

/* Hand each live commit to `apply`, oldest first. */
typedef gpuc_status journal_reader(void *context, const char *commit, size_t size,
                                   struct error *err);
gpuc_status journal_replay(const struct journal *journal, journal_reader *apply, void *context,
                           struct error *err);

/* Reset `commit`, leaving room for its frame. The caller packs the body, and then appends it. */
void journal_begin(struct pack *commit);
gpuc_status journal_append(struct journal *journal, struct pack *commit, struct error *err);

/*
 * Refuse a commit that would come near the limit on file size. The commit that ends a write in
 * place skips this check and takes the room that is left, since its failure would tear the vector.
 */
gpuc_status journal_check_room(const struct journal *journal, const struct pack *commit,
                               struct error *err);

/* Begin a rewrite, if the log has grown enough and none is being written. True if it did. */
bool journal_begin_rewrite(struct journal *journal);
bool journal_is_rewriting(const struct journal *journal);

/*
 * Do a little of the rewrite. A failure ends it, and loses nothing. Each call of `produce` packs a
 * commit of the next few entries, and returns whether more are left. Whenever `first` is true, it
 * must start again from the beginning.
 */
typedef bool journal_writer(void *context, struct pack *commit, bool first);
gpuc_status journal_step_rewrite(struct journal *journal, struct pack *commit,
                                 journal_writer *produce, void *context, struct error *err);

/* These only inform the operator, so a failure to write them is ignored. */
void journal_count_run(struct journal *journal);
void journal_set_exit_reason(struct journal *journal, const char *reason);
