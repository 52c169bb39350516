#include "engine/room.h"

#include "engine/attempt.h"
#include "engine/compaction.h"
#include "engine/move.h"
#include "engine/spill.h"
#include "engine/txn.h"
#include "store/moves.h"
#include "wire/text.h"

#define LATELY_NS (60000 * NS_IN_MS)

/* How many of a user's blocks one search passes over: in use, and too large for the host. */
enum { MAX_BUSY = 16384, MAX_REFUSED = 64 };

/* A request for a block that the heap has refused. */
struct shortage {
    struct task *task;
    const struct heap_request *request;
    gpuc_status status;     /* GPUC_E_QUOTA if only the payer's own vectors are in the way. */
    uint64_t lacking_bytes; /* At least this much must be freed. */
    struct error why_not;   /* Why a vector could not be evicted, if one could not. */
};

/* Shares */

/* What the user would have on the device, with the request. */
static uint64_t user_device_bytes(const struct shortage *shortage, const struct quota *user)
{
    const struct heap_request *request = shortage->request;

    return user->used[RESOURCE_DEVICE_BYTES] + (user == request->quota ? request->size_bytes : 0);
}

/* An equal share of the device, where those who need less leave the rest to the others. */
static uint64_t fair_share_bytes(const struct shortage *shortage)
{
    struct store *store = task_store(shortage->task);

    for (uint64_t share_bytes = 0;;) {
        uint64_t left_bytes = store->heap.limit_bytes, n_wanting = 0;

        for (struct quota *user = NULL; (user = quotas_next(&store->quotas, user));) {
            uint64_t wanted_bytes =
                user_device_bytes(shortage, user) + user->used[RESOURCE_HOST_BYTES];

            if (wanted_bytes > share_bytes)
                n_wanting++;
            else
                left_bytes -= min_u64(wanted_bytes, left_bytes);
        }
        if (!n_wanting || left_bytes / n_wanting <= share_bytes)
            return share_bytes;
        share_bytes = left_bytes / n_wanting;
    }
}

/* Choosing what to evict */

/*
 * Whether the host tier may take the block for this request. New data has to leave room for
 * vectors to trade places. Such a trade may pass its user's limit, by the one vector.
 */
static gpuc_status spill_check(struct shortage *shortage, const struct block *block)
{
    const struct attempt *attempt = shortage->task->attempt;
    const struct host *host = &task_store(shortage->task)->host;
    const struct quota *payer = shortage->request->quota;
    uint64_t size_bytes = block_live_range(block).size_bytes;
    bool adds_data = attempt_adds_data(attempt);
    uint64_t swap_bytes = adds_data ? host_swap_bytes(host, size_bytes) : 0;
    uint64_t credit_bytes = attempt->returning ? attempt->returning->charge.host_bytes : 0;

    if (size_bytes + swap_bytes > host_room_bytes(host))
        return error_set(&shortage->why_not, GPUC_E_NO_MEMORY,
                         "the host tier is too full to take %s more, with %s of %s",
                         size_text(size_bytes).text,
                         size_text(host->used_bytes - host->clean_bytes).text,
                         size_text(host->limit_bytes).text);
    if (block_payer(block) != payer ||
        (!adds_data &&
         payer->used[RESOURCE_HOST_BYTES] - credit_bytes <= payer->limits[RESOURCE_HOST_BYTES]))
        return GPUC_OK;
    return quota_check(payer, RESOURCE_HOST_BYTES, size_bytes, &shortage->why_not);
}

/* Where the block could go, which is TIER_DEVICE if nowhere. The host is quicker than the disk. */
static enum tier block_refuge(struct shortage *shortage, const struct block *block)
{
    if (spill_check(shortage, block) == GPUC_OK)
        return TIER_HOST;
    return store_has_on_disk(task_store(shortage->task), block) ? TIER_DISK : TIER_DEVICE;
}

/* One user's part in the choice. */
struct candidate {
    struct block *block; /* The least recently used that can go now, or NULL. */
    size_t n_busy, n_refused;
};

/* The blocks that are in use count as used now, so that no later search meets them first. */
static struct candidate user_candidate(struct shortage *shortage, struct quota *user,
                                       uint64_t now_ns)
{
    struct candidate found = { 0 };
    struct block *block, *next;

    TAILQ_FOREACH_SAFE(block, &user->movable, used_link, next) {
        bool is_idle = block_is_idle(shortage->task, block);

        if (is_idle && block_refuge(shortage, block) != TIER_DEVICE) {
            found.block = block;
            break;
        }
        if (is_idle ? ++found.n_refused == MAX_REFUSED
                    : ++found.n_busy == MAX_BUSY || block->used_ns == now_ns)
            break;
        if (!is_idle)
            block_note_use(block, now_ns);
    }
    return found;
}

