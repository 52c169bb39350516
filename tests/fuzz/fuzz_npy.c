/* An .npy file is refused with a cause, or has the same type again once it is written anew. */
#include "files.h"

static void require_round_trip(const gpuc_type *type, const char *elements)
{
    int fd = source_with("", 0, false);
    struct output out;
    struct array_file again;
    struct error err;

    REQUIRE(output_open(&out, NULL, fd, &err) == GPUC_OK);
    REQUIRE(npy_write_header(type, &out, &err) == GPUC_OK);
    REQUIRE(output_write(&out, elements, type_bytes(type), &err) == GPUC_OK);
    REQUIRE(output_commit(&out, &err) == GPUC_OK && lseek(fd, 0, SEEK_SET) == 0);
    REQUIRE(array_open(&again, NULL, &GPUC_FILE(.fd = fd), NULL, &err) == GPUC_OK);
    REQUIRE(type_same_items(type, &again.type) && again.io.offset_bytes % 64 == 0);
    REQUIRE(strcmp(type_text(type).text, type_text(&again.type).text) == 0);
    array_close(&again);
    output_close(&out);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = source_with(data, size, size % 2);
    struct array_file array;
    struct error err;
    gpuc_status st =
        array_open(&array, NULL, &GPUC_FILE(.fd = fd, .format = GPUC_FORMAT_NPY), NULL, &err);

    if (st == GPUC_OK) {
        char *elements = array_elements(&array);

        if (elements)
            require_round_trip(&array.type, elements);
        free(elements);
    } else {
        require_message(st, &err);
    }
    array_close(&array);
    close(fd);
    return 0;
}
