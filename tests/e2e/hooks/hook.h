/*
 * The test daemon's hooks. A test steers them through the file that $GPUSTAGE_HOOKS names, which
 * both map, so that its orders and the answers outlive a restart. harness/hooks.py is the other
 * end. Any thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Defines a function that the linker puts in place of `name`. */
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

/* The test arms one kind, and says how many of its sites to pass before one fires. */
enum hook_kind {
    HOOK_NO_MEMORY = 1, /* An allocation of host memory fails. */
    HOOK_REFUSE,        /* A call to the backend, supervisor or catalog fails, with no effect. */
    HOOK_FAIL_LATE,     /* A job runs, and then fails. */
    HOOK_KILL,          /* SIGKILL, between two steps of a write. */
    HOOK_HANG,          /* A job or a slow call hangs until the test disarms the hook. */
    HOOK_TRAP,          /* A sticky device error. */
    HOOK_HANG_JOB,      /* As HOOK_HANG, but only a job. */
    HOOK_DISK_FAILS,    /* A call on the state folder fails with EIO. */
    HOOK_KILL_AT_DISK,  /* SIGKILL, before such a call. */
};

/* Faults that last, to show that the tests notice them. */
enum sabotage {
    SABOTAGE_COMMIT_BEFORE_WORK = 1,
    SABOTAGE_COMMIT_BEFORE_STORE,
    SABOTAGE_REPLY_BEFORE_COMMIT,
    SABOTAGE_NO_DIRTY_MARK,
    SABOTAGE_OTHER_DEVICE,
    SABOTAGE_SLOW_REWRITE,   /* A rewrite of the catalog takes only one step for each commit. */
    SABOTAGE_SLOW_DIRECTORY, /* Lookups of the user "slow", and of user or group 61999, hang. */
    SABOTAGE_FULL_DISK,      /* Whatever takes room in the state folder fails with ENOSPC. */
    SABOTAGE_STUCK_DISK,     /* Every call on the state folder hangs. */
};

bool hook_is_armed(enum hook_kind kind);
bool hook_fires(enum hook_kind kind, const char *site);
bool hook_sabotages(enum sabotage sabotage);

/* Tell the test whether the last checkpoint may still make calls on the state folder. */
void hook_note_tidying(bool is_tidying);

void hook_maybe_kill(const char *site);
void hook_maybe_hang(const char *site);

void trap_device(bool for_real); /* trap.cu */
