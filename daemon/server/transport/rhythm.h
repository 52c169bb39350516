/*
 * Foresees a connection's next request from the pauses before its last few. Many clients ask once
 * a frame or once a sample, and waking for each costs more than serving it. Any thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RHYTHM_PAUSES = 4 };

/* Zero it. */
struct rhythm {
    uint64_t quiet_ns; /* When its last request ended. 0 while one is in progress. */
    uint64_t pauses_ns[RHYTHM_PAUSES];
    unsigned n_pauses;
};

struct forecast {
    uint64_t from_ns, until_ns;
};

/* Say whether a request is in progress, whenever that may have changed. */
void rhythm_note(struct rhythm *rhythm, bool is_working, uint64_t now_ns);

/* When to be awake for the next request. False if there is no telling. */
bool rhythm_forecast(const struct rhythm *rhythm, struct forecast *forecast);
