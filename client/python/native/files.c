/* Makes a gpuc_file from the keywords that gpuclient/_files.py passes; see files.h. */
#include "files.h"

#include "library.h"
#include "pipeline.h"

/* The arguments of any of the calls. */
struct file_call {
    gpuc_file file;
    const char *name;
    const char **names; /* They end with NULL. */
    const gpuc_value *value;
    struct guard *guard;
    PyObject *progress;
};

static void report_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    struct file_call *call = context;

    guard_report(call->guard, call->progress, done_bytes, total_bytes);
}

static void warn(void *context, const char *message)
{
    struct guard *guard = ((struct file_call *)context)->guard;

    PyEval_RestoreThread(guard->thread);
    /* The level is that of whoever called the method. A filter may make the warning an error. */
    if (!guard->raised && PyErr_WarnEx(PyExc_RuntimeWarning, message, 3) < 0)
        guard->raised = exception_take();
    PyEval_SaveThread();
}

static void warn_left_out(void *context, const char *Py_UNUSED(name), const char *message)
{
    warn(context, message);
}

static bool as_progress(struct filling *filling, const struct keyword_row *Py_UNUSED(keyword),
                        PyObject *value)
{
    struct file_call *call = filling->target;

    call->progress = value;
    call->file.progress = value == Py_None ? NULL : report_progress;
    return true;
}

/* None, or a tuple of lengths, of which the first may be -1 for all the file's rows. */
static bool as_file_shape(struct filling *filling, const struct keyword_row *Py_UNUSED(keyword),
                          PyObject *value)
{
    struct file_call *call = filling->target;

    if (value == Py_None)
        return true;

    Py_ssize_t n = PyTuple_Size(value);
    uint64_t *shape = n < 0 ? NULL : filling_alloc(filling, (size_t)n, sizeof *shape);
    for (Py_ssize_t i = 0; shape && !PyErr_Occurred() && i < n; i++)
        shape[i] = PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(value, i));
    call->file.shape = shape;
    call->file.ndim = (uint32_t)n;
    return !PyErr_Occurred();
}

#define AT(member) MEMBER_OF(struct file_call, member)

static struct keyword_row keywords[] = {
    { "all_users", as_flag, .flag = GPUC_ALL_USERS },
    { "columns", as_text, AT(file.columns) },
    { "decimal", as_character, AT(file.decimal), .label = "the decimal mark" },
    { "delimiter", as_character, AT(file.delimiter), .label = "the delimiter" },
    { "dtype", as_number, AT(file.dtype) },
    { "fd", as_number, AT(file.fd) },
    { "format", as_number, AT(file.format) },
    { "group", as_text_of, AT(file.group) },
    { "if_version", as_condition, AT(file.if_version) },
    { "header", as_flag, .flag = GPUC_HEADER },
    { "keep_empty_rows", as_flag, .flag = GPUC_KEEP_EMPTY_ROWS },
    { "literal", as_flag, .flag = GPUC_LITERAL },
    { "numeric_columns", as_flag, .flag = GPUC_NUMERIC_COLUMNS },
    { "only", as_text, AT(file.only) },
    { "records", as_flag, .flag = GPUC_RECORDS },
    { "mode", as_optional_number, AT(file.mode), GPUC_SET_MODE },
    { "name", as_text, AT(name) },
    { "names", as_texts, AT(names) },
    { "path", as_path, AT(file.path) },
    { "prefix", as_text, AT(file.prefix) },
    { "keep", as_optional_number, AT(file.keep) },
    { "progress", as_progress },
    { "shape", as_file_shape },
    { "skip_lines", as_number, AT(file.skip_lines) },
    { "temporary", as_either_flag, .flag = GPUC_TEMPORARY, .false_flag = GPUC_PERMANENT },
    { "durable", as_either_flag, .flag = GPUC_DURABLE, .false_flag = GPUC_NOT_DURABLE },
    { "ttl", as_lifetime, AT(file.ttl_ms), GPUC_SET_TTL },
    { "value", as_value, AT(value) },
    { 0 },
};

bool files_init(void)
{
    return keywords_init(keywords);
}

/* This runs without the GIL. */
static gpuc_status file_call_run(const struct file_call *call, const char *function)
{
    gpuc_conn *conn = call->guard->conn;
    size_t n_names = 0;

    if (strcmp(function, "put") == 0)
        return library.file_put(conn, call->name, &call->file);
    if (strcmp(function, "append") == 0)
        return library.file_append(conn, call->name, &call->file);
    if (strcmp(function, "write") == 0)
        return library.file_write(conn, call->value, &call->file);
    if (strcmp(function, "load") == 0)
        return library.file_load(conn, &call->file);

    while (call->names && call->names[n_names])
        n_names++;
    if (strcmp(function, "copy") == 0)
        return library.copy(conn, call->names, n_names, &call->file);

    assert(strcmp(function, "save") == 0);
    return library.file_save(conn, call->names, n_names, &call->file);
}

PyObject *files_call(struct guard *guard, const char *function, PyObject *names,
                     PyObject *const *values)
{
    if (strcmp(function, "copy") == 0 && !library.copy)
        return raise_status(GPUC_E_UNSUPPORTED, "cp needs a later libgpuclient");

    struct file_call call = {
        .file = GPUC_FILE(.spelling = library_is_first_release() ? 0 : GPUC_SPELL_KEYWORDS),
        .guard = guard,
    };
    struct filling filling = { &call, &call.file.flags, PyList_New(0) };
    bool is_done = false;

    call.file.tag = &call;
    call.file.note = library_is_first_release() ? NULL : warn;
    if (strcmp(function, "save") == 0 && !library_is_first_release())
        call.file.left_out = warn_left_out;
    if (filling.kept && keywords_apply(keywords, &filling, names, values) &&
        pipeline_enter_alone(guard)) {
        guard_drop_gil(guard);
        gpuc_status st = file_call_run(&call, function);
        guard_take_gil(guard);
        is_done = guard_check(guard, st);
        guard_leave(guard);
    }
    Py_XDECREF(filling.kept);
    return is_done ? Py_NewRef(Py_None) : NULL;
}
