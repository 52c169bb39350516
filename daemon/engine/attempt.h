/*
 * A request that fails has changed nothing, so it can let go of everything and run again. That is
 * how it waits for device memory, and for the compiler, without holding anything that others need.
 * As no one waits for memory while holding any, there is no deadlock. Loop thread.
 *
 * A request that finds too little memory is refused if it would not fit even once all other
 * requests had given theirs back, or if none held any meanwhile. What a client keeps between
 * requests is not waited for. Otherwise the request joins a line, and is ever more patient:
 *
 *     1. It tries again when enough is free, ahead of those for whom there is not; or when it is
 *        first in line, and those who held memory have all ended.
 *     2. It tries again when those who hold memory now have all ended.
 *     3. It shuts newcomers out, and tries alone. A failure then is final.
 *
 * So others are held up only by a request that has twice lost the race, and none starves.
 *
 * With a host tier, a vector that could be evicted counts as memory that its users hold.
 */
#pragma once

#include "engine/engine.h"

enum line_kind { LINE_DEVICE, LINE_USER, LINE_COUNT };

/* One request's tries. `task->attempt` points to it. */
struct attempt {
    struct task *task;
    struct attempt *outer; /* That of the batch which the request is in. */
    unsigned number;       /* From 1. */
    unsigned n_shortages;
    uint64_t first_lease_id;  /* The caller's leases from this one on are the request's. */
    size_t n_stages_compiled; /* How far an eval's earlier tries have got. */

    struct memory_line *line; /* The one that it is waiting in, if any. */
    struct line_waiter waiter;

    /* The rest is about the present try. */
    struct line_holder holders[LINE_COUNT];
    struct traffic traffic[ROAD_COUNT];
    const struct txn *txn; /* Its open transaction, if any. */
    /* How to learn the memory that only this task keeps alive. It may be NULL. */
    uint64_t (*stale_bytes)(const struct attempt *attempt);
    uint64_t taken_bytes;  /* In all its blocks, so at least what it holds. */
    uint64_t needed_bytes; /* See attempt_expect_memory. */
    uint64_t short_bytes;  /* After a shortage: the least that has to be free, and who would pay. */
    struct quota *payer;
    struct name_copy crowded;      /* A vector to give up its spare first, or "": see spare.h. */
    const struct block *returning; /* The one that it is bringing back to the device, if any. */
    uint64_t evicted_bytes;        /* What it has evicted to make room. */
    uint64_t movable_bytes;        /* After a shortage: what might move once it is not in use. */
    enum { SETBACK_NONE, SETBACK_START_OVER, SETBACK_SHUT_OUT, SETBACK_SHORT } setback;
};

void attempt_begin(struct attempt *attempt, struct task *task);

/*
 * Waits. Call it when the handler has returned `*st`, and holds nothing more. If it returns true,
 * run the handler again. Otherwise the request is over, and `*st` is its status.
 */
bool attempt_again(struct attempt *attempt, gpuc_status *st);

/* Call before taking device memory. It fails while another request is to run alone. */
gpuc_status attempt_hold_memory(struct task *task);

/* Call before reading a block, which may be NULL. It fails likewise, if that could be evicted. */
gpuc_status attempt_use_block(struct task *task, const struct block *block);

/* Whether the memory that it is asking for may outlast it, and is not just another tier's. */
bool attempt_adds_data(const struct attempt *attempt);

/* Whether the request could wait for others, if it found no room now. */
bool attempt_may_wait(const struct attempt *attempt);

/* The request needs at least this much device memory at one time. */
void attempt_expect_memory(struct task *task, uint64_t size_bytes);

/* The heap has answered a request for a block. Running short is what can earn another try. */
void attempt_note_block(struct task *task, uint64_t size_bytes, struct quota *payer,
                        gpuc_status st);

/* The request has found a way round its shortage, so a later failure earns no other try. */
void attempt_forget_shortage(struct task *task);

/*
 * Whether the try that has just ended with `st` lacked memory that no waiting would bring it, and
 * would have enough if `spare_bytes` were given back besides.
 */
bool attempt_needs_spare(const struct attempt *attempt, gpuc_status st, uint64_t spare_bytes);

/* The most device memory that other requests will give back. */
uint64_t others_memory_bytes(const struct attempt *attempt);

/* The request has all its memory, or must wait for something else. The next in line may try. */
void attempt_leave_line(struct task *task);

/* The request has given back all of its device memory before its end. */
void attempt_release_memory(struct task *task);

/* End the present try for the sake of another. Return the result from the handler. */
gpuc_status attempt_start_over(struct task *task);
