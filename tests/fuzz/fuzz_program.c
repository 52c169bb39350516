/* Any bytes, as a program, are parsed, planned and run, or else get an error that can be shown. */
#include <string.h>

#include "fuzz.h"
#include "plan_rig.h"
#include "wire/text.h"

static void check_message(const char *message)
{
    REQUIRE(message[0]);
    for (size_t length; *message; message += length + (message[length] == '\n')) {
        length = strcspn(message, "\n");
        REQUIRE(text_is_printable(message, length));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig first = { .is_query = size % 4 == 3, .filling = 0x00 };
    struct rig second = { first.is_query, .filling = 0xa5 };

    if (rig_run(&first, (const char *)data, size) != GPUC_OK) {
        check_message(first.err.message);
        return 0;
    }

    /* Nothing that was in new memory may show. */
    REQUIRE(rig_run(&second, (const char *)data, size) == GPUC_OK);
    REQUIRE(first.digest == second.digest);
    return 0;
}
