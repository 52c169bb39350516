#include "store/persist/catalog.h"

#include <stdlib.h>

#include "store/memory/host.h"
#include "store/memory/pieces.h"
#include "store/persist/journal.h"
#include "wire/scan.h"
#include "wire/type_codec.h"

/* Writing */

void catalog_pack_commit(struct pack *commit, struct catalog_counters counters,
                         struct catalog_part part, size_t n_entries)
{
    journal_begin(commit);

    struct pack_map map = pack_map(commit);
    pack_u64(pack_key(&map, "version"), counters.version);
    pack_u64(pack_key(&map, "allocation"), counters.allocation);
    if (part.id)
        pack_u64(pack_key(&map, part.is_last ? "last_part" : "part"), part.id);
    pack_array(pack_key(&map, "entries"), n_entries);
}

static struct pack_map entry_begin(struct pack *commit, const struct name *name)
{
    struct pack_map map = pack_map(commit);

    pack_u64(pack_key(&map, "uid"), name->uid);
    pack_str(pack_key(&map, "name"), name->text);
    return map;
}

void catalog_pack_removal(struct pack *commit, const struct name *name)
{
    entry_begin(commit, name);
}

static void place_pack_sized(struct pack *commit, const struct block *block, uint64_t size_bytes)
{
    pack_array(commit, 5);
    pack_u64(commit, block->allocation->id);
    pack_u64(commit, block->allocation->memory.size_bytes);
    pack_u64(commit, block->allocation->kind);
    pack_u64(commit, block->extent->offset);
    pack_u64(commit, size_bytes);
}

static void place_pack(struct pack *commit, const struct block *block)
{
    place_pack_sized(commit, block, block->size_bytes);
}

static void entry_pack_exposure(struct pack_map *map, const struct allocation *allocation)
{
    const struct exposure *exposure = &allocation->exposure;

    if (!exposure->mappers.n_all)
        pack_bool(pack_key(map, "unmapped"), true);
    if (allocation->kind != ALLOCATION_PACK)
        return;
    pack_u64(pack_key(map, "members"), exposure->n_members);
    if (!exposure->mappers.n_writers)
        pack_bool(pack_key(map, "no_writers"), true);
}

static void host_image_pack(struct pack *commit, const struct host_image *image)
{
    pack_array(commit, 2 + image->n_parts);
    pack_u64(commit, image->image.range.offset);
    pack_u64(commit, image->image.range.size_bytes);
    for (size_t i = 0; i < image->n_parts; i++) {
        const struct extent *part = image->parts[i];

        pack_array(commit, 5);
        pack_u64(commit, host_part_file(part)->id);
        pack_u64(commit, host_part_file(part)->size_bytes);
        pack_u64(commit, CATALOG_HOST_FILE);
        pack_u64(commit, part->offset);
        pack_u64(commit, part->size_bytes);
    }
}

/* A write that is still under way may have grown the block, and may yet take that back. */
static void entry_pack_memory(struct pack_map *map, const struct vector *vector)
{
    const struct hold *hold = &vector->hold;
    const struct block *block = hold->block;
    const struct piece *first = block_first_piece(block), *end = first;
    size_t n_pieces = 0;

    if (block_is_away(block))
        pack_u64(pack_key(map, "away"), block->size_bytes);
    else
        place_pack_sized(pack_key(map, "place"), block,
                         min_u64(hold->block_bytes, block->extent->size_bytes));
    if (block_tier(block) == TIER_HOST)
        host_image_pack(pack_key(map, "host"), host_image_of(block->image));
    for (; end && end->start < hold->block_bytes; end = TAILQ_NEXT(end, link))
        n_pieces++;
    if (n_pieces)
        pack_array(pack_key(map, "pieces"), n_pieces);
    for (const struct piece *piece = first; piece != end; piece = TAILQ_NEXT(piece, link))
        place_pack(map->pack, piece->hold.block);
    if (hold->is_ring)
        pack_bool(pack_key(map, "ring"), true);
    if (hold->offset)
        pack_u64(pack_key(map, "offset"), hold->offset);
    if (n_pieces && vector->spare_bytes)
        pack_u64(pack_key(map, "spare"), vector->spare_bytes);
    if (vector_is_exposed(vector))
        entry_pack_exposure(map, block->allocation);
}

