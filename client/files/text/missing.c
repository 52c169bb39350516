#include "files/text/missing.h"

#include <string.h>

#include "files/io/ascii.h"

bool cell_is_missing(const struct cell *cell)
{
    /* The last two are the dashes U+2013 and U+2014. */
    static const char *const words[] = { "na",           "n/a",         "n.a.", "<na>",    "#n/a",
                                         "null",         "none",        "nil",  "\\N",     "-",
                                         "--",           "?",           ".",    "missing", "nat",
                                         "\xe2\x80\x93", "\xe2\x80\x94" };

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (ascii_equal(cell->text, cell->size, words[i]))
            return true;
    return false;
}

bool cell_is_stars(const struct cell *cell)
{
    return cell->size && strspn(cell->text, "*") == cell->size;
}
