/* Asks the daemon for room before the work on a file begins. The connection's thread. */
#pragma once

#include "gpuclient.h"

/*
 * Refuse an upload of this size that could not succeed. Nothing is reserved, so one that passes may
 * still be refused later. With a NULL `conn`, or a daemon of 0.1.0, every size passes.
 */
gpuc_status device_room_check(gpuc_conn *conn, uint64_t size_bytes);