/* Packs the undos from `undo` up to `end`, the latest first. */
static void undos_pack(struct pack *commit, const struct undo *undo, const struct undo *end)
{
    size_t n_undos = 0;

    for (const struct undo *each = undo; each != end; each = each->older)
        n_undos++;
    pack_array(commit, n_undos);
    for (; undo != end; undo = undo->older) {
        pack_array(commit, 6);
        place_pack(commit, undo->copy.block);
        pack_u64(commit, undo->layout.range.offset);
        pack_u64(commit, undo->layout.range.size_bytes);
        pack_u64(commit, undo->layout.base);
        pack_u64(commit, undo->layout.n_pieces);
        pack_u64(commit, undo->layout.piece_bytes);
    }
}

void catalog_pack_mark(struct pack *commit, const struct vector *vector)
{
    struct pack_map map = entry_begin(commit, &vector->name);

    undos_pack(pack_key(&map, "undo"), vector->undo, vector->undo->older);
}

void catalog_pack_vector(struct pack *commit, const struct vector *vector)
{
    struct pack_map map = entry_begin(commit, &vector->name);

    pack_u64(pack_key(&map, "version"), vector->version);
    pack_u64(pack_key(&map, "gid"), vector->gid);
    pack_u64(pack_key(&map, "mode"), vector->mode);
    type_pack(&map, &vector->type, DTYPES_ALL);
    pack_u64(pack_key(&map, "capacity"), vector->capacity);
    life_pack(&map, &vector->life);
    if (vector->file)
        pack_u64(pack_key(&map, "file"), vector->file->id);
    if (vector->awaits_commit)
        pack_bool(pack_key(&map, "awaits_commit"), true);
    if (vector->torn || vector_may_tear(vector))
        pack_bool(pack_key(&map, "torn"), true);
    else if (vector->undo)
        undos_pack(pack_key(&map, "undo"), vector->undo, NULL);
    if (vector->first_row)
        pack_u64(pack_key(&map, "first_row"), vector->first_row);
    if (vector->hold.block)
        entry_pack_memory(&map, vector);
}

/* Reading */

static int entry_compare(const struct catalog_entry *a, const struct catalog_entry *b)
{
    return name_compare(&a->vector->name, &b->vector->name);
}

TREE_DEFINE(catalog_tree, catalog_entry, node, entry_compare)

static void catalog_drop(struct catalog *catalog, struct catalog_entry *entry)
{
    struct catalog_place *place, *next;

    LIST_FOREACH_SAFE(place, &entry->places, link, next) {
        hold_release(&place->hold);
        if (place->part)
            host_give(host_part_file(place->part)->host, place->part);
        free(place);
        catalog->n_places--;
    }
    for (struct catalog_undo *undo = entry->undo, *older; undo; undo = older) {
        older = undo->older;
        free(undo);
    }
    RB_REMOVE(catalog_tree, &catalog->entries, entry);
    catalog->n_entries--;
    vector_unref(entry->vector);
    free(entry);
}

void catalog_deinit(struct catalog *catalog)
{
    struct catalog_entry *entry, *next;

    RB_FOREACH_SAFE(entry, catalog_tree, &catalog->entries, next)
        catalog_drop(catalog, entry);
    free(catalog->parts);
    creator_unref(catalog->latest_creator);
}

struct catalog_entry *catalog_next(struct catalog *catalog, struct catalog_entry *entry)
{
    return entry ? RB_NEXT(catalog_tree, NULL, entry) : RB_MIN(catalog_tree, &catalog->entries);
}

static bool place_is_shared(const struct catalog_place *place)
{
    return place->kind == ALLOCATION_SLAB || place->kind == ALLOCATION_PACK ||
           place->kind == CATALOG_HOST_FILE;
}

