/* The methods of a Link. Each takes the guard's lock, and leaves the work to the files below. */
#include "link.h"

#include "files.h"
#include "future.h"
#include "library.h"
#include "memory.h"

struct py_link {
    PyObject ob_base;
    struct guard *guard;
    bool is_first; /* It is the Connection's, so when it is collected nobody is left to poll. */
};

static PyTypeObject *link_type;

/* Its life */

#define AT(member) MEMBER_OF(gpuc_options, member)

static struct keyword_row keywords[] = {
    { "gpu", as_text_of, AT(gpu) },
    { "inline_only", as_flag, .flag = GPUC_INLINE_ONLY },
    { "no_polling", as_flag, .flag = GPUC_NO_POLLING },
    { "no_reconnect", as_flag, .flag = GPUC_NO_RECONNECT },
    { "path", as_path, AT(socket_path) },
    { "reconnect", as_milliseconds, AT(reconnect_ms) },
    { "staging_threads", as_number, AT(staging_threads) },
    { "timeout", as_milliseconds, AT(timeout_ms) },
    { 0 },
};

/* Takes over a user's reference to the guard. */
static PyObject *link_new(struct guard *guard, bool is_first)
{
    struct py_link *link = instance_new(link_type);

    if (!link) {
        guard_unref(guard, true);
        return NULL;
    }
    link->guard = guard;
    link->is_first = is_first;
    return &link->ob_base;
}

PyObject *link_make(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t n,
                    PyObject *names)
{
    gpuc_options options = GPUC_OPTIONS();
    struct filling filling = { &options, &options.flags, PyList_New(0) };

    if (!filling.kept || !keywords_apply(keywords, &filling, names, arguments + n)) {
        Py_XDECREF(filling.kept);
        return NULL;
    }

    struct guard *guard = guard_new(&options, filling.kept);
    return guard ? link_new(guard, true) : NULL;
}

PyObject *link_of_reply(PyObject *Py_UNUSED(module), PyObject *reply)
{
    if (Py_TYPE(reply) != reply_type)
        return raise_wrong_type("expected a Reply, not %U", reply);
    return link_new(guard_ref(((struct py_reply *)reply)->owner->guard, true), false);
}

static void cancel_forgotten(struct guard *guard, void *Py_UNUSED(pointer))
{
    pipeline_cancel(guard);
}

/* This is not a __del__, because Python drops an exception, such as Ctrl-C's, that ends one. */
static void link_dealloc(struct py_link *link)
{
    if (link->is_first && link->guard->n_pending)
        guard_defer(link->guard, cancel_forgotten, NULL);
    guard_unref(link->guard, true);
    instance_free(link);
}

/* Requests */

/* Make a future of (request, timeout, progress), and start it. */
static struct py_future *link_start(struct py_link *link, PyObject *const *arguments, Py_ssize_t n,
                                    bool (*start)(struct py_future *, uint64_t deadline_ns))
{
    struct guard *guard = link->guard;

    if (n != 3)
        return (void *)PyErr_Format(PyExc_TypeError, "expected 3 arguments, not %zd", n);

    struct py_future *future = future_new(guard, arguments[0], arguments[1], arguments[2]);
    if (!future)
        return NULL;

    uint64_t deadline_ns = guard_deadline(guard, future->timeout_ms);
    bool is_started = guard_enter(guard, deadline_ns);
    if (is_started) {
        is_started = start(future, deadline_ns);
        guard_leave(guard);
    }
    if (!is_started)
        Py_CLEAR(future);
    return future;
}

static PyObject *link_submit(struct py_link *link, PyObject *const *arguments, Py_ssize_t n)
{
    return (PyObject *)link_start(link, arguments, n, pipeline_submit);
}

static PyObject *link_call(struct py_link *link, PyObject *const *arguments, Py_ssize_t n)
{
    struct py_future *future = link_start(link, arguments, n, pipeline_call);
    PyObject *outcome = future ? future_outcome(future) : NULL;

    Py_XDECREF((PyObject *)future);
    return outcome;
}

