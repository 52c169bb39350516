/*
 * What a connection has been lent between requests. A lease that a task is using cannot end, since
 * `release` waits its turn and a closing connection waits for its tasks. Loop thread.
 */
#pragma once

#include "engine/task.h"

enum lease_kind { LEASE_BUFFER, LEASE_UPLOAD, LEASE_HANDLE, LEASE_MAPPING };

struct lease {
    uint64_t id;
    enum lease_kind kind;
    struct segment *segment; /* A buffer's. */
    struct hold hold;        /* Any other's. */
    uint64_t size_bytes;

    uint64_t offset;     /* An upload's bytes so far; where in its block a handle starts. */
    uint64_t generation; /* Of a handle's block, when it was opened. */
    bool spoiled;        /* An upload that has lost a piece, or that a write has used. */
    RB_ENTRY(lease) node;
};

/* A handle on a range of `block`, which the task has locked or owns. */
gpuc_status lease_new_handle(struct task *task, struct block *block, uint64_t offset,
                             uint64_t size_bytes, struct lease **lease);
gpuc_status lease_new_mapping(struct task *task, struct block *block, struct lease **lease);

struct lease *lease_lookup(struct caller *caller, uint64_t id);
gpuc_status lease_find(struct task *task, uint64_t id, enum lease_kind kind, struct lease **lease);

/* Only at the client's own word may a buffer be `reused` for another loan. */
void lease_end(struct caller *caller, struct lease *lease, bool reused);
void leases_end_from(struct caller *caller, uint64_t first_id);

/* Operations that give a new lease to `answer`. */
typedef gpuc_status lease_answer(struct task *task, const struct lease *lease);
gpuc_status lend_start(struct task *task, uint64_t size_bytes, struct maybe min_bytes,
                       lease_answer *answer);
gpuc_status upload_start(struct task *task, uint64_t size_bytes, lease_answer *answer);