static bool place_unpack(struct catalog_place *place, const msgpack_object *array)
{
    uint64_t *const fields[] = { &place->allocation, &place->allocation_bytes, &place->kind,
                                 &place->offset, &place->size_bytes };

    if (!object_is(array, MSGPACK_OBJECT_ARRAY) || array->via.array.size != ARRAY_LEN(fields))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (!object_u64(&array->via.array.ptr[i], fields[i]))
            return false;

    bool is_whole = place->kind == ALLOCATION_WHOLE || place->kind == ALLOCATION_EXPOSED;
    return place->allocation && place->size_bytes && place->offset % IR_BUFFER_ALIGN == 0 &&
           place->size_bytes % IR_BUFFER_ALIGN == 0 && place->offset <= place->allocation_bytes &&
           place->size_bytes <= place->allocation_bytes - place->offset &&
           (is_whole ? place->offset == 0 : place_is_shared(place));
}

/* Unpack one more of the entry's places. Recovery gives each of them its block. */
static gpuc_status entry_add_place(struct catalog *catalog, struct catalog_entry *entry,
                                   const msgpack_object *array, struct catalog_place **added,
                                   struct error *err)
{
    struct catalog_place *place = calloc(1, sizeof *place);
    if (!place)
        return error_no_memory(err);

    LIST_INSERT_HEAD(&entry->places, place, link);
    catalog->n_places++;
    *added = place;
    if (!place_unpack(place, array) || (place->kind == CATALOG_HOST_FILE) != entry->is_on_host)
        return journal_damaged(err, "an entry is malformed");
    if (place->allocation > catalog->counters.allocation)
        return journal_damaged(err, "an entry is ahead of the counters");
    return GPUC_OK;
}

static gpuc_status entry_add_undo(struct catalog *catalog, struct catalog_entry *entry,
                                  const msgpack_object *array, struct error *err)
{
    struct catalog_undo *undo = calloc(1, sizeof *undo);
    if (!undo)
        return error_no_memory(err);
    undo->older = entry->undo;
    entry->undo = undo;

    struct undo_layout *layout = &undo->layout;
    uint64_t *const fields[] = { &layout->range.offset, &layout->range.size_bytes, &layout->base,
                                 &layout->n_pieces, &layout->piece_bytes };
    bool valid = entry->place && array->type == MSGPACK_OBJECT_ARRAY &&
                 array->via.array.size == 1 + ARRAY_LEN(fields);
    for (size_t i = 0; valid && i < ARRAY_LEN(fields); i++)
        valid = object_u64(&array->via.array.ptr[1 + i], fields[i]);
    if (!valid || range_end(layout->range) < layout->range.offset ||
        layout->base > layout->range.offset || (layout->n_pieces && !layout->piece_bytes))
        return journal_damaged(err, "an entry is malformed");

    gpuc_status st = entry_add_place(catalog, entry, &array->via.array.ptr[0], &undo->copy, err);
    if (st == GPUC_OK && undo_copy_bytes(layout) > undo->copy->size_bytes)
        return journal_damaged(err, "some old bytes are larger than their memory");
    return st;
}

/* `undos` is the value of the key `undo`, or NULL. They are later than any that the entry has. */
static gpuc_status entry_add_undos(struct catalog *catalog, struct catalog_entry *entry,
                                   const msgpack_object *undos, struct error *err)
{
    gpuc_status st = GPUC_OK;

    if (undos && undos->type != MSGPACK_OBJECT_ARRAY)
        return journal_damaged(err, "an entry is malformed");
    for (uint32_t i = undos ? undos->via.array.size : 0; st == GPUC_OK && i > 0; i--)
        st = entry_add_undo(catalog, entry, &undos->via.array.ptr[i - 1], err);
    return st;
}

/* Leaves `value` alone if the key is absent. */
static bool optional_u64(const msgpack_object *map, const char *key, uint64_t *value)
{
    return !object_get(map, key) || object_u64(object_get(map, key), value);
}

