/* What <ctype.h> and <strings.h> would do, if they did not follow the caller's locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

static inline bool ascii_is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_letter(int c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Whether the `size` bytes of `text` spell `lower`, in either case. */
static inline bool ascii_equal(const char *text, size_t size, const char *lower)
{
    for (size_t i = 0; i < size; i++)
        if (!lower[i] || (ascii_is_letter(text[i]) ? text[i] | 0x20 : text[i]) != lower[i])
            return false;
    return !lower[size];
}
