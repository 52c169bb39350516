/* Keyword arguments as the members of a struct; see keywords.h. */
#include "keywords.h"

#include <math.h>

bool keywords_init(struct keyword_row *table)
{
    for (struct keyword_row *row = table; row->name; row++) {
        row->label = row->label ? row->label : row->name;
        if (!(row->interned = PyUnicode_InternFromString(row->name)))
            return false;
    }
    return true;
}

static const struct keyword_row *keyword_find(const struct keyword_row *table, PyObject *name)
{
    /* A name that is written in the source is interned, so the first loop nearly always ends it. */
    for (const struct keyword_row *row = table; row->name; row++)
        if (row->interned == name)
            return row;
    for (const struct keyword_row *row = table; row->name; row++)
        if (PyUnicode_Compare(row->interned, name) == 0)
            return row;
    PyErr_Format(PyExc_TypeError, "unexpected keyword argument %R", name);
    return NULL;
}

bool keywords_apply(const struct keyword_row *table, struct filling *filling, PyObject *names,
                    PyObject *const *values)
{
    for (Py_ssize_t i = 0, n = names ? PyTuple_Size(names) : 0; i < n; i++) {
        const struct keyword_row *row = keyword_find(table, PyTuple_GetItem(names, i));

        if (!row || !row->convert(filling, row, values[i]))
            return false;
        if (values[i] != Py_None && row->convert != as_flag && row->convert != as_either_flag)
            *filling->flags |= row->flag;
    }
    return true;
}

/* Memory */

bool filling_keep(struct filling *filling, PyObject *object)
{
    bool is_kept = object && PyList_Append(filling->kept, object) == 0;

    Py_XDECREF(object);
    return is_kept;
}

void *filling_alloc(struct filling *filling, size_t n, size_t size)
{
    /* A bytearray has an allocation of its own, which is aligned for any type. */
    PyObject *bytes = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)max_u64(n * size, 1));

    return filling_keep(filling, bytes) ? memset(PyByteArray_AsString(bytes), 0, n * size) : NULL;
}

/* Text */

static const char *text_check(const char *text, Py_ssize_t size, PyObject *value)
{
    if (strlen(text) != (size_t)size)
        return raise_status(GPUC_E_INVALID, "%R holds a NUL", value);
    return text;
}

/* Takes over `bytes`, which is `value` encoded. */
static const char *filling_bytes(struct filling *filling, PyObject *bytes, PyObject *value)
{
    if (!filling_keep(filling, bytes))
        return NULL;
    return text_check(PyBytes_AsString(bytes), PyBytes_Size(bytes), value);
}

const char *filling_text(struct filling *filling, PyObject *value)
{
    Py_ssize_t size;

    if (!PyUnicode_Check(value))
        return raise_wrong_type("expected a str, not %U", value);

    const char *text = PyUnicode_AsUTF8AndSize(value, &size);
    if (text)
        return filling_keep(filling, Py_NewRef(value)) ? text_check(text, size, value) : NULL;

    /* It has a lone surrogate. Send that as it is, and the daemon names what is not UTF-8. */
    PyErr_Clear();
    return filling_bytes(filling, PyUnicode_AsEncodedString(value, "utf-8", "surrogatepass"),
                         value);
}

bool as_text(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    const char **member = filling_member(filling, keyword);

    return value == Py_None || (*member = filling_text(filling, value));
}

bool as_text_of(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    if (value == Py_None)
        return true;

    PyObject *text = PyObject_Str(value);
    return filling_keep(filling, text) && as_text(filling, keyword, text);
}

bool as_texts(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    if (value == Py_None)
        return true;

    Py_ssize_t n = PyList_Size(value);
    const char **texts = n < 0 ? NULL : filling_alloc(filling, (size_t)n + 1, sizeof *texts);
    for (Py_ssize_t i = 0; texts && i < n; i++)
        if (!(texts[i] = filling_text(filling, PyList_GetItem(value, i))))
            return false;
    return (*(const char ***)filling_member(filling, keyword) = texts);
}

