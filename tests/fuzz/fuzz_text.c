/*
 * Text is refused with a cause, or gives elements that print and read back as themselves. The first
 * byte chooses the options, and the length the flags.
 */
#include "files.h"
#include "files/text/writer.h"

/* Print the elements of one array, and open what was printed as another. */
static char *print_and_read(const gpuc_type *type, char *elements, char delimiter)
{
    int fd = source_with("", 0, false);
    struct table_writer writer;
    struct output out;
    struct array_file again;
    struct error err;

    REQUIRE(output_open(&out, NULL, fd, &err) == GPUC_OK);
    REQUIRE(table_writer_init(&writer, type, delimiter, &out, &err) == GPUC_OK);
    REQUIRE(table_write(&writer, 0, elements, type_bytes(type)) == GPUC_OK);
    REQUIRE(output_commit(&out, &err) == GPUC_OK && lseek(fd, 0, SEEK_SET) == 0);
    REQUIRE(array_open(&again, NULL, &GPUC_FILE(.fd = fd, .dtype = type->dtype), NULL, &err) ==
            GPUC_OK);
    REQUIRE(strcmp(type_text(type).text, type_text(&again.type).text) == 0);

    char *read = array_elements(&again);
    array_close(&again);
    table_writer_deinit(&writer);
    output_close(&out);
    close(fd);
    return read;
}

static void require_note(void *tag, const char *message)
{
    (void)tag;
    REQUIRE(text_is_printable(message, 1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const columns[] = { NULL, NULL, "3,1-2,1", "y,x" };
    static const uint32_t flags[] = {
        0,
        GPUC_RECORDS,
        GPUC_NUMERIC_COLUMNS,
        GPUC_KEEP_EMPTY_ROWS,
        GPUC_LITERAL,
        GPUC_RECORDS | GPUC_NUMERIC_COLUMNS | GPUC_KEEP_EMPTY_ROWS,
        0,
    };
    if (!size)
        return 0;

    gpuc_file file =
        GPUC_FILE(.fd = source_with(data + 1, size - 1, false), .format = GPUC_FORMAT_TEXT,
                  .dtype = (gpuc_dtype)((data[0] & 15) % GPUC_RECORD),
                  .decimal = data[0] & 64 ? ',' : 0, .columns = columns[data[0] >> 4 & 3],
                  .skip_lines = data[0] >> 7, .flags = flags[size % ARRAY_LEN(flags)],
                  .note = require_note);
    struct array_file array;
    struct error err;
    gpuc_status st = array_open(&array, NULL, &file, NULL, &err);

    if (st != GPUC_OK) {
        require_message(st, &err);
    } else if (array.type.record) {
        REQUIRE(type_check(&array.type, &err) == GPUC_OK);
        free(array_elements(&array));
    } else {
        char *elements = array_elements(&array);
        char *again = print_and_read(&array.type, elements, " ,\t"[size % 3]);
        size_t item_bytes = type_item_bytes(&array.type);

        REQUIRE(elements && again);

        /* Only a NaN, whose sign is not printed, may differ: by the top bit of its last byte. */
        for (size_t i = 0; i < array.io.size_bytes; i++)
            REQUIRE(again[i] == elements[i] ||
                    (dtype_is_float(array.type.dtype) && i % item_bytes == item_bytes - 1 &&
                     (again[i] & 0x7e) == 0x7e && (again[i] ^ elements[i]) % 128 == 0));
        free(elements);
        free(again);
    }
    array_close(&array);
    close(file.fd);
    return 0;
}
