/* Keeps recent staging buffers mapped. Runs on the thread that uses the connection. */
#include "lib/mapping/staging.h"

#include <string.h>
#include <sys/mman.h>

#include "wire/util.h"

static void staging_unmap(struct staging_map *map)
{
    if (map->bytes)
        munmap(map->bytes, map->size_bytes);
    *map = (struct staging_map){ 0 };
}

char *staging_cache_map(struct staging_cache *cache, uint64_t segment, int fd, size_t size_bytes)
{
    size_t i = 0;

    /* Find the segment, or else stop at the last entry, which is the one to replace. */
    while (i + 1 < ARRAY_LEN(cache->maps) && cache->maps[i].segment != segment)
        i++;

    struct staging_map map = cache->maps[i];
    if (map.segment != segment || map.size_bytes < size_bytes) {
        staging_unmap(&map);

        char *bytes =
            mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
        if (bytes != MAP_FAILED)
            map = (struct staging_map){ segment, bytes, size_bytes };
    }
    memmove(cache->maps + 1, cache->maps, i * sizeof map);
    cache->maps[0] = map;
    return map.bytes;
}

void staging_cache_clear(struct staging_cache *cache)
{
    for (size_t i = 0; i < ARRAY_LEN(cache->maps); i++)
        staging_unmap(&cache->maps[i]);
}