static PyObject *link_poll(struct py_link *link, PyObject *timeout)
{
    struct guard *guard = link->guard;
    double seconds = PyFloat_AsDouble(timeout);

    if (PyErr_Occurred())
        return NULL;

    uint64_t n_finished = guard->n_finished;
    uint64_t deadline_ns = seconds > 1e9 ? NO_DEADLINE
                           : seconds > 0 ? clock_now_ns() + (uint64_t)(seconds * 1e9)
                                         : 0;
    enum lock_outcome outcome = guard_lock(guard, deadline_ns, false);
    if (outcome == LOCK_TAKEN) {
        if (!pipeline_poll(guard, guard->n_finished == n_finished ? deadline_ns : 0))
            outcome = LOCK_FAILED;
        guard_leave(guard);
    }
    return outcome == LOCK_FAILED ? NULL
                                  : PyLong_FromUnsignedLongLong(guard->n_finished - n_finished);
}

static PyObject *link_hold(struct py_link *link, PyObject *arguments)
{
    PyObject *function, *timeout;
    uint64_t timeout_ms;

    if (!PyArg_ParseTuple(arguments, "OO", &function, &timeout) ||
        !milliseconds_convert(timeout, GPUC_FOREVER, &timeout_ms) ||
        !guard_enter(link->guard, guard_deadline(link->guard, timeout_ms)))
        return NULL;

    PyObject *outcome = PyObject_CallNoArgs(function);
    guard_leave(link->guard);
    return outcome;
}

/* Ending */

