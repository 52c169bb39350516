/* gpustaged's command line. It is parsed before any thread starts, and never changes after. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "service/log.h"

#define OPTION_UNLIMITED UINT64_MAX

struct options {
    const char *socket;  /* NULL: the default. */
    const char *backend; /* "cuda" or "cpu". */
    const char *device;  /* "0". */
    bool no_keeper;
    uint64_t watchdog_ms; /* The keeper's: 30 s; 0 for none. */
    enum log_level log_level;

    uint64_t pinned_limit_bytes; /* A quarter of the host's memory. */
    uint64_t device_limit_bytes; /* OPTION_UNLIMITED: the whole device. */
    uint64_t spill_limit_bytes;  /* 0: no host tier. */
    uint64_t work_limit;         /* 0: the backend's own. */
    uint64_t stall_timeout_ms;   /* 60 s. */
    uint64_t poll_us;            /* 50, or 0 with fewer than 4 cores to run on. */

    uint64_t user_device_limit_bytes; /* --user-limit; OPTION_UNLIMITED. */
    uint64_t user_pinned_limit_bytes; /* OPTION_UNLIMITED. */
    uint64_t user_spill_limit_bytes;  /* OPTION_UNLIMITED. */
    uint64_t user_name_limit;         /* 1,000,000. */
    uint64_t user_connection_limit;   /* 2,048. */
    int64_t map_gid;                  /* --map-group; -1: anyone may map. */
    bool refuse_unmapped, restrict_root;

    const char *state_dir;   /* NULL: none. */
    uint64_t flush_delay_ms; /* 1 s. */

    const char *cache_dir;      /* $CACHE_DIRECTORY, else the user's cache folder; NULL: none. */
    uint64_t cache_limit_bytes; /* 256 MiB. */
};

/* Exits with 0 after --help or --version, and with 2 on wrong usage. */
void options_parse(struct options *options, int argc, char **argv);
