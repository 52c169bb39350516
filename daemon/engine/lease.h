/*
 * A lease is something that a connection keeps from one request to the next, and names by a number.
 * One that a task is using cannot end, since `release` waits its turn like any request, and a
 * closing connection waits for its tasks. Loop thread.
 */
#pragma once

#include "engine/reader.h"

enum lease_kind {
    LEASE_BUFFER,  /* Pinned memory that the client has mapped. */
    LEASE_UPLOAD,  /* Device memory with no name yet, which the client fills piece by piece. */
    LEASE_HANDLE,  /* A range of one version of a value, which the client reads piece by piece. */
    LEASE_MAPPING, /* Device memory that the client has mapped. */
};

struct lease {
    uint64_t id;
    enum lease_kind kind;
    struct segment *segment;      /* A buffer's memory. */
    struct reader reader;         /* A handle's. */
    struct hold hold;             /* That of any other kind. */
    struct mapped_blocks *mapped; /* A mapping's further holds. */
    uint64_t size_bytes;

    uint64_t offset;   /* How much of an upload has come. */
    bool writable;     /* A mapping is for writing. */
    bool is_private;   /* No vector has a handle's block, so nothing writes to it. */
    bool spoiled;      /* An upload has lost a piece. */
    unsigned spent_in; /* The try of the present request that has used an upload up, or 0. */
    RB_ENTRY(lease) node;
};

/*
 * Each adds a lease to the task's caller. A request that fails ends all the leases that it has
 * made, half-made ones too, with leases_end_from. The first two wait for their memory.
 */
gpuc_status lease_new_buffer(struct task *task, uint64_t size_bytes, uint64_t min_bytes,
                             uint64_t mapped_id, struct lease **lease);
gpuc_status lease_new_upload(struct task *task, uint64_t size_bytes, struct lease **lease);

/* The task has locked `block`, or owns it. */
gpuc_status lease_new_handle(struct task *task, struct block *block, uint64_t offset,
                             uint64_t size_bytes, struct lease **lease);

/*
 * Exposes the allocation of `first`, which is a draft. A pack's mapping counts as a lease for each
 * of its `n_blocks`, the rest of which mapping_add_block gives it.
 */
gpuc_status lease_new_mapping(struct task *task, const struct vector *first, size_t n_blocks,
                              bool writable, struct lease **lease);
void mapping_add_block(struct lease *mapping, struct block *block);

/* A handle on the same version as an open reader. */
gpuc_status lease_new_handle_from(struct task *task, struct reader *reader, struct lease **lease);

struct lease *lease_lookup(struct caller *caller, uint64_t id); /* NULL if there is none. */
gpuc_status lease_find(struct task *task, uint64_t id, enum lease_kind kind, struct lease **lease);

/* Only if its client has said that it `is_done` is a buffer lent again, or a mapped value moved. */
void lease_end(struct caller *caller, struct lease *lease, bool is_done);
void leases_end_from(struct caller *caller, uint64_t first_id);