static PyObject *link_end(struct guard *guard, bool closes)
{
    if (guard_lock(guard, NO_DEADLINE, true) != LOCK_TAKEN)
        return NULL;

    bool is_done = pipeline_cancel(guard);
    if (closes)
        guard_close(guard);
    guard_leave(guard);
    return is_done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *link_cancel(struct py_link *link, PyObject *Py_UNUSED(none))
{
    return link_end(link->guard, false);
}

static PyObject *link_close(struct py_link *link, PyObject *Py_UNUSED(none))
{
    return link_end(link->guard, true);
}

static PyObject *link_withdraw(struct py_link *link, PyObject *argument)
{
    struct py_future *future = future_cast(argument);

    if (!future || guard_lock(link->guard, NO_DEADLINE, false) != LOCK_TAKEN)
        return NULL;
    assert(future->guard == link->guard);

    bool is_done = pipeline_withdraw(future);
    guard_leave(link->guard);
    return is_done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *link_pending_writes(struct py_link *link, PyObject *Py_UNUSED(none))
{
    PyObject *list = PyList_New(0);
    struct py_future *future;

    pipeline_check_fork(link->guard);
    TAILQ_FOREACH(future, &link->guard->pending, entry)
        if (list && !future->is_call && request_may_write(future->request) &&
            PyList_Append(list, &future->ob_base) < 0)
            Py_CLEAR(list);
    return list;
}

static PyObject *link_is_waiting(struct py_link *link, PyObject *Py_UNUSED(none))
{
    const struct py_future *oldest = TAILQ_FIRST(&link->guard->pending);

    return PyBool_FromLong(oldest && oldest->request->method->waits);
}

/* The rest */

static PyObject *link_connect(struct py_link *link, PyObject *Py_UNUSED(none))
{
    if (!guard_enter(link->guard, NO_DEADLINE))
        return NULL;

    PyObject *path = PyUnicode_DecodeFSDefault(library.socket_path(link->guard->conn));
    guard_leave(link->guard);
    return path;
}

static PyObject *link_fileno(struct py_link *link, PyObject *Py_UNUSED(none))
{
    struct guard *guard = link->guard;
    int fd;

    if (!guard_enter(guard, NO_DEADLINE))
        return NULL;

    bool is_open = guard_check(guard, library.fd(guard->conn, &fd));
    guard_leave(guard);
    return is_open ? PyLong_FromLong(fd) : NULL;
}

static PyObject *link_store(struct py_link *link, PyObject *Py_UNUSED(none))
{
    struct guard *guard = link->guard;

    if (guard_lock(guard, NO_DEADLINE, false) != LOCK_TAKEN)
        return NULL;

    PyObject *store =
        PyBytes_FromString(guard->conn && library.store ? library.store(guard->conn) : "");
    guard_leave(guard);
    return store;
}

static PyObject *link_set_store(struct py_link *link, PyObject *argument)
{
    struct guard *guard = link->guard;
    const char *store = PyBytes_AsString(argument);

    if (!store || !guard_enter(guard, NO_DEADLINE))
        return NULL;

    bool is_set = !library.set_store || guard_check(guard, library.set_store(guard->conn, store));
    guard_leave(guard);
    return is_set ? Py_NewRef(Py_None) : NULL;
}

static PyObject *link_pin(struct py_link *link, PyObject *size_bytes)
{
    return memory_pin(link->guard, size_bytes);
}

static PyObject *link_map(struct py_link *link, PyObject *arguments)
{
    PyObject *name;
    int is_writeable;

    if (!PyArg_ParseTuple(arguments, "Op", &name, &is_writeable))
        return NULL;
    return memory_map(link->guard, name, is_writeable);
}

static PyObject *link_map_prefix(struct py_link *link, PyObject *arguments)
{
    PyObject *prefix;
    int is_writeable;

    if (!PyArg_ParseTuple(arguments, "Op", &prefix, &is_writeable))
        return NULL;
    return memory_map_prefix(link->guard, prefix, is_writeable);
}

static PyObject *link_file(struct py_link *link, PyObject *const *arguments, Py_ssize_t n,
                           PyObject *names)
{
    if (n != 1)
        return PyErr_Format(PyExc_TypeError, "expected 1 argument, not %zd", n);

    const char *function = PyUnicode_AsUTF8AndSize(arguments[0], NULL);
    return function ? files_call(link->guard, function, names, arguments + n) : NULL;
}

static PyObject *link_get_pending(struct py_link *link, void *Py_UNUSED(closure))
{
    pipeline_check_fork(link->guard);
    return PyLong_FromUnsignedLong(link->guard->n_pending);
}

bool links_init(PyObject *module)
{
    /* _native.pyi says what each does. */
    static PyMethodDef methods[] = {
        { "call", AS_METHOD(link_call), METH_FASTCALL },
        { "cancel", AS_METHOD(link_cancel), METH_NOARGS },
        { "close", AS_METHOD(link_close), METH_NOARGS },
        { "connect", AS_METHOD(link_connect), METH_NOARGS },
        { "file", AS_METHOD(link_file), METH_FASTCALL | METH_KEYWORDS },
        { "fileno", AS_METHOD(link_fileno), METH_NOARGS },
        { "hold", AS_METHOD(link_hold), METH_VARARGS },
        { "is_waiting", AS_METHOD(link_is_waiting), METH_NOARGS },
        { "map", AS_METHOD(link_map), METH_VARARGS },
        { "map_prefix", AS_METHOD(link_map_prefix), METH_VARARGS },
        { "pending_writes", AS_METHOD(link_pending_writes), METH_NOARGS },
        { "pin", AS_METHOD(link_pin), METH_O },
        { "poll", AS_METHOD(link_poll), METH_O },
        { "set_store", AS_METHOD(link_set_store), METH_O },
        { "store", AS_METHOD(link_store), METH_NOARGS },
        { "submit", AS_METHOD(link_submit), METH_FASTCALL },
        { "withdraw", AS_METHOD(link_withdraw), METH_O },
        { 0 },
    };
    static PyGetSetDef attributes[] = { { "_pending", (getter)link_get_pending }, { 0 } };
    static PyType_Slot slots[] = {
        { Py_tp_dealloc, link_dealloc },
        { Py_tp_methods, methods },
        { Py_tp_getset, attributes },
        { 0 },
    };
    static PyType_Spec spec = { "gpuclient._native.Link", sizeof(struct py_link), 0, SEALED_TYPE,
                                slots };

    return keywords_init(keywords) && type_register(&link_type, &spec, module);
}
