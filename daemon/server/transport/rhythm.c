#include "server/transport/rhythm.h"

#include "wire/util.h"

enum {
    LEAST_PAUSE_NS = 300000, /* Requests that are closer than this belong to one burst. */
    MOST_SPREAD_NS = 200000, /* How far the typical pauses may differ, and still be a rhythm. */
    EARLY_NS = 400000,       /* Enough for both threads to wake, and for a rehearsal. */
    LATE_NS = 200000,
    /* A core's caches go cold in any sleep, so a pause of up to this length is polled through. */
    SHORT_PAUSE_NS = 1500000,
};

void rhythm_note(struct rhythm *rhythm, bool is_working, uint64_t now_ns)
{
    if (is_working && rhythm->quiet_ns && now_ns - rhythm->quiet_ns >= LEAST_PAUSE_NS)
        rhythm->pauses_ns[rhythm->n_pauses++ % RHYTHM_PAUSES] = now_ns - rhythm->quiet_ns;
    if (is_working)
        rhythm->quiet_ns = 0;
    else if (!rhythm->quiet_ns)
        rhythm->quiet_ns = now_ns;
}

/* It goes by the middle two of the four pauses, so that one odd pause changes nothing. */
bool rhythm_forecast(const struct rhythm *rhythm, struct forecast *forecast)
{
    const uint64_t *pauses = rhythm->pauses_ns;
    uint64_t one = max_u64(min_u64(pauses[0], pauses[1]), min_u64(pauses[2], pauses[3]));
    uint64_t other = min_u64(max_u64(pauses[0], pauses[1]), max_u64(pauses[2], pauses[3]));
    uint64_t shorter_ns = min_u64(one, other), longer_ns = max_u64(one, other);

    if (!rhythm->quiet_ns || !shorter_ns || longer_ns - shorter_ns > MOST_SPREAD_NS)
        return false;
    *forecast = (struct forecast){ rhythm->quiet_ns +
                                       (shorter_ns <= SHORT_PAUSE_NS ? 0 : shorter_ns - EARLY_NS),
                                   rhythm->quiet_ns + longer_ns + LATE_NS };
    return true;
}
