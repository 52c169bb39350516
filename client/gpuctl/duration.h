/* Lengths of time, as people type them. */
#pragma once

#include "gpuctl/call.h"

/*
 * Read the value of an option, such as "90", "1.5h", "1h 30m" or "7 days". It is at least a
 * millisecond. Returns 0, or the exit status after printing a message.
 */
int call_duration(const struct cli_call *call, enum option_id id, uint64_t *duration_ms);

/* The shortest text that reads back as the same time: "1h30m". */
struct shown_duration {
    char text[48];
};

struct shown_duration show_duration(uint64_t duration_ms);
