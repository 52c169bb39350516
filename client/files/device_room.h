/* Asks the daemon for room before the work on a file begins. The connection's thread. */
#pragma once

#include "gpuclient_files.h"

/*
 * Refuse an upload of this size that could not succeed. Nothing is reserved, so one that passes may
 * still be refused later. With a NULL `conn`, or a daemon of 0.1.0, every size passes.
 */
gpuc_status device_room_check(gpuc_conn *conn, uint64_t size_bytes);

/* The same for a load or a copy, whose vectors may count against other users' limits. */
gpuc_status device_room_check_many(gpuc_conn *conn, const gpuc_file *file, uint64_t size_bytes);
