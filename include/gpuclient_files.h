/* libgpuclient: vectors from and to files of arrays, text and tensors. See docs/files.md. */
#ifndef GPUCLIENT_FILES_H
#define GPUCLIENT_FILES_H

#include "gpuclient.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gpuc_format {
    GPUC_FORMAT_AUTO = 0, /**< By .npy's first bytes, else by the extension, else text. */
    GPUC_FORMAT_NPY = 1,
    GPUC_FORMAT_RAW = 2, /**< The elements alone: little-endian, in C order. */
    GPUC_FORMAT_TEXT = 3,
    GPUC_FORMAT_NPZ = 4,  /**< For writing: NumPy's zip of .npy files. */
    GPUC_FORMAT_GZIP = 5, /**< For writing: what the rest of the name asks for, compressed. */
} gpuc_format;

/** As the first length of gpuc_file.shape: as many rows as the file has. */
#define GPUC_ANY_ROWS UINT64_MAX

/** For gpuc_file.flags, beside those of gpuc_request that go with the fields below. */
enum {
    /** Save every user's vectors, as "~user/name"; let a file that is loaded hold such names. */
    GPUC_ALL_USERS = 1 << 16,

    /* For text that is read. */
    GPUC_RECORDS = 1 << 17,         /**< Each row is a record, with the header's names. */
    GPUC_NUMERIC_COLUMNS = 1 << 18, /**< Take every column that holds numbers. */
    GPUC_KEEP_EMPTY_ROWS = 1 << 19, /**< A row with no value, among the others, is one of NaNs. */
    GPUC_LITERAL = 1 << 20,         /**< Quotes and comment marks are ordinary characters. */

    GPUC_HEADER = 1 << 21, /**< For records that are written as text: their names go first. */
};

/** For gpuc_file.spelling: how a message names an option that the user should give. */
enum {
    GPUC_SPELL_FIELDS = 0,   /**< As in C: .skip_lines = 1 */
    GPUC_SPELL_FLAGS = 1,    /**< As in gpuctl: --skip 1 */
    GPUC_SPELL_KEYWORDS = 2, /**< As in Python: skip_lines=1 */
};

/**
 * A file, and how to read or write it. A call fails with GPUC_E_INVALID if it is given a field that
 * it does not use.
 */
typedef struct gpuc_file {
    size_t struct_size;
    const char *path;   /**< NULL: use `fd`. Either may be a pipe. */
    int fd;             /**< Used from its current offset, which is unspecified after a read. */
    gpuc_format format; /**< Not for load. Save takes only GPUC_FORMAT_NPZ. */
    uint32_t flags;

    /* For put and append. An .npy file must agree with `dtype`. */
    gpuc_dtype dtype;      /**< Raw files need it. For text, 0 infers i64 or f64. */
    const uint64_t *shape; /**< NULL: the file's own. */
    uint32_t ndim;

    /* For text that is read, and `delimiter` also for text that is written. */
    char delimiter;      /**< ' ' stands for any white space. 0: from the text or extension. */
    char decimal;        /**< '.' or ','. 0: from the text. */
    const char *columns; /**< Names, numbers from 1, and ranges: "x,y,4-6". NULL: all. */
    uint64_t skip_lines;

    /* The vectors, as in gpuc_request. */
    const char *prefix; /**< Load puts it before each name, and save takes it off. */
    const char *group;  /**< With `mode`, for put, append and load. */
    uint32_t mode;
    uint64_t if_version; /**< For put, append and get. */

    gpuc_progress_fn *progress; /**< A long text file counts twice: as it is parsed, then sent. */
    void *tag;

    /** A program built with the header of 0.1.0, which lacks this field, gets GPUC_SPELL_FLAGS. */
    uint64_t spelling;

    uint64_t ttl_ms;      /**< For put, append and load. */
    int64_t row, end_row; /**< As in gpuc_request: both for get, and `row` for overwrite. */
    uint64_t keep;        /**< For append, as in gpuc_request. */

    /**
     * For a save by prefix: leave out the vectors that are torn or lost, and when the rest are
     * saved call this for each, with a message for the user. If it is NULL, such a vector fails the
     * save.
     */
    void (*left_out)(void *tag, const char *name, const char *message);

    /**
     * Called with a message for the user where a file has another likely reading, or is not what
     * its name suggests. The message names the option for the other. The call goes on.
     */
    void (*note)(void *tag, const char *message);

    /** For load: take only the tensors whose names match this pattern, as fnmatch(3) reads it. */
    const char *only;
} gpuc_file;

/** In C: `&GPUC_FILE(.path = "points.csv", .dtype = GPUC_F32)`. */
#define GPUC_FILE(...) ((gpuc_file){ .struct_size = sizeof(gpuc_file), __VA_ARGS__ })

/*
 * All of these block, use memory that does not grow with the elements, and work in any locale. They
 * fail as gpuc_call does, and with GPUC_E_IO and GPUC_E_FORMAT.
 *
 * A failure to read changes no vector. A `path` that is written appears whole or not at all, unless
 * it leads to a pipe, a device or a descriptor, as /dev/stdout does.
 */

/** Make or replace a vector from a file. */
GPUC_API gpuc_status gpuc_file_put(gpuc_conn *conn, const char *name, const gpuc_file *file);

/** Add a file's rows to a vector, or make it. Text and raw files are read as the vector's type. */
GPUC_API gpuc_status gpuc_file_append(gpuc_conn *conn, const char *name, const gpuc_file *file);

/** Overwrite a vector's rows from `row` on with a file's, which is read as for append. */
GPUC_API gpuc_status gpuc_file_overwrite(gpuc_conn *conn, const char *name, const gpuc_file *file);

/** Write one version of a vector, or some of its rows, to a file. */
GPUC_API gpuc_status gpuc_file_get(gpuc_conn *conn, const char *name, const gpuc_file *file);

/** Write a value, such as a program's, to a file. */
GPUC_API gpuc_status gpuc_file_write(gpuc_conn *conn, const gpuc_value *value,
                                     const gpuc_file *file);

/**
 * Put every tensor of a safetensors or .npz file, in one commit. A `path` that ends in .json is the
 * index of shards, and one that does not exist stands for any such index at `path`.index.json. A
 * folder stands for its one index, or its one safetensors file.
 */
GPUC_API gpuc_status gpuc_file_load(gpuc_conn *conn, const gpuc_file *file);

/**
 * Write vectors to a safetensors file, with their groups, modes and record types. With NULL `names`
 * it takes all that have the prefix. They are saved as they all were at one instant. More than
 * 32,768 go to shards beside `path`, with an index at `path`.index.json.
 */
GPUC_API gpuc_status gpuc_file_save(gpuc_conn *conn, const char *const *names, size_t n_names,
                                    const gpuc_file *file);

/**
 * Copy vectors, chosen as for a save, to the daemon whose socket is the `path` of `target`. They
 * are one instant of this daemon and one commit at that, and keep their whole names, groups and
 * modes. `target` may set other attributes, as for a load. A torn or lost vector fails the copy.
 */
GPUC_API gpuc_status gpuc_copy(gpuc_conn *conn, const char *const *names, size_t n_names,
                               const gpuc_file *target);

#ifdef __cplusplus
}
#endif

#endif
