/* gpuctl ls: a table or JSON, printed a page at a time. */
#include "gpuctl/ls.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <time.h>

#include "gpuctl/duration.h"
#include "gpuctl/show.h"

enum ls_column {
    NAME,
    DTYPE,
    SHAPE,
    SIZE,
    VERSION,
    MODE,
    OWNER,
    STATE,
    LASTS,
    CREATED,
    MODIFIED,
    USED,
    CREATOR,
    N_COLUMNS
};

/* A wider cell does not widen its column, so a long name pushes only its own row out of line. */
enum { MAX_ALIGNED_COLUMNS = 64, CELL_BYTES = 560 };

struct ls_listing {
    size_t n_listed;
    int n_columns; /* Those after STATE are for -l. */
    int widths[N_COLUMNS];
};

struct ls_row {
    char cells[N_COLUMNS][CELL_BYTES];
};

static const char *state_name(const gpuc_info *info)
{
    static const char *const state_names[] = { "ok", "torn", "lost" };
    return info->state < COUNT(state_names) ? state_names[info->state] : "unknown";
}

static const char *tier_name(const gpuc_info *info)
{
    static const char *const tier_names[] = { "device", "host", "disk" };
    return info->tier < COUNT(tier_names) ? tier_names[info->tier] : "unknown";
}

static void cell_set_time(char cell[CELL_BYTES], uint64_t time_us)
{
    time_t seconds = (time_t)(time_us / 1000000);
    struct tm local;

    if (!time_us || !localtime_r(&seconds, &local) || !strftime(cell, CELL_BYTES, "%F %T", &local))
        snprintf(cell, CELL_BYTES, "-");
}

static void row_fill_long(struct ls_row *row, const gpuc_info *info)
{
    const char *command = info->creator_command;

    snprintf(row->cells[LASTS], CELL_BYTES, "%s%s%s", show_duration(info->ttl_ms).text,
             info->ttl_ms && info->temporary ? "," : "",
             info->temporary ? "temporary"
             : info->ttl_ms  ? ""
                             : "-");
    cell_set_time(row->cells[CREATED], info->created_us);
    cell_set_time(row->cells[MODIFIED], info->modified_us);
    cell_set_time(row->cells[USED], info->used_us);
    if (info->creator_pid || command)
        snprintf(row->cells[CREATOR], CELL_BYTES, "%d%s%s", info->creator_pid, command ? " " : "",
                 command ? command : "");
    else
        snprintf(row->cells[CREATOR], CELL_BYTES, "-");
}

static void row_fill(struct ls_row *row, const gpuc_info *info, const struct ls_listing *listing)
{
    const gpuc_type *type = &info->type;
    int used = snprintf(row->cells[SHAPE], CELL_BYTES, "%s", type->ndim ? "" : "scalar");

    for (uint32_t i = 0; i < type->ndim; i++)
        used += snprintf(row->cells[SHAPE] + used, (size_t)(CELL_BYTES - used), "%s%" PRIu64,
                         i ? "," : "", type->shape[i]);
    snprintf(row->cells[NAME], CELL_BYTES, "%s", info->name);
    snprintf(row->cells[DTYPE], CELL_BYTES, "%s",
             type->record ? "record" : gpuc_dtype_name(type->dtype));
    snprintf(row->cells[SIZE], CELL_BYTES, "%s", show_bytes((double)info->size_bytes).text);
    snprintf(row->cells[VERSION], CELL_BYTES, "%" PRIu64, info->version);
    snprintf(row->cells[MODE], CELL_BYTES, "%03" PRIo32, info->mode);
    snprintf(row->cells[OWNER], CELL_BYTES, "%s:%s", info->owner, info->group);
    snprintf(row->cells[STATE], CELL_BYTES, "%s%s%s%s%s%s%s%s", state_name(info),
             info->durable ? ", durable" : "", info->unsynced ? ", unsynced" : "",
             info->uncommitted ? ", uncommitted" : "", info->n_mappings ? ", mapped" : "",
             info->resident ? ", resident" : "", info->tier ? ", on " : "",
             info->tier ? tier_name(info) : "");
    if (listing->n_columns == N_COLUMNS)
        row_fill_long(row, info);
}

static void row_measure(const struct ls_row *row, struct ls_listing *listing)
{
    for (int i = 0; i < listing->n_columns; i++) {
        int width = show_width(row->cells[i]);

        if (width > listing->widths[i] && width <= MAX_ALIGNED_COLUMNS)
            listing->widths[i] = width;
    }
}

static void row_print(const struct ls_row *row, const struct ls_listing *listing)
{
    for (int i = 0; i < listing->n_columns; i++) {
        int padding = listing->widths[i] - show_width(row->cells[i]);
        bool number = i == SIZE || i == VERSION, last = i == listing->n_columns - 1;

        padding = padding > 0 && !last ? padding : 0;
        printf("%*s", number ? padding : 0, "");
        show_text(stdout, row->cells[i]);
        printf("%*s%s", number ? 0 : padding, "", last ? "\n" : "  ");
    }
}

