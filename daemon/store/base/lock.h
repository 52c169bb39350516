/*
 * A readers-writer lock for work that waits without blocking a thread. Loop thread.
 *
 * A claim is one place in one lock's queue, and claims are granted in the order in which they came.
 * A claimant makes all its claims of one kind in one go, so any two claimants stand in the same
 * order in every queue that they share, and cannot deadlock.
 *
 * There is one exception. While a writer waits for a reader anyway, later readers may pass it.
 * Those who have passed let no one else through, so the writer is not starved.
 */
#pragma once

#include <bsd/sys/queue.h>
#include <stdbool.h>
#include <stddef.h>

struct claimant {
    size_t n_waiting;
    /* Called when the last of its waiting claims is granted. It must not touch any lock. */
    void (*granted)(struct claimant *claimant);
};

struct claim {
    struct lock *lock; /* NULL when there is no claim. */
    struct claimant *claimant;
    bool exclusive, granted;
    bool passed; /* It went ahead of a waiting writer. */
    TAILQ_ENTRY(claim) link;
};

struct lock {
    TAILQ_HEAD(claim_queue, claim) claims; /* The granted ones come first. */
};

void lock_init(struct lock *lock);

/* The claim is either granted at once, with no callback, or counted in `claimant->n_waiting`. */
void lock_claim(struct lock *lock, struct claim *claim, struct claimant *claimant, bool exclusive);

/*
 * Whether lock_claim_at_once may be called. A claimant uses that for all of its claims or for none:
 * one that passed a writer in one queue and waited in another could deadlock.
 */
bool lock_is_available(const struct lock *lock, bool exclusive);
void lock_claim_at_once(struct lock *lock, struct claim *claim, bool exclusive);

/* Whether no other claim on its lock is granted or waiting. */
bool claim_is_alone(const struct claim *claim);

/* Give up a claim, granted or not. Does nothing to one that has no lock. */
void claim_release(struct claim *claim);
