#include "store/base/lock.h"

void lock_init(struct lock *lock)
{
    TAILQ_INIT(&lock->claims);
}

static bool claim_can_be_granted(const struct claim *claim)
{
    const struct claim *ahead = TAILQ_PREV(claim, claim_queue, link);

    return !ahead || (ahead->granted && !ahead->exclusive && !claim->exclusive);
}

void lock_claim(struct lock *lock, struct claim *claim, struct claimant *claimant, bool exclusive)
{
    *claim = (struct claim){ .lock = lock, .claimant = claimant, .exclusive = exclusive };
    TAILQ_INSERT_TAIL(&lock->claims, claim, link);
    claim->granted = claim_can_be_granted(claim);
    claimant->n_waiting += !claim->granted;
}

bool lock_is_available(const struct lock *lock, bool exclusive)
{
    const struct claim *claim = TAILQ_LAST(&lock->claims, claim_queue);

    if (!claim || exclusive)
        return !claim;
    if (claim->granted)
        return !claim->exclusive;
    for (claim = TAILQ_FIRST(&lock->claims); claim->granted; claim = TAILQ_NEXT(claim, link))
        if (!claim->exclusive && !claim->passed)
            return true;
    return false;
}

bool claim_is_alone(const struct claim *claim)
{
    return TAILQ_FIRST(&claim->lock->claims) == claim && !TAILQ_NEXT(claim, link);
}

void lock_claim_at_once(struct lock *lock, struct claim *claim, bool exclusive)
{
    const struct claim *last = TAILQ_LAST(&lock->claims, claim_queue);

    *claim = (struct claim){ lock, .exclusive = exclusive, .granted = true,
                             .passed = last && !last->granted };
    TAILQ_INSERT_HEAD(&lock->claims, claim, link);
}

void claim_release(struct claim *claim)
{
    struct lock *lock = claim->lock;
    if (!lock)
        return;

    struct claim *behind = TAILQ_NEXT(claim, link);
    TAILQ_REMOVE(&lock->claims, claim, link);
    claim->lock = NULL;
    if (!claim->granted)
        claim->claimant->n_waiting--;

    for (struct claim *next = claim->granted ? TAILQ_FIRST(&lock->claims) : behind;
         next && !next->granted && claim_can_be_granted(next); next = TAILQ_NEXT(next, link)) {
        next->granted = true;
        if (--next->claimant->n_waiting == 0)
            next->claimant->granted(next->claimant);
    }
}