/* The block to evict next, or NULL. */
static struct block *victim_choose(struct shortage *shortage)
{
    struct store *store = task_store(shortage->task);
    const struct quota *payer = shortage->request->quota;
    uint64_t now_ns = clock_now_ns(), share_bytes = fair_share_bytes(shortage);
    struct block *oldest[2] = { NULL, NULL }; /* Of those that are not sheltered, and that are. */
    bool spares_sheltered = false;

    for (struct quota *user = NULL; (user = quotas_next(&store->quotas, user));) {
        if (shortage->status == GPUC_E_QUOTA && user != payer)
            continue;

        struct candidate found = user_candidate(shortage, user, now_ns);
        bool is_within_share =
            shortage->status != GPUC_E_QUOTA && user_device_bytes(shortage, user) <= share_bytes;
        if (found.block) {
            bool is_sheltered = is_within_share && now_ns - found.block->used_ns < LATELY_NS;

            if (!oldest[is_sheltered] || found.block->used_ns < oldest[is_sheltered]->used_ns)
                oldest[is_sheltered] = found.block;
        } else if (!is_within_share) {
            /* The payer's own limit is no reason to evict others, and requests soon end. */
            spares_sheltered |= (user == payer && found.n_refused) ||
                                ((found.n_busy || user->device_bytes[BLOCK_LOOSE]) &&
                                 attempt_may_wait(shortage->task->attempt));
        }
    }
    return oldest[false] || spares_sheltered ? oldest[false] : oldest[true];
}

/* Waits. */
static gpuc_status victim_evict(struct shortage *shortage, struct block *victim)
{
    enum tier tier = block_refuge(shortage, victim);
    struct move move;

    gpuc_status st = move_open(&move, shortage->task, victim);
    if (st == GPUC_OK)
        st = move_off_device(&move, tier);
    move_close(&move);
    return st;
}

/* Waits. Evicts until what the request lacks has been freed. Returns whether any has. */
static bool evict_for(struct shortage *shortage)
{
    struct task *task = shortage->task;
    struct attempt *attempt = task->attempt;
    /* Others may take the room as it is made. A request that loses so often had better queue. */
    uint64_t most_bytes = 2 * task_store(task)->heap.limit_bytes, freed_bytes = 0;
    struct block *victim;

    for (size_t round = 1; freed_bytes < shortage->lacking_bytes; round++) {
        if (round % 64 == 0) /* One that has a clean copy goes without any wait. */
            task_yield(task);
        if (task_should_end(task) || attempt->evicted_bytes > most_bytes ||
            !(victim = victim_choose(shortage)))
            break;

        uint64_t size_bytes = victim->size_bytes;
        gpuc_status st = victim_evict(shortage, victim);
        attempt->evicted_bytes += size_bytes;
        if (st == GPUC_OK) {
            freed_bytes += size_bytes;
        } else if (st != GPUC_E_CHANGED) {
            shortage->why_not = *task->err;
            break;
        }
    }
    return freed_bytes;
}

/* Refusing */

/* Adds to a refusal what holds the memory, and the way out. */
static void refusal_explain(const struct shortage *shortage, struct error *err)
{
    struct store *store = task_store(shortage->task);
    const struct quota *payer = shortage->request->quota, *greatest = payer;
    bool is_own = shortage->status == GPUC_E_QUOTA;
    uint64_t held_bytes[BLOCK_ROLE_COUNT] = { 0 };

    for (struct quota *user = NULL; (user = quotas_next(&store->quotas, user));) {
        if (is_own && user != payer)
            continue;
        for (enum block_role role = 0; role < BLOCK_ROLE_COUNT; role++)
            held_bytes[role] += user->device_bytes[role];
        if (user->used[RESOURCE_DEVICE_BYTES] > greatest->used[RESOURCE_DEVICE_BYTES])
            greatest = user;
    }

    error_format(err, "%s; vectors and uploads hold %s", err->message,
                 size_text(held_bytes[BLOCK_MOVABLE] + held_bytes[BLOCK_FIXED]).text);
    if (held_bytes[BLOCK_FIXED])
        error_format(err, "%s (%s of it mapped or resident)", err->message,
                     size_text(held_bytes[BLOCK_FIXED]).text);
    if (held_bytes[BLOCK_LOOSE])
        error_format(err, "%s, and requests and open reads %s", err->message,
                     size_text(held_bytes[BLOCK_LOOSE]).text);
    if (greatest != payer)
        error_format(err, "%s; user %u has the most, %s", err->message, greatest->uid,
                     size_text(greatest->used[RESOURCE_DEVICE_BYTES]).text);
    if (shortage->why_not.code != GPUC_OK)
        error_format(err, "%s; %s", err->message, shortage->why_not.message);
}

