/* The values of a reply as arrays; see fetch.h. */
#include "fetch.h"

/* From this size on, a copy costs more than making an array over the result's own memory. */
enum { WRAP_BYTES = 64 << 10 };

/* Above this size, a copy is left to the library, which makes it without the GIL. */
enum { COPY_BYTES = 256 << 10 };

/* Takes over `array`, which may be NULL. */
static bool add_array(struct py_reply *reply, PyObject *array)
{
    bool is_added = array && PyList_Append(reply->arrays, array) == 0;

    Py_XDECREF(array);
    return is_added;
}

/* An array keeps the whole result alive, so this is only for a value that is all of that. */
static bool may_wrap(const struct py_reply *reply, const gpuc_value *value)
{
    return value->size_bytes >= WRAP_BYTES && reply->result == reply->owner->pointer &&
           reply->result->n_values == 1;
}

/* Go on with the values of one request that is not a batch. */
static enum fetch_step fetch_values(struct fetch *fetch, PyObject *out, struct py_reply *reply,
                                    bool reads_all, gpuc_request *read)
{
    const gpuc_result *result = reply->result;
    struct plain_array sink;

    if (!reply->arrays && !(reply->arrays = PyList_New(0)))
        return FETCH_FAILED;
    for (size_t i = (size_t)PyList_Size(reply->arrays); i < result->n_values; i++) {
        const gpuc_value *value = result->values[i];
        bool is_here = value->data && !reads_all;

        if (is_here && !out && may_wrap(reply, value)) {
            reply->owner->bytes = (void *)value->data;
            reply->owner->size_bytes = value->size_bytes;
            if (!add_array(reply, array_new(&value->type, &reply->owner->ob_base)))
                return FETCH_FAILED;
            continue;
        }
        if (!sink_prepare(&sink, &value->type, out))
            return FETCH_FAILED;
        if (!is_here || value->size_bytes > COPY_BYTES) {
            fetch->sink = sink.object;
            *read = GPUC_REQUEST(GPUC_READ, .value = value,
                                 .io = gpuc_io_memory(sink.data, sink.size_bytes));
            return FETCH_READ;
        }
        memcpy(sink.data, value->data, sink.size_bytes);
        if (!add_array(reply, sink.object))
            return FETCH_FAILED;
    }
    return FETCH_DONE;
}

static struct py_reply *current_reply(const struct fetch *fetch, struct py_reply *whole)
{
    return whole->parts ? (struct py_reply *)PyList_GetItem(whole->parts, (Py_ssize_t)fetch->part)
                        : whole;
}

enum fetch_step fetch_advance(struct fetch *fetch, const struct py_request *request,
                              struct py_reply *whole, bool reads_all, gpuc_request *read)
{
    for (; fetch->part < (request->parts ? whole->result->n_results : 1); fetch->part++) {
        struct py_reply *reply = current_reply(fetch, whole);
        const struct py_request *part =
            request->parts ? (void *)PyTuple_GetItem(request->parts, (Py_ssize_t)fetch->part)
                           : request;

        if (!part->fetches || reply->result->status || reply->fetch_error)
            continue;

        enum fetch_step step = fetch_values(fetch, part->out, reply, reads_all, read);
        if (step == FETCH_FAILED &&
            (PyErr_ExceptionMatches(error_base) || PyErr_ExceptionMatches(PyExc_MemoryError)))
            reply->fetch_error = exception_take();
        else if (step != FETCH_DONE)
            return step;
    }
    return FETCH_DONE;
}

bool fetch_end_read(struct fetch *fetch, struct py_reply *whole, gpuc_status status,
                    const char *message)
{
    struct py_reply *reply = current_reply(fetch, whole);
    PyObject *sink = fetch->sink;

    fetch->sink = NULL;
    if (status == GPUC_OK)
        return add_array(reply, sink);
    reply->fetch_error = exception_new(status, message);
    Py_DECREF(sink);
    return reply->fetch_error;
}
