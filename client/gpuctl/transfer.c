/* put, append, write, get, load, save and cp: each turns its options into a gpuc_file. */
#include "gpuctl/transfer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuctl/attributes.h"

/* "3,4", "3x4" and "(3, 4)" are the same; "" and "()" are a scalar's. */
static bool parse_shape(const char *text, uint64_t shape[GPUC_MAX_DIMS], uint32_t *ndim)
{
    const char *at = text + strspn(text, "([ ");

    for (*ndim = 0; *at && !strchr(")]", *at); (*ndim)++) {
        size_t length = strcspn(at, ",x)] ");
        char item[24];

        if (*ndim == GPUC_MAX_DIMS || length >= sizeof item)
            return false;
        snprintf(item, sizeof item, "%.*s", (int)length, at);
        if (*ndim == 0 && strcmp(item, "-1") == 0)
            shape[0] = GPUC_ANY_ROWS;
        else if (!parse_count(item, &shape[*ndim]) || shape[*ndim] == GPUC_ANY_ROWS)
            return false;
        at += length;
        at += *at == ',' || *at == 'x';
        at += strspn(at, " ");
    }
    return !*at || !at[1];
}

/* Accepts NumPy's names too, such as float32, uint8 and float8_e5m2. */
static gpuc_dtype parse_dtype(const char *text)
{
    static const char *const kinds[][2] = {
        { "float", "f" }, { "bfloat", "bf" }, { "int", "i" }, { "uint", "u" }
    };
    char name[32];

    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (strncmp(text, kinds[i][0], strlen(kinds[i][0])) == 0) {
            snprintf(name, sizeof name, "%s%.24s", kinds[i][1], text + strlen(kinds[i][0]));
            return gpuc_dtype_from_name(name);
        }
    }
    return gpuc_dtype_from_name(text);
}

static gpuc_format parse_format(const char *text)
{
    static const char *const names[] = { [GPUC_FORMAT_NPY] = "npy",
                                         [GPUC_FORMAT_RAW] = "raw",
                                         [GPUC_FORMAT_TEXT] = "text",
                                         [GPUC_FORMAT_NPZ] = "npz",
                                         [GPUC_FORMAT_GZIP] = "gzip" };

    for (gpuc_format format = GPUC_FORMAT_NPY; format < COUNT(names); format++)
        if (strcmp(text, names[format]) == 0)
            return format;
    return GPUC_FORMAT_AUTO;
}

/* The character that `text` is or names, if it is among `allowed`; else 0. */
static char parse_mark(const char *text, const char *allowed)
{
    if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0)
        text = "\t";
    else if (strcmp(text, "space") == 0)
        text = " ";
    if (strlen(text) != 1 || !strchr(allowed, text[0]))
        return 0;
    return text[0];
}

/* Takes a row's number from the start of `*text`. False if there is none. */
static bool parse_row(const char **text, int64_t *row)
{
    const char *start = *text;
    char *end;

    errno = 0;
    *row = strtoll(start, &end, 10);
    *text = end;
    return end != start && !errno;
}

/* "A:B", where either may be left out, or one row. */
static bool parse_rows(const char *text, gpuc_file *file)
{
    file->row = file->end_row = 0;
    file->flags &= ~(uint32_t)GPUC_SET_END_ROW;
    if (*text != ':' && !parse_row(&text, &file->row))
        return false;
    if (!*text) {
        file->end_row = file->row + (file->row != INT64_MAX); /* After row -1 comes 0, the end. */
        return true;
    }
    if (*text++ != ':')
        return false;
    file->flags |= *text ? GPUC_SET_END_ROW : 0;
    return !*text || (parse_row(&text, &file->end_row) && !*text);
}

/* Returns false if the value is not valid. Options that are not about the file are passed over. */
static bool take_option(struct file_transfer *transfer, enum option_id id, const char *value)
{
    static const uint32_t flags[N_OPTIONS] = {
        [OPT_ALL_USERS] = GPUC_ALL_USERS,
        [OPT_RECORDS] = GPUC_RECORDS,
        [OPT_NUMERIC_COLUMNS] = GPUC_NUMERIC_COLUMNS,
        [OPT_KEEP_EMPTY_ROWS] = GPUC_KEEP_EMPTY_ROWS,
        [OPT_LITERAL] = GPUC_LITERAL,
        [OPT_HEADER] = GPUC_HEADER,
    };
    gpuc_file *file = &transfer->file;

    file->flags |= flags[id];
    if (id == OPT_SHAPE) {
        file->shape = transfer->shape;
        return parse_shape(value, transfer->shape, &file->ndim);
    }
    if (id == OPT_DTYPE)
        return (file->dtype = parse_dtype(value)) != 0;
    if (id == OPT_FORMAT)
        return (file->format = parse_format(value)) != GPUC_FORMAT_AUTO;
    if (id == OPT_ROW)
        return parse_row(&value, &file->row) && !*value;
    if (id == OPT_ROWS)
        return parse_rows(value, file);
    if (id == OPT_SKIP)
        return parse_count(value, &file->skip_lines);
    if (id == OPT_KEEP)
        return parse_count(value, &file->keep) && file->keep;
    if (id == OPT_DELIMITER)
        return (file->delimiter = parse_mark(value, "\t ,;|:")) != 0;
    if (id == OPT_DECIMAL)
        return (file->decimal = parse_mark(value, ".,")) != 0;
    return true;
}

