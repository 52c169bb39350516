/* Imports, types and exceptions; see support.h. */
#include "support.h"

PyObject *error_base;
static PyObject *errors_by_code;

bool support_init(void)
{
    return (error_base = import_from("gpuclient.errors", "Error")) &&
           (errors_by_code = import_from("gpuclient.errors", "BY_CODE"));
}

PyObject *import_from(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *attribute = imported ? PyObject_GetAttrString(imported, name) : NULL;

    Py_XDECREF(imported);
    return attribute;
}

bool type_register(PyTypeObject **type, PyType_Spec *spec, PyObject *module)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

void *instance_new(PyTypeObject *type)
{
    return PyType_GenericAlloc(type, 0);
}

void instance_free(void *instance)
{
    PyTypeObject *type = Py_TYPE((PyObject *)instance);

    ((freefunc)PyType_GetSlot(type, Py_tp_free))(instance);
    Py_DECREF(type); /* Each instance of a heap type has a reference to it. */
}

/* Takes over `message`, which may be NULL with an exception set. */
static PyObject *exception_from_text(gpuc_status status, PyObject *message)
{
    PyObject *code = message ? PyLong_FromLong(status) : NULL, *exception = NULL;

    if (code) {
        /* A later daemon may have codes that have no class here. */
        PyObject *kind = PyDict_GetItem(errors_by_code, code);

        exception = PyObject_CallFunctionObjArgs(kind ? kind : error_base, message, NULL);
        if (exception && PyObject_SetAttrString(exception, "code", code) < 0)
            Py_CLEAR(exception);
    }
    Py_XDECREF(code);
    Py_XDECREF(message);
    return exception;
}

PyObject *exception_new(gpuc_status status, const char *message)
{
    return exception_from_text(status, PyUnicode_FromFormat("%s", message));
}

void *exception_raise(PyObject *exception)
{
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return NULL;
}

PyObject *exception_take(void)
{
    PyObject *type, *exception, *traceback;

    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

void *raise_status(gpuc_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    PyObject *exception = exception_from_text(status, PyUnicode_FromFormatV(format, arguments));
    va_end(arguments);
    if (exception)
        exception_raise(exception);
    Py_XDECREF(exception);
    return NULL;
}

void *raise_wrong_type(const char *format, PyObject *object)
{
    PyObject *name = PyObject_GetAttrString((PyObject *)Py_TYPE(object), "__name__");

    if (name)
        raise_status(GPUC_E_INVALID, format, name);
    Py_XDECREF(name);
    return NULL;
}