/* Whether the entry's rows lie within its pieces, which are fit to be mapped one after another. */
static bool entry_fits_memory(const struct catalog_entry *entry)
{
    const struct vector *vector = entry->vector;
    bool has_pieces = entry->place && entry->place->next_piece;
    uint64_t row_bytes = type_row_bytes(&vector->type), last_bytes = 0, end;
    uint64_t size_bytes = entry->away_bytes;

    for (const struct catalog_place *place = entry->place; place; place = place->next_piece) {
        bool is_piece =
            place->kind == ALLOCATION_WHOLE && place->size_bytes == place->allocation_bytes;

        if (((has_pieces || entry->is_ring) && !is_piece) ||
            ((place->kind == ALLOCATION_EXPOSED || place->kind == ALLOCATION_PACK) &&
             entry->offset) ||
            place->size_bytes > INT64_MAX / 4 - size_bytes)
            return false;
        last_bytes = place->size_bytes;
        size_bytes += last_bytes;
    }
    if (vector->capacity < type_rows(&vector->type) ||
        __builtin_mul_overflow(vector->capacity, row_bytes, &end) ||
        __builtin_add_overflow(end, entry->offset, &end) || entry->offset % max_u64(row_bytes, 1))
        return false;
    if (entry->is_ring)
        return size_bytes && end - entry->offset <= size_bytes && !vector->spare_bytes;
    return end <= size_bytes && vector->spare_bytes <= (has_pieces ? last_bytes - 1 : 0) &&
           entry->offset + type_bytes(&vector->type) <= size_bytes - vector->spare_bytes;
}

/* `array` is the value of the key `host`. The entry has no place on the device. */
static gpuc_status entry_unpack_image(struct catalog *catalog, struct catalog_entry *entry,
                                      const msgpack_object *array, struct error *err)
{
    struct range *range = &entry->image_range;
    struct range rows = { entry->offset, type_bytes(&entry->vector->type) };
    struct catalog_place **next = &entry->image;
    uint64_t left_bytes;

    if (!entry->away_bytes || array->type != MSGPACK_OBJECT_ARRAY || array->via.array.size < 2 ||
        !object_u64(&array->via.array.ptr[0], &range->offset) ||
        !object_u64(&array->via.array.ptr[1], &range->size_bytes) || range->offset > rows.offset ||
        range_end(*range) < range_end(rows) || range->size_bytes > entry->away_bytes ||
        (!entry->is_ring && range_end(*range) > entry->away_bytes))
        return journal_damaged(err, "an entry's copy on the host is malformed");

    entry->is_on_host = true;
    left_bytes = range->size_bytes;
    for (uint32_t i = 2; i < array->via.array.size; i++, next = &(*next)->next_piece) {
        gpuc_status st = entry_add_place(catalog, entry, &array->via.array.ptr[i], next, err);
        if (st != GPUC_OK)
            return st;
        left_bytes -= min_u64((*next)->size_bytes, left_bytes);
    }
    return left_bytes ? journal_damaged(err, "a vector is larger than its memory") : GPUC_OK;
}

static gpuc_status entry_unpack_memory(struct catalog *catalog, struct catalog_entry *entry,
                                       const msgpack_object *map, struct error *err)
{
    const msgpack_object *place = object_get(map, "place"), *pieces = object_get(map, "pieces");

    entry->is_ring = object_get(map, "ring") != NULL;
    entry->mappers.n_all = !object_get(map, "unmapped");
    entry->mappers.n_writers = entry->mappers.n_all && !object_get(map, "no_writers");
    if (!optional_u64(map, "offset", &entry->offset) ||
        !optional_u64(map, "members", &entry->n_members) ||
        !optional_u64(map, "spare", &entry->vector->spare_bytes) ||
        !optional_u64(map, "away", &entry->away_bytes) || (place && entry->away_bytes) ||
        entry->away_bytes % IR_BUFFER_ALIGN || entry->away_bytes > INT64_MAX / 4 ||
        (pieces && !(place && object_is(pieces, MSGPACK_OBJECT_ARRAY))))
        return journal_damaged(err, "an entry is malformed");

    gpuc_status st = place ? entry_add_place(catalog, entry, place, &entry->place, err) : GPUC_OK;
    struct catalog_place *last = entry->place;
    for (uint32_t i = 0; st == GPUC_OK && pieces && i < pieces->via.array.size; i++) {
        st = entry_add_place(catalog, entry, &pieces->via.array.ptr[i], &last->next_piece, err);
        last = last->next_piece;
    }
    if (st == GPUC_OK && !entry_fits_memory(entry))
        return journal_damaged(err, "a vector is larger than its memory");

    const msgpack_object *image = object_get(map, "host");
    return st == GPUC_OK && image ? entry_unpack_image(catalog, entry, image, err) : st;
}

