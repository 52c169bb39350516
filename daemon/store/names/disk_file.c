#include "store/names/disk_file.h"

#include <stdlib.h>

#include "wire/type.h"

void disk_copy_unref(struct disk_copy *copy)
{
    if (!copy || --copy->n_refs)
        return;
    type_deinit(&copy->type);
    free(copy);
}

static int disk_file_compare(const struct disk_file *a, const struct disk_file *b)
{
    return compare_u64(a->id, b->id);
}

TREE_DEFINE(disk_file_tree, disk_file, node, disk_file_compare)

void disk_files_init(struct disk_files *files)
{
    *files = (struct disk_files){ 0 };
    TAILQ_INIT(&files->unwanted);
}

void disk_files_free(struct disk_file_list *unwanted)
{
    struct disk_file *file, *next;

    TAILQ_FOREACH_SAFE(file, unwanted, link, next)
        free(file);
    TAILQ_INIT(unwanted);
}

void disk_files_announce_work(const struct disk_files *files)
{
    if (files->on_work)
        files->on_work(files->context);
}

struct disk_file *disk_files_find(struct disk_files *files, uint64_t id)
{
    return RB_FIND(disk_file_tree, &files->by_id, &(struct disk_file){ id });
}

struct disk_file *disk_files_next(struct disk_files *files, struct disk_file *file)
{
    return file ? RB_NEXT(disk_file_tree, NULL, file) : RB_MIN(disk_file_tree, &files->by_id);
}

struct disk_file *disk_files_get(struct disk_files *files, uint64_t id)
{
    struct disk_file *file = disk_files_find(files, id);

    if (!file && (file = malloc(sizeof *file))) {
        *file = (struct disk_file){ id, .all = files };
        RB_INSERT(disk_file_tree, &files->by_id, file);
    }
    return disk_file_ref(file);
}

struct disk_file *disk_file_ref(struct disk_file *file)
{
    if (file)
        file->n_refs++;
    return file;
}

void disk_file_unref(struct disk_file *file)
{
    if (!file || --file->n_refs)
        return;

    RB_REMOVE(disk_file_tree, &file->all->by_id, file);
    disk_file_unref(file->stand_in);
    disk_file_set_copy(file, NULL);
    if (file->is_on_disk) {
        TAILQ_INSERT_TAIL(&file->all->unwanted, file, link);
        disk_files_announce_work(file->all);
    } else {
        free(file);
    }
}

void disk_file_set_copy(struct disk_file *file, struct disk_copy *copy)
{
    disk_copy_unref(file->copy);
    file->copy = copy;
}
