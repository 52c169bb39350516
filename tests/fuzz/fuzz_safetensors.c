/* A safetensors file or index is refused with a cause, or its tensors lie apart within the file. */
#include "files.h"
#include "files/safetensors/safetensors.h"

static void read_tensors(struct input *in, size_t size)
{
    struct safetensors file;
    struct error err;
    uint64_t end_bytes = 8;
    gpuc_status st = safetensors_read(&file, in, &err);

    if (st != GPUC_OK)
        require_message(st, &err);
    for (size_t i = 0; st == GPUC_OK && i < file.n_tensors; i++) {
        const struct tensor *tensor = &file.tensors[i];

        REQUIRE(type_check(&tensor->type, &err) == GPUC_OK);
        REQUIRE(tensor->offset_bytes + type_bytes(&tensor->type) <= size);
        if (type_bytes(&tensor->type)) {
            REQUIRE(tensor->offset_bytes >= end_bytes);
            end_bytes = tensor->offset_bytes + type_bytes(&tensor->type);
        }
    }
    safetensors_deinit(&file);
}

static void read_index(struct input *in)
{
    json_t *weight_map;
    struct error err;
    gpuc_status st = safetensors_read_index(&weight_map, &(bool){ false }, in, &err);

    if (st != GPUC_OK)
        require_message(st, &err);
    json_decref(weight_map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = source_with(data, size, false);
    struct input in;
    struct error err;

    REQUIRE(input_open(&in, NULL, fd, &err) == GPUC_OK);
    if (size > 1 && data[0] == '{' && data[1] == '"')
        read_index(&in);
    else
        read_tensors(&in, size);
    input_close(&in);
    close(fd);
    return 0;
}