static gpuc_status entry_unpack(struct catalog *catalog, struct catalog_entry *entry,
                                const msgpack_object *map, struct error *err)
{
    struct vector *vector = entry->vector;
    uint64_t gid, mode;

    if (!object_u64(object_get(map, "version"), &vector->version) ||
        !object_u64(object_get(map, "capacity"), &vector->capacity) ||
        !optional_u64(map, "first_row", &vector->first_row) ||
        !optional_u64(map, "file", &entry->file_id) ||
        vector->first_row > UINT64_MAX - type_rows(&vector->type) ||
        !object_u64(object_get(map, "gid"), &gid) || gid > UINT32_MAX ||
        !object_u64(object_get(map, "mode"), &mode) || (mode & ~(uint64_t)VECTOR_MODE_BITS))
        return journal_damaged(err, "an entry is malformed");
    if (!vector->version || vector->version > catalog->counters.version ||
        entry->file_id > catalog->counters.allocation)
        return journal_damaged(err, "an entry is ahead of the counters");

    gpuc_status st = entry_unpack_memory(catalog, entry, map, err);
    if (st != GPUC_OK)
        return st;

    vector->gid = (gid_t)gid;
    vector->mode = (unsigned)mode;
    vector->awaits_commit = object_get(map, "awaits_commit") != NULL;
    vector->torn = object_get(map, "torn") != NULL;
    return life_unpack(&vector->life, &entry->lifeline, &catalog->latest_creator, map, err);
}

static gpuc_status catalog_apply_entry(struct catalog *catalog, struct message *commit,
                                       const msgpack_object *map, struct error *err)
{
    char text[WIRE_NAME_BYTES + 1];
    uint64_t uid;

    if (!object_u64(object_get(map, "uid"), &uid) || uid > UINT32_MAX ||
        !object_text(object_get(map, "name"), text, sizeof text) ||
        name_check(text, strlen(text), err) != GPUC_OK)
        return journal_damaged(err, "an entry has no proper name");

    struct vector key = { .name = { (uid_t)uid, text, text } };
    struct catalog_entry *former =
        RB_FIND(catalog_tree, &catalog->entries, &(struct catalog_entry){ .vector = &key });
    const msgpack_object *undos = object_get(map, "undo");
    /* A new log may get a mark before it gets the vector, whose entry will then repeat the mark. */
    if (undos && !object_get(map, "version"))
        return former ? entry_add_undos(catalog, former, undos, err) : GPUC_OK;
    if (former)
        catalog_drop(catalog, former);
    if (!object_get(map, "version")) /* It is a removal. */
        return GPUC_OK;

    gpuc_type type;
    gpuc_status st = type_unpack(&type, commit, map, err);
    if (st != GPUC_OK) /* A shortage of memory does not mean that the catalog is damaged. */
        return st == GPUC_E_NO_MEMORY ? st : journal_damaged(err, err->message);

    struct quota *owner = quotas_get(catalog->quotas, key.name.uid);
    struct catalog_entry *entry = owner ? calloc(1, sizeof *entry) : NULL;
    if (!entry || !(entry->vector = vector_new(&key.name, &type, owner))) {
        free(entry);
        return error_no_memory(err);
    }
    if (RB_INSERT(catalog_tree, &catalog->entries, entry))
        abort(); /* The name's former entry was dropped above. */
    catalog->n_entries++;
    st = entry_unpack(catalog, entry, map, err);
    return st == GPUC_OK ? entry_add_undos(catalog, entry, undos, err) : st;
}

static gpuc_status catalog_apply_entries(struct catalog *catalog, struct message *commit,
                                         struct error *err)
{
    const msgpack_object *entries = object_get(&commit->root, "entries");
    gpuc_status st = GPUC_OK;

    for (uint32_t i = 0; st == GPUC_OK && i < entries->via.array.size; i++)
        st = catalog_apply_entry(catalog, commit, &entries->via.array.ptr[i], err);
    return st;
}

/* Only one large commit is open at a time, so the parts of any other will never be complete. */
static void catalog_follow(struct catalog *catalog, uint64_t id)
{
    if (catalog->open_id != id)
        catalog->n_parts = 0;
    catalog->open_id = id;
}

