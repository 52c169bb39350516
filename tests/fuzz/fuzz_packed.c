/* A gzip or zip file is refused with a cause, or gives arrays whose elements are all there. */
#include <sys/stat.h>

#include "files.h"
#include "files/npz.h"

static void read_as_one_array(const uint8_t *data, size_t size)
{
    int fd = source_with(data, size, size % 2);
    struct array_file array;
    struct error err;
    gpuc_status st = array_open(&array, NULL, &GPUC_FILE(.fd = fd), NULL, &err);

    if (st == GPUC_OK)
        free(array_elements(&array));
    else
        require_message(st, &err);
    array_close(&array);
    close(fd);
}

static void read_as_npz(const uint8_t *data, size_t size)
{
    gpuc_file file = GPUC_FILE(.fd = source_with(data, size, size % 2));
    struct safetensors contents;
    struct input in;
    struct error err;
    struct stat spool;

    REQUIRE(input_open(&in, NULL, file.fd, &err) == GPUC_OK);

    gpuc_status st = npz_read(&contents, &in, &file, &err);
    if (st != GPUC_OK)
        require_message(st, &err);
    for (size_t i = 0; st == GPUC_OK && i < contents.n_tensors; i++) {
        const struct tensor *tensor = &contents.tensors[i];

        REQUIRE(fstat(in.fd, &spool) == 0);
        REQUIRE(tensor->offset_bytes + type_bytes(&tensor->type) <= (uint64_t)spool.st_size);
    }
    safetensors_deinit(&contents);
    input_close(&in);
    close(file.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_one_array(data, size);
    read_as_npz(data, size);
    return 0;
}
