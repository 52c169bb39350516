#include "store/names/name.h"

#include "wire/text.h"

struct name_copy name_copy_of(const struct name *name)
{
    struct name_copy copy = { name->uid };

    memcpy(copy.text, name->text, strnlen(name->text, WIRE_NAME_BYTES));
    return copy;
}

gpuc_status name_check(const char *text, size_t size, struct error *err)
{
    char shown[4 * WIRE_NAME_BYTES + 1];

    if (size == 0 || size > WIRE_NAME_BYTES)
        return error_set(err, GPUC_E_INVALID, "a name is 1 to %d bytes, not %zu", WIRE_NAME_BYTES,
                         size);
    if (text[0] != '~' && text_is_printable(text, size))
        return GPUC_OK;

    text_escape(shown, sizeof shown, text, size, TEXT_ONE_LINE);
    return error_set(err, GPUC_E_INVALID,
                     "a name is UTF-8 with no control character and no leading ~, unlike '%s'",
                     shown);
}