bool as_character(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    if (value == Py_None)
        return true;

    const char *text = filling_text(filling, value);
    if (!text)
        return false;
    if (strlen(text) != 1)
        return raise_status(GPUC_E_INVALID, "%s must be one ASCII character, not %R",
                            keyword->label, value);
    *(char *)filling_member(filling, keyword) = text[0];
    return true;
}

bool as_path(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    const char **member = filling_member(filling, keyword);

    if (value == Py_None)
        return true;

    PyObject *path = PyOS_FSPath(value);
    if (!filling_keep(filling, path))
        return false;
    path = PyBytes_Check(path) ? Py_NewRef(path) : PyUnicode_EncodeFSDefault(path);
    return (*member = filling_bytes(filling, path, value));
}

/* Numbers */

bool number_convert(PyObject *value, uint64_t limit, const char *label, uint64_t *number)
{
    PyObject *integer = PyNumber_Index(value);
    if (!integer)
        return false;

    /* An overflow gives the largest number, which no limit allows. */
    *number = PyLong_AsUnsignedLongLong(integer);
    if (*number >= limit) {
        PyErr_Clear();
        raise_status(GPUC_E_RANGE, "%s is out of range: %S", label, integer);
    }
    Py_DECREF(integer);
    return *number < limit;
}

bool condition_convert(PyObject *value, uint64_t *condition)
{
    if (value == Py_None)
        return true;
    if (!number_convert(value, GPUC_ABSENT, "if_version", condition))
        return false;
    *condition = *condition ? *condition : GPUC_ABSENT;
    return true;
}

bool milliseconds_convert(PyObject *value, uint64_t most, uint64_t *milliseconds)
{
    *milliseconds = 0;
    if (value == Py_None)
        return true;

    double seconds = PyFloat_AsDouble(value), rounded = seconds * 1000 + 0.5;
    if (PyErr_Occurred())
        return false;
    if (!(seconds >= 0))
        return raise_status(GPUC_E_RANGE, "a time must be 0 or more, not %S", value);
    *milliseconds = rounded >= (double)most ? most : max_u64((uint64_t)rounded, 1);
    return true;
}

/* The largest number that the member holds. In the library that one has a special meaning. */
static uint64_t member_limit(const struct keyword_row *keyword)
{
    return keyword->size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
}

static bool member_store(struct filling *filling, const struct keyword_row *keyword,
                         uint64_t number)
{
    if (keyword->size == sizeof(uint32_t))
        *(uint32_t *)filling_member(filling, keyword) = (uint32_t)number;
    else
        *(uint64_t *)filling_member(filling, keyword) = number;
    return true;
}

bool as_number(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    uint64_t number;

    return number_convert(value, member_limit(keyword), keyword->label, &number) &&
           member_store(filling, keyword, number);
}

bool as_optional_number(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    return value == Py_None || as_number(filling, keyword, value);
}

bool as_milliseconds(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    uint64_t milliseconds;

    return milliseconds_convert(value, member_limit(keyword), &milliseconds) &&
           member_store(filling, keyword, milliseconds);
}

bool as_condition(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    return condition_convert(value, filling_member(filling, keyword));
}

bool as_flag(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    int is_true = PyObject_IsTrue(value);

    if (is_true > 0)
        *filling->flags |= keyword->flag;
    return is_true >= 0;
}

bool as_lifetime(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    if (value == Py_None)
        return true;

    double seconds = PyFloat_AsDouble(value);
    if (PyErr_Occurred())
        return false;
    if (!(seconds > 0))
        return raise_status(GPUC_E_RANGE, "%s must be more than 0 seconds, not %S", keyword->name,
                            value);
    *filling->flags |= keyword->flag;
    return (keyword->flag && isinf(seconds)) ||
           milliseconds_convert(value, INT64_MAX, filling_member(filling, keyword));
}

bool as_either_flag(struct filling *filling, const struct keyword_row *keyword, PyObject *value)
{
    int truth = PyObject_IsTrue(value);

    if (value != Py_None && truth >= 0)
        *filling->flags |= truth ? keyword->flag : keyword->false_flag;
    return truth >= 0;
}
