/* A submitted request as its caller sees it; see future.h. */
#include "future.h"

static PyTypeObject *future_type;

struct py_future *future_new(struct guard *guard, PyObject *request, PyObject *timeout,
                             PyObject *progress)
{
    uint64_t timeout_ms;

    if (!request_cast(request) || !milliseconds_convert(timeout, GPUC_FOREVER, &timeout_ms))
        return NULL;

    struct py_future *future = instance_new(future_type);
    if (!future)
        return NULL;
    future->guard = guard_ref(guard, true);
    future->request = (struct py_request *)Py_NewRef(request);
    future->progress = progress == Py_None ? NULL : Py_NewRef(progress);
    future->timeout_ms = timeout_ms;
    return future;
}

struct py_future *future_cast(PyObject *object)
{
    if (Py_TYPE(object) == future_type)
        return (struct py_future *)object;
    return raise_wrong_type("expected a Future, not %U", object);
}

static PyObject *decode(const struct py_request *request, struct py_reply *reply)
{
    if (!reply)
        return raise_status(request_may_write(request) ? GPUC_E_OUTCOME_UNKNOWN
                                                       : GPUC_E_DISCONNECTED,
                            "the request was abandoned");
    /* A batch that was answered says how far it got, even if it failed. */
    if (reply->result->status && !reply->parts)
        return raise_status(reply->result->status, "%s", reply->result->message);
    return PyObject_CallFunctionObjArgs(request->decode, reply, NULL);
}

/* Set `value` or `error`, and let go of the request's arrays and of the result. */
static bool future_settle(struct py_future *future)
{
    /* Another thread may settle it while Python code runs here. */
    PyObject *request = Py_NewRef((PyObject *)future->request);
    PyObject *reply = Py_XNewRef((PyObject *)future->reply);
    PyObject *value = decode(future->request, future->reply), *error = NULL;

    if (!value && PyErr_ExceptionMatches(error_base)) {
        error = exception_take();
        PyException_SetTraceback(error, Py_None); /* Its frames would keep the result alive. */
    }

    bool is_decoded = value || error;
    if (is_decoded && !future->value && !future->error) {
        future->value = Py_XNewRef(value);
        future->error = Py_XNewRef(error);
        Py_CLEAR(future->request);
        Py_CLEAR(future->reply);
    }
    Py_XDECREF(value);
    Py_XDECREF(error);
    Py_XDECREF(reply);
    Py_DECREF(request);
    return is_decoded;
}

PyObject *future_outcome(struct py_future *future)
{
    if (!future->value && !future->error && !future_settle(future))
        return NULL;
    return future->error ? exception_raise(future->error) : Py_NewRef(future->value);
}

/* The type */

static PyObject *future_done(struct py_future *future, PyObject *Py_UNUSED(none))
{
    pipeline_check_fork(future->guard);
    return PyBool_FromLong(!future->is_pending);
}

static PyObject *future_result(struct py_future *future, PyObject *Py_UNUSED(none))
{
    struct guard *guard = future->guard;

    /* The thread that has the lock takes in this answer too, and may then go on waiting. */
    pipeline_check_fork(guard);
    while (future->is_pending) {
        enum lock_outcome outcome = guard_lock(guard, guard_deadline(guard, SLICE_MS), false);

        if (outcome == LOCK_FAILED)
            return NULL;
        if (outcome == LOCK_LATE)
            continue;

        bool is_done = pipeline_await(future);
        guard_leave(guard);
        if (!is_done)
            return NULL;
    }
    return future_outcome(future);
}

/*
 * The collector cannot see the pipeline's reference, so it never clears a future that is pending.
 */
static int future_traverse(struct py_future *future, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(&future->ob_base));
    Py_VISIT(future->progress);
    Py_VISIT(future->reply);
    Py_VISIT(future->value);
    Py_VISIT(future->error);
    return 0;
}

static void future_dealloc(struct py_future *future)
{
    PyObject_GC_UnTrack(future);
    Py_XDECREF(future->progress);
    Py_XDECREF(future->value);
    Py_XDECREF(future->error);
    Py_XDECREF(future->fetch.sink);
    Py_XDECREF((PyObject *)future->reply);
    Py_XDECREF((PyObject *)future->request);
    guard_unref(future->guard, true);
    instance_free(future);
}

bool futures_init(PyObject *module)
{
    static PyMethodDef methods[] = {
        { "done", AS_METHOD(future_done), METH_NOARGS,
          "Whether it has been answered. `Connection.poll` takes in new answers." },
        { "result", AS_METHOD(future_result), METH_NOARGS,
          "Wait, and give what the request gives, or raise its error." },
        GENERIC_TYPE_METHOD,
        { 0 },
    };
    static PyType_Slot slots[] = {
        { Py_tp_doc, "A request that has been submitted." },
        { Py_tp_dealloc, future_dealloc },
        { Py_tp_traverse, future_traverse },
        { Py_tp_methods, methods },
        { 0 },
    };
    static PyType_Spec spec = { "gpuclient.Future", sizeof(struct py_future), 0,
                                SEALED_TYPE | Py_TPFLAGS_HAVE_GC, slots };

    return type_register(&future_type, &spec, module);
}
