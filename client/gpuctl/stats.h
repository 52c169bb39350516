/* The daemon's statistics, as docs/protocol.md describes them, for stats, top and doctor. */
#pragma once

#include <jansson.h>

#include "gpuctl/call.h"
#include "gpuctl/show.h"

/* The caller decrefs `*stats`, which is NULL after a failure. */
gpuc_status stats_fetch(gpuc_conn *conn, json_t **stats);

/* Look a value up by a path such as "device.used_bytes". A missing one is NULL, 0 or "". */
json_t *stats_find(const json_t *object, const char *path);
double stats_number(const json_t *object, const char *path);
const char *stats_text(const json_t *object, const char *path);

/* The item of `list` that has the same number at `key` as `item` has, or NULL. */
const json_t *stats_match(const json_t *list, const json_t *item, const char *key);

/* The device memory that the daemon may take. */
double stats_device_limit(const json_t *stats);

/* The part of the time that a rate makes up. A dash for a 0.1.0 daemon, which has no times. */
struct shown stats_show_share(const json_t *stats, double us_per_s);

/* Whether the daemon has a host tier, or vectors that an earlier one left there. */
bool stats_has_host_tier(const json_t *stats);

/* Whether the daemon has a state folder, or durable vectors that miss one. */
bool stats_has_disk(const json_t *stats);

/* A line on what is durable, and how far the disk is behind. */
void stats_print_durable(FILE *out, const json_t *stats);

/* The first line of a screen: the daemon, its device, and its state. */
void stats_print_title(FILE *out, const json_t *stats, int columns);
