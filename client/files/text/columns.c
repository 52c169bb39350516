/* Parses the list of columns, and matches its names with a header's. Any thread. */
#include "files/text/columns.h"

#include <stdlib.h>
#include <string.h>

#include "files/io/ascii.h"

enum { MAX_PICKS = 1 << 16 };

/* Parse "4" or "4-6". Anything else is a name, for which this returns false. */
static bool parse_range(const char *item, uint64_t *from, uint64_t *to)
{
    char *end;

    if (!ascii_is_digit(item[0]))
        return false;
    *from = *to = strtoull(item, &end, 10);
    if (end[0] == '-' && ascii_is_digit(end[1]))
        *to = strtoull(end + 1, &end, 10);
    return !*end;
}

gpuc_status columns_parse(struct columns *columns, const char *list, struct error *err)
{
    *columns = (struct columns){ .resolved = !list };
    if (!list)
        return GPUC_OK;

    columns->names = strdup(list);
    columns->picks = malloc(MAX_PICKS * sizeof *columns->picks);
    if (!columns->names || !columns->picks)
        return error_no_memory(err);
    for (char *rest = columns->names; rest;) {
        rest += strspn(rest, " ");

        const char *item = strsep(&rest, ",");
        uint64_t from = 0, to = 0;
        bool by_number = parse_range(item, &from, &to);

        if (!item[0] || (by_number && (from == 0 || to < from)))
            return error_set(err, GPUC_E_INVALID,
                             "'%s' is no column: give names, numbers from 1, or ranges such as 2-4",
                             item);
        if (to - from >= MAX_PICKS - columns->n_picks)
            return error_set(err, GPUC_E_LIMIT, "at most %d columns can be picked", MAX_PICKS);
        for (uint64_t i = 0; i <= to - from; i++, columns->n_picks++)
            columns->picks[columns->n_picks] =
                (struct column_pick){ by_number ? NULL : item, from + i,
                                      .place = columns->n_picks };
    }
    columns_resolve(columns);
    return GPUC_OK;
}

gpuc_status columns_add(struct columns *columns, uint64_t column, struct error *err)
{
    if (!columns->picks && !(columns->picks = malloc(MAX_PICKS * sizeof *columns->picks)))
        return error_no_memory(err);
    if (columns->n_picks == MAX_PICKS)
        return error_set(err, GPUC_E_LIMIT, "at most %d columns can be picked", MAX_PICKS);
    columns->picks[columns->n_picks] =
        (struct column_pick){ NULL, column, .place = columns->n_picks };
    columns->n_picks++;
    return GPUC_OK;
}

void columns_deinit(struct columns *columns)
{
    free(columns->picks);
    free(columns->names);
}

void columns_forget(struct columns *columns)
{
    columns->resolved = false;
    columns->repeated = NULL;
    for (size_t i = 0; i < columns->n_picks; i++)
        if (columns->picks[i].name)
            columns->picks[i].column = 0;
}

void columns_offer(struct columns *columns, const char *name, uint64_t column)
{
    const char *bare = name + (column == 1 && name[0] == '#'); /* As in the header "#x,y". */

    for (struct column_pick *pick = columns->picks; pick < columns->picks + columns->n_picks;
         pick++) {
        if (!pick->name || !(ascii_equal(name, strlen(name), pick->name) ||
                             ascii_equal(bare, strlen(bare), pick->name)))
            continue;

        bool exact = strcmp(pick->name, name) == 0;
        if (pick->column && exact == pick->exact)
            columns->repeated = pick->name;
        if (!pick->column || exact) {
            pick->column = column;
            pick->exact = exact;
        }
    }
}

static int column_compare(const void *a, const void *b)
{
    const struct column_pick *x = a, *y = b;

    return compare_u64(x->column, y->column);
}

static int pick_compare(const void *a, const void *b)
{
    const struct column_pick *x = a, *y = b;

    return x->column != y->column ? compare_u64(x->column, y->column)
                                  : compare_u64(x->place, y->place);
}

bool columns_resolve(struct columns *columns)
{
    for (size_t i = 0; i < columns->n_picks; i++)
        if (!columns->picks[i].column)
            return false;
    qsort(columns->picks, columns->n_picks, sizeof *columns->picks, pick_compare);
    return columns->resolved = true;
}

bool columns_agree(const struct columns *a, const struct columns *b)
{
    for (size_t i = 0; i < a->n_picks; i++)
        if (a->picks[i].column != b->picks[i].column || a->picks[i].place != b->picks[i].place)
            return false;
    return true;
}

const struct column_pick *columns_find(const struct columns *columns, uint64_t column)
{
    if (!columns->n_picks)
        return NULL;

    const struct column_pick *pick =
        bsearch(&(struct column_pick){ .column = column }, columns->picks, columns->n_picks,
                sizeof *pick, column_compare);
    while (pick && pick > columns->picks && pick[-1].column == column)
        pick--;
    return pick;
}