static gpuc_status catalog_hold_part(struct catalog *catalog, struct held_part part,
                                     struct error *err)
{
    struct held_part *parts = reallocarray(catalog->parts, catalog->n_parts + 1, sizeof *parts);
    if (!parts)
        return error_no_memory(err);

    catalog->parts = parts;
    parts[catalog->n_parts++] = part;
    return GPUC_OK;
}

static gpuc_status catalog_apply_held_parts(struct catalog *catalog, struct error *err)
{
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < catalog->n_parts; i++) {
        struct message *part = message_new(catalog->parts[i].bytes, catalog->parts[i].size);

        st = part ? catalog_apply_entries(catalog, part, err) : error_no_memory(err);
        message_free(part);
    }
    catalog->n_parts = 0;
    return st;
}

/* `commit` has been decoded from `source`. */
static gpuc_status catalog_apply_commit(struct catalog *catalog, struct message *commit,
                                        struct held_part source, struct error *err)
{
    const msgpack_object *entries = object_get(&commit->root, "entries");
    struct catalog_counters counters;

    if (!object_is(entries, MSGPACK_OBJECT_ARRAY) ||
        !object_u64(object_get(&commit->root, "version"), &counters.version) ||
        !object_u64(object_get(&commit->root, "allocation"), &counters.allocation))
        return journal_damaged(err, "a commit is malformed");
    if (counters.version < catalog->counters.version ||
        counters.allocation < catalog->counters.allocation)
        return journal_damaged(err, "its counters go backwards");
    catalog->counters = counters;

    uint64_t id;
    gpuc_status st = GPUC_OK;
    if (object_u64(object_get(&commit->root, "part"), &id)) {
        catalog_follow(catalog, id);
        return catalog_hold_part(catalog, source, err);
    }
    if (object_u64(object_get(&commit->root, "last_part"), &id)) {
        catalog_follow(catalog, id);
        st = catalog_apply_held_parts(catalog, err);
    }
    return st == GPUC_OK ? catalog_apply_entries(catalog, commit, err) : st;
}

gpuc_status catalog_apply(void *catalog, const char *commit, size_t size, struct error *err)
{
    struct scan scan = { 0 };

    if (scan_resume(&scan, commit, size, (struct scan_limits){ size, size + 1 }, err) != GPUC_OK ||
        !scan.complete || scan.size != size)
        return journal_damaged(err, "a commit is not msgpack");

    struct message *message = message_new(commit, size);
    if (!message)
        return error_no_memory(err);

    gpuc_status st =
        catalog_apply_commit(catalog, message, (struct held_part){ commit, size }, err);
    message_free(message);
    return st;
}

static int place_order(const void *left, const void *right)
{
    const struct catalog_place *a = *(struct catalog_place *const *)left;
    const struct catalog_place *b = *(struct catalog_place *const *)right;

    return a->allocation != b->allocation ? compare_u64(a->allocation, b->allocation)
                                          : compare_u64(a->offset, b->offset);
}

/* Only places in a slab, a pack or a host file share one. They agree on it, and do not overlap. */
static bool place_may_follow(const struct catalog_place *a, const struct catalog_place *b)
{
    return a->allocation != b->allocation ||
           (place_is_shared(a) && a->kind == b->kind &&
            a->allocation_bytes == b->allocation_bytes && a->offset + a->size_bytes <= b->offset);
}

gpuc_status catalog_sort(struct catalog *catalog, struct catalog_place ***sorted, struct error *err)
{
    struct catalog_place **places = calloc(catalog->n_places + 1, sizeof(struct catalog_place *));
    struct catalog_entry *entry;
    struct catalog_place *place;
    size_t n = 0;

    if (!places)
        return error_no_memory(err);
    RB_FOREACH(entry, catalog_tree, &catalog->entries)
        LIST_FOREACH(place, &entry->places, link)
            places[n++] = place;
    qsort(places, n, sizeof(struct catalog_place *), place_order);

    for (size_t i = 1; i < n; i++) {
        if (!place_may_follow(places[i - 1], places[i])) {
            free(places);
            return journal_damaged(err, "two vectors share memory");
        }
    }
    *sorted = places;
    return GPUC_OK;
}