static const char *way_out(const struct shortage *shortage)
{
    const struct store *store = task_store(shortage->task);
    const struct heap_request *request = shortage->request;
    bool is_own = shortage->status == GPUC_E_QUOTA;

    if (request->size_bytes > store->heap.limit_bytes)
        return "no value can be larger than the device, so split it";
    if (request->size_bytes > request->quota->limits[RESOURCE_DEVICE_BYTES])
        return "split it, or raise --user-limit";
    if (!store->host.limit_bytes)
        return is_own ? "remove some vectors, raise --user-limit, or give gpustaged a --spill-limit"
                      : "remove some vectors, or give gpustaged a --spill-limit";
    if (shortage->why_not.code == GPUC_E_QUOTA)
        return "remove some vectors, or raise --user-spill-limit";
    if (shortage->why_not.code != GPUC_OK)
        return "remove some vectors, or raise --spill-limit";
    return "use less at once, or keep fewer vectors mapped or resident";
}

/* Making room */

static uint64_t lacking_bytes(const struct heap *heap, const struct heap_request *request,
                              gpuc_status status)
{
    uint64_t room_bytes = status == GPUC_E_QUOTA ? quota_left(request->quota, RESOURCE_DEVICE_BYTES)
                                                 : heap->limit_bytes - min_u64(heap->reserved_bytes,
                                                                               heap->limit_bytes);

    /* If the limits have room, other programs have filled the card, by no one knows how much. */
    return max_u64(request->size_bytes - min_u64(room_bytes, request->size_bytes), 1);
}

/* Whether the request would be within a limit, once all but `staying_bytes` had been evicted. */
static bool shortage_would_end(const struct shortage *shortage, uint64_t staying_bytes,
                               uint64_t limit_bytes)
{
    const struct attempt *attempt = shortage->task->attempt;
    uint64_t rest_bytes =
        attempt->needed_bytes - min_u64(attempt->taken_bytes, attempt->needed_bytes);

    return max_u64(shortage->request->size_bytes, rest_bytes) <=
           limit_bytes - min_u64(staying_bytes, limit_bytes);
}

/* Nothing is evicted for a request that would not fit even then. It notes what could go. */
static bool shortage_may_evict(const struct shortage *shortage)
{
    struct attempt *attempt = shortage->task->attempt;
    struct store *store = task_store(shortage->task);
    const struct quota *payer = shortage->request->quota;
    uint64_t movable_bytes = 0;

    if (!store->host.limit_bytes)
        return false;
    for (struct quota *user = NULL; (user = quotas_next(&store->quotas, user));)
        movable_bytes += user->device_bytes[BLOCK_MOVABLE];
    movable_bytes -= min_u64(attempt->txn ? txn_movable_bytes(attempt->txn) : 0, movable_bytes);
    attempt->movable_bytes = movable_bytes;

    uint64_t own_bytes = min_u64(payer->device_bytes[BLOCK_MOVABLE], movable_bytes);
    return shortage_would_end(shortage, store->heap.used_bytes - movable_bytes,
                              store->heap.limit_bytes) &&
           shortage_would_end(shortage, payer->used[RESOURCE_DEVICE_BYTES] - own_bytes,
                              payer->limits[RESOURCE_DEVICE_BYTES]);
}

/* Waits. It does nothing unless the slabs' holes have what the request lacks, and `slack_bytes`. */
static bool compact_for(const struct shortage *shortage, uint64_t slack_bytes)
{
    const struct heap *heap = &task_store(shortage->task)->heap;
    const struct heap_request *request = shortage->request;
    bool is_small = !request->whole && request->size_bytes <= heap_small_bytes(heap);

    return shortage->status == GPUC_E_NO_MEMORY &&
           heap->hole_bytes >= shortage->lacking_bytes + slack_bytes &&
           compact(shortage->task, is_small ? round_up(request->size_bytes, IR_BUFFER_ALIGN) : 0);
}

static bool room_make(struct task *task, const struct heap_request *request, gpuc_status status)
{
    const struct heap *heap = &task_store(task)->heap;
    struct shortage shortage = { task, request, status, lacking_bytes(heap, request, status) };
    struct error refusal = *task->err;

    /* Where there is a choice, evicting a little is less work than packing the slabs tight. */
    if ((shortage_may_evict(&shortage) &&
         (compact_for(&shortage, heap->slab_bytes) || evict_for(&shortage))) ||
        compact_for(&shortage, 0))
        return true;

    *task->err = refusal;
    refusal_explain(&shortage, task->err);
    error_format(task->err, "%s; %s", task->err->message, way_out(&shortage));
    return false;
}

void room_init(struct engine *engine)
{
    engine->make_room = room_make;
    engine->read_image[TIER_HOST] = spill_read;
}
