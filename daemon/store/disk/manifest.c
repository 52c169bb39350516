#include "store/disk/manifest.h"

#include <inttypes.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "store/disk/copy.h"
#include "store/persist/life_codec.h"
#include "wire/scan.h"
#include "wire/type_codec.h"

static const char manifest_magic[16] = "gpustage durable";

/* A chunk in an entry is its slot and then its checksum, with no padding. */
enum { PACKED_CHUNK_BYTES = sizeof(uint32_t) + sizeof(uint64_t) };

_Static_assert(sizeof(struct manifest) == 104, "this is a stored format");

static gpuc_status manifest_damaged(struct error *err, const char *how)
{
    return error_set(err, GPUC_E_UNAVAILABLE, "its manifest or its index is damaged: %s", how);
}

/* The manifest */

static uint64_t manifest_checksum(const struct manifest *manifest)
{
    return XXH3_64bits(manifest, offsetof(struct manifest, checksum));
}

void manifest_seal(struct manifest *manifest)
{
    memcpy(manifest->magic, manifest_magic, sizeof manifest_magic);
    manifest->format = MANIFEST_FORMAT;
    manifest->checksum = manifest_checksum(manifest);
}

gpuc_status manifest_unpack(struct manifest *manifest, const char *bytes, size_t size,
                            struct error *err)
{
    *manifest = (struct manifest){ 0 };
    memcpy(manifest, bytes, min_u64(size, sizeof *manifest));

    if (memcmp(manifest->magic, manifest_magic, sizeof manifest_magic) != 0)
        return manifest_damaged(err, "the manifest does not start as one does");
    if (manifest->format > MANIFEST_FORMAT)
        return error_set(err, GPUC_E_UNAVAILABLE,
                         "it has format %" PRIu64 ", and this release reads up to %d",
                         manifest->format, MANIFEST_FORMAT);
    if (size != sizeof *manifest || manifest->checksum != manifest_checksum(manifest))
        return manifest_damaged(err, "the manifest fails its checksum");
    if (manifest->index_bytes % DISK_PAGE_BYTES || manifest->last_number > INT64_MAX)
        return manifest_damaged(err, "the manifest is malformed");
    return GPUC_OK;
}

uint64_t index_checksum(uint64_t checksum, const char *pages, size_t size)
{
    for (size_t at = 0; at < size; at += DISK_PAGE_BYTES)
        checksum = XXH3_64bits_withSeed(pages + at, DISK_PAGE_BYTES, checksum);
    return checksum;
}

/* Making entries */

static struct index_entry *index_entry_of(const struct name *name, const char *bytes, size_t size)
{
    size_t text_size = strlen(name->text) + 1;
    struct index_entry *entry = malloc(sizeof *entry + size + text_size);
    if (!entry)
        return NULL;

    char *text = entry->bytes + size;
    *entry = (struct index_entry){ { name->uid, text, text }, .size = size };
    memcpy(entry->bytes, bytes, size);
    memcpy(text, name->text, text_size);
    return entry;
}

static struct pack_map index_entry_begin(struct pack *scratch, const struct name *name)
{
    pack_truncate(scratch, 0);

    struct pack_map map = pack_map(scratch);
    pack_u64(pack_key(&map, "uid"), name->uid);
    pack_str(pack_key(&map, "name"), name->text);
    return map;
}

struct index_entry *index_entry_new(struct pack *scratch, const struct vector *vector,
                                    const struct life *life, uint64_t version,
                                    struct disk_file *file, const struct disk_copy *copy)
{
    struct pack_map map = index_entry_begin(scratch, &vector->name);

    pack_u64(pack_key(&map, "version"), version);
    pack_u64(pack_key(&map, "gid"), vector->gid);
    pack_u64(pack_key(&map, "mode"), vector->mode);
    type_pack(&map, &copy->type, DTYPES_ALL);
    life_pack(&map, life);
    pack_u64(pack_key(&map, "first_row"), copy->first_row);
    pack_u64(pack_key(&map, "file"), file->id);
    pack_u64(pack_key(&map, "skip"), copy->skip_bytes);
    pack_bin_header(pack_key(&map, "chunks"), copy->n_chunks * PACKED_CHUNK_BYTES);
    for (const struct disk_chunk *chunk = copy->chunks; chunk < copy->chunks + copy->n_chunks;
         chunk++) {
        pack_raw(scratch, &chunk->slot, sizeof chunk->slot);
        pack_raw(scratch, &chunk->checksum, sizeof chunk->checksum);
    }