static void print_note(void *progress, const char *message)
{
    progress_finish(progress);
    fail("note: %s", message);
}

int transfer_init(struct file_transfer *transfer, const struct cli_call *call)
{
    *transfer = (struct file_transfer){
        GPUC_FILE(.columns = call->options[OPT_COLUMNS], .prefix = call->options[OPT_PREFIX],
                  .only = call->options[OPT_ONLY], .spelling = GPUC_SPELL_FLAGS, .note = print_note,
                  .tag = &transfer->progress)
    };
    for (const struct given_option *o = call->given; o < call->given + call->n_given; o++)
        if (!take_option(transfer, o->id, o->value))
            return fail_usage(call, "--%s cannot be '%s' (%s)", option_specs[o->id].name, o->value,
                              option_specs[o->id].summary);
    return 0;
}

int transfer_set_path(struct file_transfer *transfer, const struct cli_call *call, const char *path,
                      int standard_fd)
{
    gpuc_file *file = &transfer->file;
    bool binary =
        call->command->run == run_save || (file->format && file->format != GPUC_FORMAT_TEXT);

    file->path = path && strcmp(path, "-") != 0 ? path : NULL;
    file->fd = standard_fd;
    progress_attach(&transfer->progress, file->path ? basename(file->path) : "-", file);
    if (binary && !file->path && file->fd == STDOUT_FILENO && isatty(STDOUT_FILENO))
        return fail_usage(call, "bytes would garble the terminal; name a file, or use a pipe");
    return 0;
}

int transfer_finish(struct file_transfer *transfer, const struct cli_call *call, gpuc_status st)
{
    progress_finish(&transfer->progress);
    return call_report(call, st);
}

/* Read all of the options, and connect. Returns 0, or the exit status after printing a message. */
static int transfer_start(struct file_transfer *transfer, struct cli_call *call, const char *path,
                          int standard_fd)
{
    gpuc_request vector = { 0 };
    int status;

    if ((status = transfer_init(transfer, call)) || (status = call_attributes(call, &vector)) ||
        (status = call_condition(call, &vector)) ||
        (status = transfer_set_path(transfer, call, path, standard_fd)))
        return status;
    transfer->file.flags |= vector.flags;
    transfer->file.mode = vector.mode;
    transfer->file.ttl_ms = vector.ttl_ms;
    transfer->file.group = vector.group;
    transfer->file.if_version = vector.if_version;
    return call_report(call, call_connect(call));
}

/* For the commands whose operands are a vector's name and a file. */
static int run_on_vector(struct cli_call *call, int standard_fd,
                         gpuc_status (*move)(gpuc_conn *, const char *, const gpuc_file *))
{
    struct file_transfer transfer;
    int status = transfer_start(&transfer, call, call->operands[1], standard_fd);
    if (status)
        return status;
    return transfer_finish(&transfer, call, move(call->conn, call->operands[0], &transfer.file));
}

int run_put(struct cli_call *call)
{
    return run_on_vector(call, STDIN_FILENO, gpuc_file_put);
}

int run_append(struct cli_call *call)
{
    return run_on_vector(call, STDIN_FILENO, gpuc_file_append);
}

int run_write(struct cli_call *call)
{
    return run_on_vector(call, STDIN_FILENO, gpuc_file_overwrite);
}

int run_get(struct cli_call *call)
{
    return run_on_vector(call, STDOUT_FILENO, gpuc_file_get);
}

int run_load(struct cli_call *call)
{
    struct file_transfer transfer;
    int status = transfer_start(&transfer, call, call->operands[0], STDIN_FILENO);
    if (status)
        return status;
    return transfer_finish(&transfer, call, gpuc_file_load(call->conn, &transfer.file));
}

static void warn_left_out(void *progress, const char *name, const char *message)
{
    (void)name;
    progress_finish(progress);
    fail("warning: %s", message);
}

int run_save(struct cli_call *call)
{
    size_t n_names = (size_t)call->n_operands - 1;
    const char *const *names = n_names ? call->operands + 1 : NULL;
    struct file_transfer transfer;
    int status = transfer_start(&transfer, call, call->operands[0], STDOUT_FILENO);
    if (status)
        return status;
    transfer.file.left_out = warn_left_out;
    return transfer_finish(&transfer, call,
                           gpuc_file_save(call->conn, names, n_names, &transfer.file));
}

int run_cp(struct cli_call *call)
{
    const char *const *names = call->n_operands ? call->operands : NULL;
    const char *target = call->options[OPT_TO];
    struct file_transfer transfer;

    if (!target)
        return fail_usage(call, "name the other daemon's socket with --to");
    if (!!names + !!call->options[OPT_PREFIX] + !!call->options[OPT_ALL_USERS] != 1)
        return fail_usage(call, "give names, or --prefix, or --all-users");

    int status = transfer_start(&transfer, call, target, -1);
    if (status)
        return status;
    return transfer_finish(&transfer, call,
                           gpuc_copy(call->conn, names, (size_t)call->n_operands, &transfer.file));
}
