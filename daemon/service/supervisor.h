/*
 * The daemon's link to its supervisor, which is systemd or the keeper. Both speak systemd's
 * protocol: they pass in the listening socket, hear of readiness, run a watchdog, and keep the
 * descriptor store from one daemon to the next. With no supervisor, messages go nowhere and
 * succeed. Main thread, unless a function says otherwise.
 */
#pragma once

#include "service/options.h"
#include "wire/error.h"

struct supervisor;

/*
 * Call it before any thread starts. Unless systemd or a keeper started this process, or the options
 * forbid it, this process becomes the keeper, and the call never returns in it. Raises the limit on
 * open descriptors as far as it goes.
 */
gpuc_status supervisor_open(const struct options *options, char **argv,
                            struct supervisor **supervisor, struct error *err);

/* Leaves the descriptor store as it is. Removes the socket's file if this process made it. */
void supervisor_close(struct supervisor *supervisor);

/* The listening socket, which is non-blocking. The caller must not close it. */
int supervisor_listener(const struct supervisor *supervisor);

/* Make the socket again if its file was deleted. True if the listener is now a new descriptor. */
bool supervisor_renew_listener(struct supervisor *supervisor);

/* How many descriptors the store holds, or 0. It drops more silently, so callers must count. */
size_t supervisor_store_budget(const struct supervisor *supervisor);

/* How the last daemon ended, such as "killed by SIGKILL". Empty if the supervisor does not say. */
const char *supervisor_last_exit(const struct supervisor *supervisor);

/* Take a descriptor that an earlier daemon stored, or get -1. The caller closes it. */
int supervisor_take(struct supervisor *supervisor, const char *name);

/* Close the stored descriptors that have not been taken, and remove them from the store. */
void supervisor_forget_untaken(struct supervisor *supervisor);

/*
 * Add a descriptor to the store, where it outlives this process, or remove one. A name is 1 to 30
 * letters, digits and hyphens. Any thread may call these, and they may block.
 */
gpuc_status supervisor_store(struct supervisor *supervisor, const char *name, int fd,
                             struct error *err);
void supervisor_forget(struct supervisor *supervisor, const char *name);

void supervisor_ready(struct supervisor *supervisor, const char *status);
void supervisor_stopping(struct supervisor *supervisor);

/* While stopping: ask for 30 s more, counted from now. */
void supervisor_put_off_kill(struct supervisor *supervisor);

/* How often to ping the watchdog, or 0 if there is none. A ping never blocks. */
uint64_t supervisor_ping_interval_ms(const struct supervisor *supervisor);
void supervisor_ping_watchdog(struct supervisor *supervisor);