    struct index_entry *entry =
        scratch->failed ? NULL : index_entry_of(&vector->name, scratch->bytes, scratch->size);
    if (entry) {
        entry->file = disk_file_ref(file);
        entry->vector_bytes = type_bytes(&copy->type);
    }
    return entry;
}

struct index_entry *index_removal_new(struct pack *scratch, const struct name *name)
{
    index_entry_begin(scratch, name);

    struct index_entry *entry =
        scratch->failed ? NULL : index_entry_of(name, scratch->bytes, scratch->size);
    if (entry)
        entry->is_removal = true;
    return entry;
}

void index_entry_free(struct index_entry *entry)
{
    disk_file_unref(entry->file);
    free(entry);
}

/* The index */

static int index_entry_compare(const struct index_entry *a, const struct index_entry *b)
{
    return name_compare(&a->name, &b->name);
}

TREE_DEFINE(index_tree, index_entry, node, index_entry_compare)

static void index_drop(struct index *index, struct index_entry *entry)
{
    RB_REMOVE(index_tree, &index->entries, entry);
    index->n_entries--;
    index->entry_bytes -= entry->size;
    index->vector_bytes -= entry->vector_bytes;
    if (entry->file && entry->file->entry == entry)
        entry->file->entry = NULL;
    index_entry_free(entry);
}

void index_deinit(struct index *index)
{
    struct index_entry *entry, *next;

    RB_FOREACH_SAFE(entry, index_tree, &index->entries, next)
        index_drop(index, entry);
}

static struct index_entry *index_find(struct index *index, const struct name *name)
{
    return RB_FIND(index_tree, &index->entries, &(struct index_entry){ *name });
}

struct index_entry *index_next(struct index *index, struct index_entry *entry)
{
    return entry ? RB_NEXT(index_tree, NULL, entry) : RB_MIN(index_tree, &index->entries);
}

void index_apply(struct index *index, struct index_entry *entry)
{
    struct index_entry *former = index_find(index, &entry->name);

    if (former)
        index_drop(index, former);
    if (entry->is_removal) {
        index_entry_free(entry);
        return;
    }
    if (RB_INSERT(index_tree, &index->entries, entry))
        abort(); /* The name's former entry was dropped above. */
    index->n_entries++;
    index->entry_bytes += entry->size;
    index->vector_bytes += entry->vector_bytes;
    if (entry->file)
        entry->file->entry = entry;
}

/* Reading */

static gpuc_status index_replay_entry(struct index *index, const char *bytes, size_t size,
                                      struct error *err)
{
    struct message *message = message_new(bytes, size);
    if (!message)
        return error_no_memory(err);

    char text[WIRE_NAME_BYTES + 1];
    uint64_t uid;
    bool is_removal = !object_get(&message->root, "version");
    bool has_name = object_u64(object_get(&message->root, "uid"), &uid) && uid <= UINT32_MAX &&
                    object_text(object_get(&message->root, "name"), text, sizeof text) &&
                    name_check(text, strlen(text), err) == GPUC_OK;
    message_free(message);
    if (!has_name)
        return manifest_damaged(err, "an entry has no proper name");

    struct index_entry *entry = index_entry_of(&(struct name){ (uid_t)uid, text }, bytes, size);
    if (!entry)
        return error_no_memory(err);
    entry->is_removal = is_removal;
    index_apply(index, entry);
    return GPUC_OK;
}

gpuc_status index_replay(struct index *index, const struct manifest *manifest, const char *bytes,
                         struct error *err)
{
    size_t size = manifest->index_bytes;
    gpuc_status st = GPUC_OK;

    if (index_checksum(0, bytes, size) != manifest->index_checksum)
        return manifest_damaged(err, "the index fails its checksum");
    for (size_t at = 0; st == GPUC_OK && at < size;) {
        struct scan_limits limits = { size - at, size - at + 1 };
        struct scan scan = { 0 };

        if ((unsigned char)bytes[at] == INDEX_PADDING) {
            at++;
            continue;
        }
        if (scan_resume(&scan, bytes + at, size - at, limits, err) != GPUC_OK || !scan.complete)
            return manifest_damaged(err, "an entry is not msgpack");
        st = index_replay_entry(index, bytes + at, scan.size, err);
        at += scan.size;
    }
    return st;
}

