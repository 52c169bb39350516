#include "files/device_room.h"

#include <stdbool.h>

enum { LEAST_ASKED_BYTES = 1 << 20 }; /* To try with less takes hardly longer than to ask. */

gpuc_status device_room_check(gpuc_conn *conn, uint64_t size_bytes)
{
    if (!conn || size_bytes < LEAST_ASKED_BYTES)
        return GPUC_OK;

    gpuc_status st = gpuc_call(conn, &GPUC_REQUEST(GPUC_FITS, .capacity = size_bytes), NULL);
    return st == GPUC_E_UNSUPPORTED ? GPUC_OK : st;
}

gpuc_status device_room_check_many(gpuc_conn *conn, const gpuc_file *file, uint64_t size_bytes)
{
    bool may_be_for_others = file->prefix[0] == '~' || (file->flags & GPUC_ALL_USERS);
    gpuc_status st = device_room_check(conn, size_bytes);

    return st == GPUC_E_QUOTA && may_be_for_others ? GPUC_OK : st;
}
