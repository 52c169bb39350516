#include "files/device_room.h"

enum { LEAST_ASKED_BYTES = 1 << 20 }; /* To try with less takes hardly longer than to ask. */

gpuc_status device_room_check(gpuc_conn *conn, uint64_t size_bytes)
{
    if (!conn || size_bytes < LEAST_ASKED_BYTES)
        return GPUC_OK;

    gpuc_status st = gpuc_call(conn, &GPUC_REQUEST(GPUC_FITS, .capacity = size_bytes), NULL);
    return st == GPUC_E_UNSUPPORTED ? GPUC_OK : st;
}