/* Each page can widen the columns, so the listing never has to be held whole. */
static gpuc_status print_table(struct cli_call *call, const gpuc_result *page, void *context)
{
    static const struct ls_row heading = { { "NAME", "DTYPE", "SHAPE", "SIZE", "VERSION", "MODE",
                                             "OWNER", "STATE", "TTL", "CREATED", "MODIFIED", "USED",
                                             "CREATOR" } };
    struct ls_listing *listing = context;
    struct ls_row row;

    (void)call;
    row_measure(&heading, listing);
    for (size_t i = 0; i < page->n_vectors; i++) {
        row_fill(&row, page->vectors[i], listing);
        row_measure(&row, listing);
    }
    for (size_t i = 0; i < page->n_vectors; i++) {
        if (listing->n_listed++ == 0)
            row_print(&heading, listing);
        row_fill(&row, page->vectors[i], listing);
        row_print(&row, listing);
    }
    return GPUC_OK;
}

static json_t *lengths_json(const uint64_t *lengths, uint32_t ndim)
{
    json_t *list = json_array();

    for (uint32_t i = 0; i < ndim; i++)
        json_array_append_new(list, json_integer((json_int_t)lengths[i]));
    return list;
}

static json_t *dtype_json(const gpuc_type *type)
{
    if (!type->record)
        return json_string(gpuc_dtype_name(type->dtype));

    json_t *fields = json_array();
    for (uint32_t i = 0; i < type->record->n_fields; i++) {
        const gpuc_field *field = &type->record->fields[i];
        json_t *item = json_pack(
            "{ss ss sI so}", "name", field->name, "dtype", gpuc_dtype_name(field->dtype), "offset",
            (json_int_t)field->offset_bytes, "shape", lengths_json(field->shape, field->ndim));

        json_array_append_new(fields, item);
    }
    return json_pack("{sI so}", "size", (json_int_t)type->record->item_bytes, "fields", fields);
}

static json_t *seconds_json(uint64_t time_us)
{
    return time_us ? json_real((double)time_us / 1e6) : json_null();
}

/* A daemon of release 0.1.0 knows none of this, and so gives no time of use. */
static void add_life(json_t *item, const gpuc_info *v)
{
    if (!v->used_us)
        return;

    json_t *creator =
        v->created_us ? json_pack("{si ss?}", "pid", v->creator_pid, "command", v->creator_command)
                      : json_null();
    json_object_update_new(
        item, json_pack("{so so so so so sb}", "created", seconds_json(v->created_us), "modified",
                        seconds_json(v->modified_us), "used", seconds_json(v->used_us), "creator",
                        creator, "ttl", seconds_json(v->ttl_ms * 1000), "temporary", v->temporary));
    json_object_set_new(item, "durable", json_boolean(v->durable));
    json_object_set_new(item, "unsynced", json_boolean(v->unsynced));
}

static gpuc_status print_json(struct cli_call *call, const gpuc_result *page, void *context)
{
    struct ls_listing *listing = context;

    (void)call;
    for (size_t i = 0; i < page->n_vectors; i++) {
        const gpuc_info *v = page->vectors[i];
        json_t *item =
            json_pack("{ss so so sI sI sI ss sI ss sI si ss sI}", "name", v->name, "dtype",
                      dtype_json(&v->type), "shape", lengths_json(v->type.shape, v->type.ndim),
                      "bytes", (json_int_t)v->size_bytes, "capacity", (json_int_t)v->capacity,
                      "version", (json_int_t)v->version, "owner", v->owner, "uid",
                      (json_int_t)v->uid, "group", v->group, "gid", (json_int_t)v->gid, "mode",
                      (int)v->mode, "state", state_name(v), "mappings", (json_int_t)v->n_mappings);

        json_object_set_new(item, "first_row", json_integer((json_int_t)v->first_row));
        json_object_set_new(item, "tier", json_string(tier_name(v)));
        json_object_set_new(item, "resident", json_boolean(v->resident));
        add_life(item, v);
        if (v->uncommitted)
            json_object_set_new(item, "uncommitted", json_true());
        fputs(listing->n_listed++ ? ",\n  " : "[\n  ", stdout);
        json_dumpf(item, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16));
        json_decref(item);
    }
    return GPUC_OK;
}

int run_ls(struct cli_call *call)
{
    const char *prefix = call->n_operands ? call->operands[0] : call->options[OPT_PREFIX];
    bool json = call->options[OPT_JSON];
    struct ls_listing listing = { .n_columns = call->options[OPT_LONG] ? N_COLUMNS : STATE + 1 };

    if (call->n_operands + !!call->options[OPT_PREFIX] + !!call->options[OPT_ALL_USERS] > 1)
        return fail_usage(call, "give one prefix, or --all-users");

    gpuc_status st = call_connect(call);
    if (st == GPUC_OK)
        st = call_each_page(call, call->options[OPT_ALL_USERS] ? "~" : prefix,
                            json ? print_json : print_table, &listing);
    if (st == GPUC_OK && json)
        puts(listing.n_listed ? "\n]" : "[]");
    return call_report(call, st);
}
