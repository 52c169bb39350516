/* Scores each delimiter by the rows of numbers that it yields. The caller's thread. */
#include "files/text/delimiter.h"

#include <inttypes.h>
#include <string.h>

#include "files/text/sample.h"
#include "wire/type.h"

struct delimiter_finder {
    const struct input *in;
    uint64_t line;
    const gpuc_file *file;
    struct error *err;
};

static void walk_start(struct sample_walk *walk, const struct delimiter_finder *f, char delimiter)
{
    sample_walk_start(walk, f->in, delimiter, f->line, f->file);
}

/* In a row split at commas, "Price, net" with its space is one name, except in a comment. */
static bool commas_separate_names(const struct row_summary *row)
{
    return row->comment || !row->padded;
}

/* How well a delimiter splits the sample. Only rows of two cells or more count. */
struct score {
    uint64_t n_clean;     /* Rows of numbers alone. */
    uint64_t n_numeric;   /* Rows with a number. */
    uint64_t n_mangled;   /* Cells in those rows that have digits, but are not numbers. */
    uint64_t header_line; /* Of as many names, just above the first of those rows; or 0. */
    uint64_t n_titles;    /* Those rows that lie above the best score's header, such as "Run 5". */
};

static struct score delimiter_score(const struct delimiter_finder *f, char delimiter,
                                    struct score best)
{
    struct columns all = { .resolved = true };
    struct score score = { 0 };
    struct sample_walk walk;
    struct row_summary row, above = { 0 };

    walk_start(&walk, f, delimiter);
    for (; row_next(&walk, &all, &row); above = row) {
        if (row.comment || row.n_cells < 2 || !row.n_numbers)
            continue;

        if (!score.n_numeric && above.n_cells == row.n_cells && !above.n_values &&
            (delimiter != ',' || commas_separate_names(&above)))
            score.header_line = above.line;
        score.n_titles += row.line < best.header_line;
        score.n_clean += row.n_numbers == row.n_filled;
        score.n_numeric++;
        score.n_mangled += row.n_mangled;
    }
    score.n_numeric += row.n_numbers > 0; /* A last row that failed, as by an open quote. */
    return score;
}

static bool scores_tie(struct score later, struct score best)
{
    return later.n_clean == best.n_clean && later.n_numeric - later.n_titles == best.n_numeric;
}

/* `later` is of a delimiter that is more usual within a cell, so it needs a reason to win a tie. */
static bool score_beats(struct score later, struct score best)
{
    if (scores_tie(later, best))
        return later.n_mangled < best.n_mangled && !best.header_line;
    return later.n_clean != best.n_clean ? later.n_clean > best.n_clean
                                         : later.n_numeric > best.n_numeric;
}

/* If `text` has one comma and can be read as one number, the decimal mark for that; else 0. */
static char lone_number_mark(const char *text, char decimal)
{
    struct number number;

    if (!strchr(text, ',') || strchr(text, ',') != strrchr(text, ','))
        return 0;
    for (const char *mark = ",."; *mark; mark++)
        if ((!decimal || decimal == *mark) && number_scan(&number, text, *mark) && number.marked)
            return *mark;
    return 0;
}

/* Whether the row above `line` is a header of two names. */
static bool has_two_names(const struct delimiter_finder *f, uint64_t line)
{
    struct columns all = { .resolved = true };
    struct row_summary row, above = { 0 };
    struct sample_walk walk;

    walk_start(&walk, f, ',');
    while (row_next(&walk, &all, &row) && row.line < line)
        above = row;
    return above.n_cells == 2 && above.n_filled == 2 && commas_separate_names(&above);
}

/*
 * The comma has scored best, by splitting `n_split` rows. But if all of them are like "1,5", each
 * may be one and a half. The caller's options or a header must settle that, or the file is refused.
 */
static gpuc_status check_comma(const struct delimiter_finder *f, uint64_t n_split, char *delimiter)
{
    const gpuc_file *file = f->file;
    struct cell example = { 0 };
    struct sample_walk walk;
    uint64_t n_lone = 0;
    bool hints_at_two =
        (file->dtype && !dtype_is_float(file->dtype)) || (file->shape && file->ndim > 1);

    if (hints_at_two && file->decimal != ',')
        return GPUC_OK;
    walk_start(&walk, f, CELLS_WHOLE_LINES);
    while (cells_next(&walk.cells))
        if (!walk.cells.cell.comment && lone_number_mark(walk.cells.cell.text, file->decimal) &&
            n_lone++ == 0)
            example = walk.cells.cell;
    if (n_lone < n_split)
        return GPUC_OK;
    if (file->decimal)
        *delimiter = CELLS_WHOLE_LINES;
    if (file->decimal || has_two_names(f, example.line))
        return GPUC_OK;

    bool point = lone_number_mark(example.text, 0) == '.';
    return error_set(f->err, GPUC_E_FORMAT,
                     "line %" PRIu64 ": '%.40s' is ambiguous; give %s if it is one number, or %s "
                     "if it is two",
                     example.line, example.text,
                     hint(file, point ? HINT_POINT_DECIMAL : HINT_COMMA_DECIMAL),
                     hint(file, HINT_COMMA_DELIMITER));
}

gpuc_status delimiter_find(char *delimiter, char *rival, const struct input *in, uint64_t line,
                           const gpuc_file *file, struct error *err)
{
    struct delimiter_finder f = { in, line, file, err };
    struct score best = { 0 };

    *rival = 0;
    *delimiter = file->delimiter;
    if (!file->delimiter && input_starts_with(in, "sep=", 4) && input_ahead(in) > 4 &&
        strchr("\t;|,", input_bytes(in)[4])) /* Excel's first line, as in "sep=;". */
        *delimiter = input_bytes(in)[4];
    if (*delimiter)
        return GPUC_OK;

    *delimiter = CELLS_WHOLE_LINES;
    for (const char *candidate = "\t;|, "; *candidate; candidate++) {
        if (*candidate != ' ' && !memchr(input_bytes(in), *candidate, input_ahead(in)))
            continue;

        struct score score = delimiter_score(&f, *candidate, best);
        if (score_beats(score, best)) {
            *rival = (char)(scores_tie(score, best) && !score.header_line ? *delimiter : 0);
            *delimiter = *candidate;
            best = score;
        }
    }
    return *delimiter == ',' ? check_comma(&f, best.n_numeric, delimiter) : GPUC_OK;
}