/* Read the keys that say where the elements are. */
static gpuc_status entry_unpack_copy(const msgpack_object *map, const struct vector *vector,
                                     struct disk_copy **copy, struct error *err)
{
    const msgpack_object *chunks = object_get(map, "chunks");
    uint64_t skip_bytes;

    if (!object_u64(object_get(map, "skip"), &skip_bytes) || skip_bytes >= DISK_CHUNK_BYTES ||
        skip_bytes > vector_positions(vector).offset || !object_is(chunks, MSGPACK_OBJECT_BIN) ||
        chunks->via.bin.size !=
            disk_copy_count_chunks(&vector->type, skip_bytes) * PACKED_CHUNK_BYTES)
        return manifest_damaged(err, "an entry's chunks do not fit its type");
    if (!(*copy = disk_copy_new(&vector->type, skip_bytes)))
        return error_no_memory(err);

    (*copy)->version = vector->version;
    (*copy)->first_row = vector->first_row;
    for (size_t i = 0; i < (*copy)->n_chunks; i++) {
        const char *packed = chunks->via.bin.ptr + i * PACKED_CHUNK_BYTES;
        struct disk_chunk *chunk = &(*copy)->chunks[i];

        memcpy(&chunk->slot, packed, sizeof chunk->slot);
        memcpy(&chunk->checksum, packed + sizeof chunk->slot, sizeof chunk->checksum);
    }
    return GPUC_OK;
}

static gpuc_status entry_unpack_attributes(const msgpack_object *map, struct index_reading *reading,
                                           struct vector *vector, struct error *err)
{
    uint64_t gid, mode, end_row, end;
    struct lifeline_key lifeline;

    if (!object_u64(object_get(map, "version"), &vector->version) || !vector->version ||
        vector->version > reading->manifest->last_number ||
        !object_u64(object_get(map, "first_row"), &vector->first_row) ||
        __builtin_add_overflow(vector->first_row, type_rows(&vector->type), &end_row) ||
        __builtin_mul_overflow(end_row, type_row_bytes(&vector->type), &end) || end > INT64_MAX ||
        !object_u64(object_get(map, "gid"), &gid) || gid > UINT32_MAX ||
        !object_u64(object_get(map, "mode"), &mode) || (mode & ~(uint64_t)VECTOR_MODE_BITS))
        return manifest_damaged(err, "an entry is malformed");
    vector->gid = (gid_t)gid;
    vector->mode = (unsigned)mode;

    gpuc_status st = life_unpack(&vector->life, &lifeline, &reading->latest_creator, map, err);
    return st == GPUC_E_UNAVAILABLE ? manifest_damaged(err, "an entry's lifetime is malformed")
                                    : st;
}

static gpuc_status entry_unpack(struct index_entry *entry, struct message *message,
                                struct index_reading *reading, struct vector **vector,
                                struct error *err)
{
    const msgpack_object *map = &message->root;
    gpuc_type type;
    uint64_t id;

    gpuc_status st = type_unpack(&type, message, map, err);
    if (st != GPUC_OK)
        return st == GPUC_E_NO_MEMORY ? st : manifest_damaged(err, err->message);
    if (!object_u64(object_get(map, "file"), &id) || !id || id > reading->manifest->last_number)
        return manifest_damaged(err, "an entry names no proper file");

    struct quota *owner = quotas_get(reading->quotas, entry->name.uid);
    if (!owner || !(*vector = vector_new(&entry->name, &type, owner)) ||
        !(entry->file = disk_files_get(reading->files, id)))
        return error_no_memory(err);
    if (entry->file->entry)
        return manifest_damaged(err, "two entries share a file");

    entry->file->entry = entry;
    (*vector)->file = disk_file_ref(entry->file);
    st = entry_unpack_attributes(map, reading, *vector, err);
    return st == GPUC_OK ? entry_unpack_copy(map, *vector, &entry->file->copy, err) : st;
}

gpuc_status index_unpack(struct index *index, struct index_entry *entry,
                         struct index_reading *reading, struct vector **vector, struct error *err)
{
    struct message *message = message_new(entry->bytes, entry->size);

    *vector = NULL;

    gpuc_status st =
        message ? entry_unpack(entry, message, reading, vector, err) : error_no_memory(err);
    message_free(message);
    if (st == GPUC_OK) {
        entry->vector_bytes = type_bytes(&(*vector)->type);
        index->vector_bytes += entry->vector_bytes;
    }
    return st;
}
