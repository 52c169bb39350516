/*
 * For a public function that is made of other public calls, as the file functions are. This is all
 * that they see of a connection's inside. conn.c has the definitions.
 */
#pragma once

#include <stdbool.h>

#include "wire/error.h"

/*
 * Keep other threads out of the connection across several public calls. If another call is using
 * it, this gives false: return GPUC_E_INVALID, and gpuc_message says why.
 */
bool conn_hold(gpuc_conn *conn);

/* End the hold, and give `st`. */
gpuc_status conn_unhold(gpuc_conn *conn, gpuc_status st);

/* Whether it has a socket, and so what the daemon keeps for one. Use it only within a hold. */
bool conn_is_connected(const gpuc_conn *conn);

/* Whether gpuc_next has a result to give or to wait for. Use it only within a hold. */
bool conn_has_pending(const gpuc_conn *conn);

/* Threads like its own, ready for copies of this size. NULL if memory runs out. */
struct stager *conn_new_stager(const gpuc_conn *conn, uint64_t size_bytes);

/* The versions in the rest of this call come from the last answer, and not from the caller. */
void conn_take_own_versions(gpuc_conn *conn);

/* With the defaults filled in. */
const gpuc_options *conn_options(const gpuc_conn *conn);

/* What gpuc_message reports. Use it only within a hold. */
struct error *conn_error(gpuc_conn *conn);
