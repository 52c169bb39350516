/* The module gpuclient._native. docs/architecture.md has the way of a call through its files. */
#include "files.h"
#include "future.h"
#include "info.h"
#include "library.h"
#include "link.h"
#include "memory.h"
#include "wire/limits.h"

static PyObject *check_request(PyObject *Py_UNUSED(module), PyObject *object)
{
    return Py_XNewRef((PyObject *)request_cast(object));
}

static PyMethodDef functions[] = {
    { "check_request", check_request, METH_O },
    { "link_of", link_of_reply, METH_O },
    { "make_link", AS_METHOD(link_make), METH_FASTCALL | METH_KEYWORDS },
    { "make_request", AS_METHOD(request_make), METH_FASTCALL | METH_KEYWORDS },
    { "retarget_dlpack", memory_retarget_dlpack, METH_VARARGS },
    { 0 },
};

/* Its state is in static variables, so a process has it once, and it is never unloaded. */
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "gpuclient._native",
    .m_doc = "The compiled part of gpuclient.",
    .m_size = -1,
    .m_methods = functions,
};

static bool add_constants(PyObject *module)
{
    PyObject *path = PyUnicode_DecodeFSDefault(library.path);
    bool is_added = PyModule_AddObjectRef(module, "LIBRARY_PATH", path) == 0 &&
                    PyModule_AddStringConstant(module, "VERSION", library.version()) == 0 &&
                    PyModule_AddIntConstant(module, "IN_FLIGHT", WIRE_REQUESTS_IN_FLIGHT) == 0;

    Py_XDECREF(path);
    return is_added;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    if (!library_load() || !support_init() || !arrays_init() || !info_init() || !guards_init() ||
        !files_init())
        return NULL;

    PyObject *module = PyModule_Create(&definition);
    if (module && !(handouts_init(module) && replies_init(module) && requests_init(module) &&
                    futures_init(module) && links_init(module) && add_constants(module)))
        Py_CLEAR(module);
    return module;
}
