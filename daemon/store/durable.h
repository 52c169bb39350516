/*
 * The state folder's part in a start. It blocks, so it runs before the loop does. No element is
 * read: a vector that is only on the disk gets a block that is away.
 *
 * The catalog is never behind the disk. So if the manifest names this store, the catalog is right
 * wherever the two differ, and the difference is the backlog. A manifest of another store is what a
 * reboot or a stop leaves. Its vectors are added to the catalog, and then it gets this store's
 * name.
 */
#pragma once

#include "store/store.h"

/*
 * Call it once the catalog has been recovered. It fails if another daemon has the folder, or if a
 * new store cannot open it. Any other fault of the folder only sets `store->disk_refusal`, and
 * nothing in the folder is then changed.
 */
gpuc_status store_open_disk(struct store *store, const char *path, struct error *err);

/* A read has found the file of this image damaged. */
void store_lose_image(struct store *store, struct image *image, const char *reason);
