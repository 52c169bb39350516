/* The image of a block whose bytes are only in its vector's file. Loop thread. */
#pragma once

#include "store/names/vector.h"

struct file_image {
    struct image image;
    struct disk_file *file;
    struct disk_copy *copy; /* It is whole for as long as it is the file's. */
};

/* An image of the file's copy, for a block that has it at `offset`. NULL if memory runs out. */
struct image *file_image_new(struct disk_file *file, uint64_t offset);

static inline struct file_image *file_image_of(struct image *image)
{
    return CONTAINER_OF(image, struct file_image, image);
}
