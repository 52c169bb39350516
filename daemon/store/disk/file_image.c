#include "store/disk/file_image.h"

#include <stdlib.h>

static void file_image_free(struct image *image)
{
    struct file_image *doomed = file_image_of(image);

    disk_copy_unref(doomed->copy);
    disk_file_unref(doomed->file);
    free(doomed);
}

struct image *file_image_new(struct disk_file *file, uint64_t offset)
{
    struct file_image *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return NULL;

    struct range range = { offset, type_bytes(&file->copy->type) };
    *fresh = (struct file_image){ { TIER_DISK, range, 1, file_image_free },
                                  disk_file_ref(file),
                                  file->copy };
    file->copy->n_refs++;
    return &fresh->image;
}
