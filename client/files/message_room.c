#include "files/message_room.h"

#include <string.h>

#include "wire/limits.h"
#include "wire/scan.h"
#include "wire/type_codec.h"

/* The most that a bare put adds to a message beside its type, its group and its elements. */
enum { PUT_BYTES = WIRE_NAME_BYTES + 64, PUT_ITEMS = 12 };

gpuc_status message_room_add(struct message_room *room, const gpuc_type *type, const char *group,
                             size_t margin, bool *fits, struct error *err)
{
    const struct scan_limits limits = { WIRE_MESSAGE_BYTES, WIRE_MESSAGE_ITEMS };
    struct pack pack = { 0 };
    struct pack_map map = pack_map(&pack);
    struct scan scan = { 0 };

    type_pack(&map, type, DTYPES_ALL);

    gpuc_status st =
        pack.failed ? error_no_memory(err) : scan_resume(&scan, pack.bytes, pack.size, limits, err);
    pack_deinit(&pack);
    room->n_puts++;
    room->size_bytes += margin * PUT_BYTES + (group ? strlen(group) : 0) + scan.size;
    room->n_items += margin * PUT_ITEMS + scan.n_items;
    *fits = room->n_puts <= MESSAGE_MAX_PUTS &&
            room->size_bytes + WIRE_INLINE_BYTES + PUT_BYTES <= limits.size_bytes &&
            room->n_items + PUT_ITEMS <= limits.n_items;
    return st;
}
