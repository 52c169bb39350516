/*
 * libgpuclient: named vectors on a GPU, through gpustaged.
 *
 * A gpuc_request describes any operation. gpuc_call runs one and blocks, gpuc_submit and gpuc_next
 * pipeline them, and GPUC_BATCH groups them. The commonest have shorthands:
 *
 *     gpuc_connect(NULL, &conn);
 *     gpuc_put(conn, "x", &GPUC_TYPE(GPUC_F32, n), x);
 *     gpuc_eval(conn, "y = x * k", (gpuc_binding[]){ gpuc_bind_float("k", 2) }, 1, NULL);
 *     gpuc_get(conn, "y", y, n * sizeof *y);
 *     gpuc_close(conn);
 *
 * A connection, with its results, buffers and mappings, belongs to one thread at a time. Those may
 * be freed before or after it is closed. A call made while another is using the connection does
 * nothing and fails with GPUC_E_INVALID; only a free is put off until that other call ends. The
 * library never prints, exits or raises a signal, with one exception: jansson can crash if malloc
 * fails while it parses a safetensors header.
 *
 * Structs that you fill start with their own size, and 0 is each field's default. Structs that the
 * library allocates are for reading only. Both kinds grow only at the end.
 */
#ifndef GPUCLIENT_H
#define GPUCLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUC_API __attribute__((visibility("default")))

/** The library also exports each such function, for languages that cannot read this header. */
#ifndef GPUC_INLINE
#define GPUC_INLINE static inline
#endif

#define GPUC_MAX_DIMS 8

/** These numbers travel on the wire: append, never renumber. */
typedef enum gpuc_status {
    GPUC_OK = 0,
    GPUC_E_INVALID = 1,          /**< An argument is missing, unknown or malformed. */
    GPUC_E_NOT_FOUND = 2,        /**< No such vector, user, group or lease. */
    GPUC_E_EXISTS = 3,           /**< The name is taken. */
    GPUC_E_DENIED = 4,           /**< The owner, group and mode forbid it. */
    GPUC_E_RANGE = 5,            /**< An offset, size or index is out of range. */
    GPUC_E_LIMIT = 6,            /**< A documented limit is exceeded. */
    GPUC_E_QUOTA = 7,            /**< A user's limit would be exceeded. */
    GPUC_E_NO_MEMORY = 8,        /**< The device, the pinned pool or the host is full. */
    GPUC_E_VERSION = 9,          /**< The vector does not have the version asked for. */
    GPUC_E_CHANGED = 10,         /**< A write in place overtook this read. */
    GPUC_E_TORN = 11,            /**< A write in place began and did not finish. */
    GPUC_E_LOST = 12,            /**< The vector's memory did not survive a restart. */
    GPUC_E_SYNTAX = 13,          /**< The program does not parse. */
    GPUC_E_TYPE = 14,            /**< Element types or shapes do not fit. */
    GPUC_E_UNSUPPORTED = 15,     /**< No such method, function or feature. */
    GPUC_E_TIMEOUT = 16,         /**< The time ran out, and nothing was changed. */
    GPUC_E_DEVICE = 17,          /**< The device or its compiler failed. */
    GPUC_E_UNAVAILABLE = 18,     /**< The daemon refuses work; the message says why. */
    GPUC_E_PROTOCOL = 19,        /**< The peer does not speak the protocol. */
    GPUC_E_DISCONNECTED = 20,    /**< No daemon answers, and nothing was changed. */
    GPUC_E_OUTCOME_UNKNOWN = 21, /**< A write was sent and got no answer. */
    GPUC_E_IO = 22,              /**< A file could not be read or written. */
    GPUC_E_FORMAT = 23,          /**< A file's contents are malformed or ambiguous. */
    GPUC_E_PENDING = 24,         /**< From gpuc_next: the request has not finished, and goes on. */
    GPUC_E_CANCELLED = 25,       /**< The request was called off, and nothing was changed. */
} gpuc_status;

/** Element types. Data is little-endian; a bool is one byte, and true unless it is 0. */
typedef enum gpuc_dtype {
    GPUC_BOOL = 1,
    GPUC_I8 = 2,
    GPUC_I16 = 3,
    GPUC_I32 = 4,
    GPUC_I64 = 5,
    GPUC_U8 = 6,
    GPUC_U16 = 7,
    GPUC_U32 = 8,
    GPUC_U64 = 9,
    GPUC_F16 = 10,
    GPUC_BF16 = 11,
    GPUC_F32 = 12,
    GPUC_F64 = 13,
    GPUC_RECORD = 14,
    /** The 8-bit floats of ml_dtypes and PyTorch. Programs can move and cast them, and no more. */
    GPUC_F8_E4M3FN = 15,
    GPUC_F8_E5M2 = 16,
} gpuc_dtype;

/** The last type that this header has. */
#define GPUC_LAST_DTYPE GPUC_F8_E5M2

/** One member of a record: `float pos[3]` is { "pos", offsetof(...), GPUC_F32, 1, { 3 } }. */
typedef struct gpuc_field {
    const char *name;
    uint64_t offset_bytes;
    gpuc_dtype dtype; /**< Any but GPUC_RECORD. */
    uint32_t ndim;
    uint64_t shape[GPUC_MAX_DIMS];
} gpuc_field;

/** The layout of a struct: 1 to 256 fields with distinct names that do not overlap. */
typedef struct gpuc_record {
    uint64_t item_bytes;
    uint32_t n_fields;
    const gpuc_field *fields;
} gpuc_record;

/** An element type and a C-order shape. This layout, and the two above, never change. */
typedef struct gpuc_type {
    gpuc_dtype dtype;
    uint32_t ndim;
    uint64_t shape[GPUC_MAX_DIMS];
    const gpuc_record *record; /**< For GPUC_RECORD, else NULL. */
} gpuc_type;

/** In C, the type of an array of scalars: GPUC_TYPE(GPUC_F32, n, 3). */
#define GPUC_TYPE(dtype_, ...)                                                    \
    ((gpuc_type){ .dtype = (dtype_),                                              \
                  .ndim = sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t), \
                  .shape = { __VA_ARGS__ } })

/** The library's release, such as "1.2.3". */
GPUC_API const char *gpuc_version(void);
/** "NOT_FOUND" for GPUC_E_NOT_FOUND; "UNKNOWN" for a code from a later release. */
GPUC_API const char *gpuc_status_name(gpuc_status status);
/** "f32" for GPUC_F32; NULL if it is not a scalar type. */
GPUC_API const char *gpuc_dtype_name(gpuc_dtype dtype);
/** GPUC_F32 for "f32"; 0 if there is none. */
GPUC_API gpuc_dtype gpuc_dtype_from_name(const char *name);
/** The size of all the elements; UINT64_MAX if the type is malformed or too large. */
GPUC_API uint64_t gpuc_type_bytes(const gpuc_type *type);

/* Connections */

typedef struct gpuc_conn gpuc_conn;

/** As a timeout: never give up. */
#define GPUC_FOREVER UINT32_MAX

/** For gpuc_options.flags. */
enum {
    GPUC_NO_RECONNECT = 1 << 0, /**< Fail what is pending when the daemon goes away. */
    GPUC_NO_POLLING = 1 << 1,   /**< Sleep at once while waiting: less CPU, more latency. */
    GPUC_INLINE_ONLY = 1 << 2,  /**< Send ordinary memory and files through the socket. */
};

typedef struct gpuc_options {
    size_t struct_size;
    /** NULL: $GPUSTAGE_SOCKET, else the user's socket if its folder exists, else the system's. */
    const char *socket_path;
    uint32_t timeout_ms;   /**< For connecting, and for each request. 0: GPUC_FOREVER. */
    uint32_t reconnect_ms; /**< How long to wait for a daemon that went away. 0: 10 seconds. */
    /** Threads that copy a large transfer, the caller's included: 1 starts none. 0: by the CPUs. */
    uint32_t staging_threads;
    uint32_t flags;
    /**
     * Take the daemon of this GPU from those in the socket's folder: a number, a UUID or its start,
     * or "visible" for the first in $CUDA_VISIBLE_DEVICES. NULL: $GPUSTAGE_GPU, if that is set and
     * `socket_path` is NULL too.
     */
    const char *gpu;
} gpuc_options;

/** In C: `&GPUC_OPTIONS(.timeout_ms = 500)`. */
#define GPUC_OPTIONS(...) ((gpuc_options){ .struct_size = sizeof(gpuc_options), __VA_ARGS__ })

/**
 * Connect, and block until the daemon answers. `options` may be NULL.
 *
 * Even a failure sets `*conn`, so that gpuc_message can say why: close it either way. After `fork`
 * the child may go on using `*conn`, which connects anew and leaves the parent's requests alone.
 */
GPUC_API gpuc_status gpuc_connect(const gpuc_options *options, gpuc_conn **conn);

/**
 * The same, for a program that can handle the types up to `last`. Its results show any later type
 * as the unsigned integer of that width. The macro below passes the last type that the program was
 * compiled with; the plain function, which a binding may call, passes GPUC_RECORD.
 */
GPUC_API gpuc_status gpuc_connect_with_dtypes(gpuc_dtype last, const gpuc_options *options,
                                              gpuc_conn **conn);
#define gpuc_connect(...) gpuc_connect_with_dtypes(GPUC_LAST_DTYPE, __VA_ARGS__)

/** Close, and drop pending requests without waiting for them to end. Takes NULL. */
GPUC_API void gpuc_close(gpuc_conn *conn);

/** The cause of the last failed call, as printable UTF-8. Valid until the next call. Takes NULL. */
GPUC_API const char *gpuc_message(const gpuc_conn *conn);

/** The socket that `conn` uses, or tried. It is "" if none was found for gpuc_options.gpu. */
GPUC_API const char *gpuc_socket_path(const gpuc_conn *conn);

/**
 * The sockets in the folder of `socket_path`, or of the default socket if that is NULL: itself, and
 * those named *.sock, with numbers in order. It connects to none.
 *
 * The list ends with NULL, and one `free` releases it. NULL, with errno set, after a failure.
 */
GPUC_API char **gpuc_list_sockets(const char *socket_path);

/**
 * The store that `conn` takes your versions to be from: that of the last answer it gave you. A
 * daemon that is stopped and started has a new one. Valid until the next call.
 */
GPUC_API const char *gpuc_store(const gpuc_conn *conn);

/** Say that your versions are from another connection's gpuc_store, until the next answer. */
GPUC_API gpuc_status gpuc_set_store(gpuc_conn *conn, const char *store);

/* Where a request's bytes come from, or go to */

typedef enum gpuc_io_kind {
    GPUC_IO_NONE = 0,
    GPUC_IO_MEMORY = 1,   /**< At `context`. Within a gpuc_buffer, no host copy is made. */
    GPUC_IO_FILE = 2,     /**< `fd` from `offset_bytes`, by pread or pwrite on several threads. */
    GPUC_IO_STREAM = 3,   /**< `fd` from its position, by read or write: a pipe will do. */
    GPUC_IO_CALLBACK = 4, /**< `callback`, in order, on the thread that uses the connection. */
    GPUC_IO_PARALLEL = 5, /**< `callback`, on several threads, in any order, perhaps again. */
} gpuc_io_kind;

/**
 * Called for each piece of a transfer: a source fills the `size_bytes` at `bytes`, and a sink
 * consumes them. `offset_bytes` is the piece's place in the transfer, and a multiple of 4096. Any
 * status but GPUC_OK fails the request with that status. It must not use the connection.
 */
typedef gpuc_status gpuc_io_fn(void *context, uint64_t offset_bytes, void *bytes,
                               size_t size_bytes);

/** Exactly `size_bytes` move. Make one with the functions below. This layout never changes. */
typedef struct gpuc_io {
    gpuc_io_kind kind;
    int fd;
    uint64_t offset_bytes;
    uint64_t size_bytes;
    void *context;
    gpuc_io_fn *callback;
} gpuc_io;

GPUC_INLINE gpuc_io gpuc_io_memory(const void *data, uint64_t size_bytes)
{
    gpuc_io io = { GPUC_IO_MEMORY, -1, 0, size_bytes, (void *)data, NULL };
    return io;
}

GPUC_INLINE gpuc_io gpuc_io_file(int fd, uint64_t offset_bytes, uint64_t size_bytes)
{
    gpuc_io io = { GPUC_IO_FILE, fd, offset_bytes, size_bytes, NULL, NULL };
    return io;
}

GPUC_INLINE gpuc_io gpuc_io_stream(int fd, uint64_t size_bytes)
{
    gpuc_io io = { GPUC_IO_STREAM, fd, 0, size_bytes, NULL, NULL };
    return io;
}

GPUC_INLINE gpuc_io gpuc_io_callback(gpuc_io_fn *callback, void *context, uint64_t size_bytes)
{
    gpuc_io io = { GPUC_IO_CALLBACK, -1, 0, size_bytes, context, callback };
    return io;
}

GPUC_INLINE gpuc_io gpuc_io_parallel(gpuc_io_fn *callback, void *context, uint64_t size_bytes)
{
    gpuc_io io = { GPUC_IO_PARALLEL, -1, 0, size_bytes, context, callback };
    return io;
}

/** Called as pieces finish, on the caller's thread. It must not use the connection. */
typedef void gpuc_progress_fn(void *context, uint64_t done_bytes, uint64_t total_bytes);

/* What a program's identifiers stand for */

/** As an `if_version`: the vector must not exist. 0 sets no condition. */
#define GPUC_ABSENT UINT64_MAX

typedef enum gpuc_binding_kind {
    GPUC_BIND_VECTOR = 0, /**< The vector named by `data`; if that is NULL, by `ident`. */
    GPUC_BIND_BOOL = 1,   /**< `integer` */
    GPUC_BIND_INT = 2,    /**< `integer` */
    GPUC_BIND_UINT = 3,   /**< `integer`, taken as a uint64_t */
    GPUC_BIND_FLOAT = 4,  /**< `real` */
    GPUC_BIND_ARRAY = 5,  /**< `type` and `data`, which travel with the request. */
    GPUC_BIND_VALUE = 6,  /**< The gpuc_value at `data`, on the device: see gpuc_bind_value. */
} gpuc_binding_kind;

/** Make one with the functions below. This layout never changes. */
typedef struct gpuc_binding {
    const char *ident;
    gpuc_binding_kind kind;
    int64_t integer;
    double real;
    const gpuc_type *type;
    const void *data;
    uint64_t if_version; /**< For a vector: run the program only if it has this version. */
} gpuc_binding;

GPUC_INLINE gpuc_binding gpuc_bind_vector(const char *ident, const char *name)
{
    gpuc_binding binding = { ident, GPUC_BIND_VECTOR, 0, 0, NULL, name, 0 };
    return binding;
}

GPUC_INLINE gpuc_binding gpuc_bind_int(const char *ident, int64_t value)
{
    gpuc_binding binding = { ident, GPUC_BIND_INT, value, 0, NULL, NULL, 0 };
    return binding;
}

GPUC_INLINE gpuc_binding gpuc_bind_float(const char *ident, double value)
{
    gpuc_binding binding = { ident, GPUC_BIND_FLOAT, 0, value, NULL, NULL, 0 };
    return binding;
}

GPUC_INLINE gpuc_binding gpuc_bind_array(const char *ident, const gpuc_type *type, const void *data)
{
    gpuc_binding binding = { ident, GPUC_BIND_ARRAY, 0, 0, type, data, 0 };
    return binding;
}

/* Results */

typedef enum gpuc_state {
    GPUC_STATE_OK = 0,
    GPUC_STATE_TORN = 1,    /**< See GPUC_E_TORN. */
    GPUC_STATE_LOST = 2,    /**< See GPUC_E_LOST. */
    GPUC_STATE_UNKNOWN = 3, /**< A state from a later release of the daemon. */
} gpuc_state;

/** Where a vector's elements are. Every request works on it wherever that is. */
typedef enum gpuc_tier { GPUC_TIER_DEVICE = 0, GPUC_TIER_HOST = 1, GPUC_TIER_DISK = 2 } gpuc_tier;

/** Describes a vector. */
typedef struct gpuc_info {
    const char *name;
    gpuc_type type;
    uint64_t size_bytes;
    uint64_t capacity; /**< In rows: steps along the first axis. */
    uint64_t version;
    const char *owner;
    const char *group;
    uint32_t uid;
    uint32_t gid;
    uint32_t mode;
    gpuc_state state;
    uint64_t n_mappings;
    uint64_t first_row; /**< How many rows have been dropped by appends with `keep`. */

    uint64_t ttl_ms; /**< 0 if it has none. */
    int temporary;
    uint64_t uncommitted; /**< 1 if a client mapped it for writing, and has gone with no commit. */
    gpuc_tier tier;
    int resident; /**< It has been set never to be evicted. */

    /* The rest comes only from GPUC_STAT and GPUC_LS, and is 0 or NULL where it is not known. */
    int creator_pid;
    const char *creator_command;               /**< Only its own user and root are told. */
    uint64_t created_us, modified_us, used_us; /**< Since 1970. */

    int durable;  /**< It is kept on disk too. Every method that gives an info tells this. */
    int unsynced; /**< It is durable, and the disk lacks its last commit. Only stat and ls tell. */
} gpuc_info;

/** One version of a vector, or one value of a program, held until its result is freed. */
typedef struct gpuc_value {
    gpuc_type type;
    uint64_t size_bytes;
    /** The elements, aligned, if they came with the reply; else NULL. GPUC_READ works for both. */
    const void *data;
} gpuc_value;

/** Bind a value of this connection's. One that is on the device is not copied to the host. */
GPUC_INLINE gpuc_binding gpuc_bind_value(const char *ident, const gpuc_value *value)
{
    gpuc_binding binding = { ident, GPUC_BIND_VALUE, 0, 0, &value->type, value, 0 };
    return value->data ? gpuc_bind_array(ident, &value->type, value->data) : binding;
}

/** A vector that a program assigned. This layout never changes. */
typedef struct gpuc_assigned {
    const char *ident;
    uint64_t version;
} gpuc_assigned;

/** The answer to a request. What a method does not give is NULL or 0. */
typedef struct gpuc_result {
    gpuc_status status;
    const char *message;   /**< The cause of a failure, else "". */
    void *tag;             /**< The request's. */
    const gpuc_info *info; /**< From each method that names a vector, but GPUC_RM. */

    const gpuc_value *const *values; /**< From a program; GPUC_GET with no `io` gives one. */
    size_t n_values;
    const gpuc_assigned *assigned; /**< GPUC_EVAL */
    size_t n_assigned;

    const gpuc_info *const *vectors; /**< GPUC_LS, in byte order of their names. */
    size_t n_vectors;
    int more; /**< If set, there are more: ask again, with the last name as `after`. */

    /** GPUC_BATCH: one for each request that ran. They belong to this result. If a get ran but
     * its bytes did not all reach its `io`, its own `status` says why. */
    const struct gpuc_result *const *results;
    size_t n_results;
    size_t failed_index; /**< GPUC_BATCH: the request that caused the failure, else SIZE_MAX. */

    const char *json; /**< GPUC_STATS, GPUC_HELLO and GPUC_PS: an object of docs/protocol.md. */

    uint64_t version; /**< GPUC_WAIT for a prefix: give it to the next wait, to miss no change. */
    uint64_t count;   /**< How many vectors were purged, renamed, evicted or prefetched. */
} gpuc_result;

/** Takes NULL. Does not block. */
GPUC_API void gpuc_result_free(gpuc_result *result);

/* Requests */

/**
 * Each method, with the fields of gpuc_request that it needs; then, after the semicolon, those that
 * it may have. Each with a vector's `name` may also have `if_version`. The attributes are `mode`,
 * `group`, `ttl_ms`, GPUC_TEMPORARY or GPUC_PERMANENT, and GPUC_DURABLE or GPUC_NOT_DURABLE.
 */
typedef enum gpuc_method {
    GPUC_CREATE = 1,  /**< name, type; capacity, attributes. Zeros; GPUC_E_EXISTS if taken. */
    GPUC_PUT = 2,     /**< name, type, io; attributes. Makes or replaces, whole or not at all. */
    GPUC_APPEND = 3,  /**< name, type, io; attributes. Adds rows or one row, or makes the vector. */
    GPUC_WRITE = 4,   /**< name, io; offset_bytes, or type and row. Overwrites in place. */
    GPUC_RESERVE = 5, /**< name, capacity. Never shrinks. */
    GPUC_RESIZE = 6,  /**< name, length. New rows are zero. */
    GPUC_RM = 7,      /**< name */
    GPUC_MV = 8,      /**< name, to; GPUC_NO_REPLACE */
    GPUC_CHMOD = 9,   /**< name, mode */
    GPUC_CHGRP = 10,  /**< name, group */
    GPUC_STAT = 11,   /**< name */
    GPUC_LS = 12,     /**< ; prefix, after, limit */
    GPUC_GET = 13,    /**< name; io, offset_bytes, row, end_row. Fills `io`, or gives a value. */
    GPUC_READ = 14,   /**< value, io; offset_bytes. Not in a batch. */
    GPUC_WAIT = 15,   /**< name or prefix; version, GPUC_GONE. For a later one. Not in a batch. */
    GPUC_EVAL = 16,   /**< program; bindings, attributes */
    GPUC_BATCH = 17,  /**< requests; GPUC_ATOMIC. One round trip, up to the first failure. */
    GPUC_COMMIT = 18, /**< mapping; length, if_version. See gpuc_commit. */
    GPUC_STATS = 19,
    GPUC_HELLO = 20,
    GPUC_PS = 21,     /**< Lists the requests in progress, of all connections. */
    GPUC_CANCEL = 22, /**< id. Asks one of those to end, and does not wait. Not in a batch. */
    GPUC_QUERY = 23,  /**< program; bindings. An eval whose assignments are all temporaries. */
    GPUC_SET = 30,    /**< name; attributes. Keeps the version. */
    GPUC_PURGE = 31,  /**< prefix; unused_ms. Removes vectors, in many commits. Not in a batch. */

    /* The parts of gpuc_file_save and gpuc_file_load: "Many vectors" in docs/protocol.md. */
    GPUC_SNAPSHOT = 32, /**< ; prefix or names. Holds them as they are. With neither, lets go. */
    GPUC_RECALL = 33,   /**< name. Gives its value in the snapshot. */
    GPUC_PREPARE = 34,  /**< name, type, io; attributes. A put that waits for GPUC_PUBLISH. */
    GPUC_PUBLISH = 35,  /**< count. Commits all that are prepared, or for 0 drops them. */

    GPUC_EVICT = 36,    /**< ; name or prefix. Moves vectors off the device. */
    GPUC_PREFETCH = 37, /**< ; name or prefix. Brings them back. */
    /** Waits until the disk has every commit so far to a durable vector. Else GPUC_E_IO, or
     * GPUC_E_CHANGED if the daemon has a new store since this connection's last call. */
    GPUC_SYNC = 38,
    GPUC_MV_PREFIX = 39, /**< prefix, to; GPUC_NO_REPLACE. Gives all those names `to` instead. */
    GPUC_FITS = 40,      /**< capacity, in bytes. Fails if so much new data could not be stored. */
} gpuc_method;

/** For gpuc_request.flags. */
enum {
    /** The batch commits all or none. For all that write, but reserve and commit. */
    GPUC_ATOMIC = 1 << 0,
    GPUC_NO_REPLACE = 1 << 1,  /**< Fail with GPUC_E_EXISTS if `to` is taken. */
    GPUC_SET_MODE = 1 << 2,    /**< Use `mode`, even if it is 0. */
    GPUC_SET_LENGTH = 1 << 3,  /**< Use a commit's `length`, even if it is 0. */
    GPUC_SET_END_ROW = 1 << 4, /**< Use `end_row`, even if it is 0. */
    GPUC_RESIDENT = 1 << 5,    /**< For GPUC_SET: the vector is on the device, and stays there. */
    GPUC_EVICTABLE = 1 << 6,   /**< For GPUC_SET: the vector stops being resident. */
    /**
     * For gpuc_submit: you will submit the reads of its values as soon as you have its result, and
     * they go ahead of later requests. Until then no later wait starts, nor, after a get, any later
     * write in place. Give it to each of those reads but the last, too.
     */
    GPUC_READ_NEXT = 1 << 7,

    GPUC_SET_TTL = 1 << 8,      /**< Use `ttl_ms`, even if it is 0, which means none. */
    GPUC_TEMPORARY = 1 << 9,    /**< The vector goes with gpuc_close, or with this process. */
    GPUC_PERMANENT = 1 << 10,   /**< The vector stops being temporary. */
    GPUC_GONE = 1 << 11,        /**< Wait until the name has no vector. */
    GPUC_IN_SNAPSHOT = 1 << 12, /**< List the snapshot, and not the store. */
    GPUC_DURABLE = 1 << 13,     /**< The vector is kept on disk too, and so outlasts a reboot. */
    GPUC_NOT_DURABLE = 1 << 14, /**< The vector stops being durable. */
};

typedef struct gpuc_mapping gpuc_mapping;

typedef struct gpuc_request {
    size_t struct_size;
    gpuc_method method;
    uint32_t flags;

    const char *name; /**< In your name space; "~user/name" is in another's. */
    uint64_t if_version;
    const gpuc_type *type;
    gpuc_io io; /**< Exactly the size of `type`, if given. It has no limit, even in a batch. */
    uint64_t offset_bytes;
    uint64_t capacity; /**< In rows. */
    uint64_t length;   /**< In rows. */
    uint64_t version;
    const char *to;
    const char *group; /**< A name or a number. */
    uint32_t mode;     /**< Bits within 0666. */

    uint32_t limit;     /**< 0: 1,000. */
    const char *prefix; /**< "~user/" lists what you may use there, and "~" everywhere. */
    const char *after;

    const char *program;
    const gpuc_binding *bindings;
    size_t n_bindings;

    const struct gpuc_request *requests;
    size_t n_requests;

    const gpuc_value *value;
    const gpuc_mapping *mapping;

    /* These are for a whole call, not for a request within a batch. */
    gpuc_progress_fn *progress;
    void *tag;           /**< Yours: the context of `progress`, and it comes back in the result. */
    uint64_t timeout_ms; /**< 0: the connection's. */

    uint64_t id; /**< Of a request, as GPUC_PS gives it. */

    uint64_t ttl_ms;    /**< The vector goes once it has not been used for this long. */
    uint64_t unused_ms; /**< Purge only those that have not been used for this long. */
    uint64_t keep;      /**< For an append: only this many rows stay, the last ones. 0: all. */

    /**
     * The first row of a get, or of a write that has a `type`; and the row before which a get ends,
     * where 0 is the vector's end. Negative ones count from the end. As in a slice of Python, a get
     * leaves out rows that do not exist; its `offset_bytes` counts from `row`.
     */
    int64_t row, end_row;

    const char *const *names;
    size_t n_names;
    uint64_t count;
} gpuc_request;

/** In C: `&GPUC_REQUEST(GPUC_MV, .name = "a", .to = "b")`. */
#define GPUC_REQUEST(...) \
    ((gpuc_request){ .struct_size = sizeof(gpuc_request), .method = __VA_ARGS__ })

/**
 * Run a request, after any that are pending, and block until its memory may be reused.
 *
 * If the daemon restarts, the library connects again, and repeats a read, or a write that had not
 * been sent. A write that was sent and got no answer is never repeated. A failed read may have
 * overwritten any part of its `io`.
 *
 * @param result  NULL, or where to put a result for you to free. A failure gives NULL, except that
 *                a batch that was answered gives a result, which says how far it got.
 * @retval GPUC_E_TIMEOUT          The time ran out, and nothing was changed.
 * @retval GPUC_E_DISCONNECTED     The daemon is gone, and nothing was changed.
 * @retval GPUC_E_OUTCOME_UNKNOWN  Either happened after a write was sent: look before retrying.
 */
GPUC_API gpuc_status gpuc_call(gpuc_conn *conn, const gpuc_request *request, gpuc_result **result);

/* Shorthands for gpuc_call */

/** Make or replace a vector. */
GPUC_API gpuc_status gpuc_put(gpuc_conn *conn, const char *name, const gpuc_type *type,
                              const void *data);
/** Add rows, or one row, at the end. Makes the vector if there is none. */
GPUC_API gpuc_status gpuc_append(gpuc_conn *conn, const char *name, const gpuc_type *type,
                                 const void *data);
/** Read a whole vector. GPUC_E_RANGE unless it has exactly `size_bytes`. */
GPUC_API gpuc_status gpuc_get(gpuc_conn *conn, const char *name, void *data, uint64_t size_bytes);
/** The same, but GPUC_E_TYPE unless it has just this type and shape. `data` is then untouched. */
GPUC_API gpuc_status gpuc_get_typed(gpuc_conn *conn, const char *name, const gpuc_type *type,
                                    void *data);
/** Read a range of a value into memory. */
GPUC_API gpuc_status gpuc_read(gpuc_conn *conn, const gpuc_value *value, uint64_t offset_bytes,
                               void *data, uint64_t size_bytes);
/** Describe a vector, in `(*result)->info`. */
GPUC_API gpuc_status gpuc_stat(gpuc_conn *conn, const char *name, gpuc_result **result);
GPUC_API gpuc_status gpuc_rm(gpuc_conn *conn, const char *name);
/** Run a program of docs/transforms.md. `result` may be NULL. */
GPUC_API gpuc_status gpuc_eval(gpuc_conn *conn, const char *program, const gpuc_binding *bindings,
                               size_t n_bindings, gpuc_result **result);
/** Run a program that changes no vector: whatever it assigns or writes is its own. */
GPUC_API gpuc_status gpuc_query(gpuc_conn *conn, const char *program, const gpuc_binding *bindings,
                                size_t n_bindings, gpuc_result **result);

/* Pipelining */

/**
 * Start a request without waiting for the daemon. Requests take effect in order, and go on after a
 * failure. The struct is copied; all that it points to is borrowed until gpuc_next gives its
 * result. A request that fails here has no result.
 *
 * @retval GPUC_E_LIMIT  64 results are yet to be taken.
 */
GPUC_API gpuc_status gpuc_submit(gpuc_conn *conn, const gpuc_request *request);

/**
 * Move pending requests along, and take the result of the oldest, whose own outcome is in its
 * `status`. Waits at most `timeout_ms`, which may be 0 or GPUC_FOREVER.
 *
 * @retval GPUC_E_PENDING    It has not finished, and goes on.
 * @retval GPUC_E_NOT_FOUND  No request is pending.
 */
GPUC_API gpuc_status gpuc_next(gpuc_conn *conn, uint32_t timeout_ms, gpuc_result **result);

/**
 * A descriptor that polls readable when gpuc_next has work to do. It is the library's, and stays
 * the same across restarts of the daemon; after `fork`, ask again.
 */
GPUC_API gpuc_status gpuc_fd(gpuc_conn *conn, int *fd);

/**
 * End each request that has no answer yet. The results remain to be taken.
 *
 * The daemon has 200 ms to end them, each with GPUC_E_CANCELLED or, if it was nearly done, with its
 * own outcome; the connection's values and buffers then stay as they are. If it is late, or is
 * release 0.1.0, or a staged transfer is under way, the socket is closed as by a restart, and a
 * write that was sent gives GPUC_E_OUTCOME_UNKNOWN. A timeout ends its request in the same way.
 */
GPUC_API void gpuc_cancel(gpuc_conn *conn);

/**
 * Ask that the pending requests with this tag end early. It does not wait, and never closes the
 * socket, so other requests are not affected. Each still gives a result, and borrows its memory
 * until then: GPUC_E_CANCELLED, or its own outcome if it was too far along.
 */
GPUC_API void gpuc_withdraw(gpuc_conn *conn, const void *tag);

/* Pinned buffers */

/** Host memory that the device reads and writes directly. Use `data` as a plain array. */
typedef struct gpuc_buffer {
    void *data; /**< Aligned to a page. At first it holds zeros, or your own user's old bytes. */
    uint64_t size_bytes;
} gpuc_buffer;

/**
 * Borrow pinned memory. It keeps its address and contents until it is freed. After a restart of the
 * daemon or a timeout that closed the socket, and on other connections, it serves as ordinary
 * memory.
 *
 * @retval GPUC_E_NO_MEMORY    The pool is full; ordinary memory still works.
 * @retval GPUC_E_UNSUPPORTED  The socket passes no descriptors.
 */
GPUC_API gpuc_status gpuc_buffer_new(gpuc_conn *conn, uint64_t size_bytes, gpuc_buffer **buffer);

/** No pending request may be using it. Takes NULL. Does not block. */
GPUC_API void gpuc_buffer_free(gpuc_buffer *buffer);

/* Raw pointers */

/** A vector's own memory, in this process. */
struct gpuc_mapping {
    void *data;            /**< A device pointer; host memory if `device` is -1. */
    const gpuc_info *info; /**< The vector when it was mapped: type, length and capacity. */
    int device;            /**< The card's CUDA ordinal in this process; -1 on the cpu backend. */
    uint32_t flags;
    const char *suffix; /**< From gpuc_map_prefix: the name without the prefix. Else all of it. */
};

/** For gpuc_map. */
enum { GPUC_MAP_WRITE = 1 << 0 };

/**
 * Map a vector with no copy, read-only unless asked. It needs read and write permission either way.
 *
 * Loads libcuda, and uses the calling thread's context if that is on the daemon's card, else the
 * card's primary context, which is the CUDA runtime's. The mapping outlives the connection and the
 * daemon. If the name is replaced or removed, it stays on the old value.
 *
 * @retval GPUC_E_DEVICE  There is no driver, or this process cannot see the card.
 */
GPUC_API gpuc_status gpuc_map(gpuc_conn *conn, const char *name, uint32_t flags,
                              gpuc_mapping **mapping);

/** As gpuc_commit's `length`: leave it as it is. */
#define GPUC_SAME_LENGTH UINT64_MAX

/**
 * Wait for the work of the mapping's context, then announce its writes as a new version, of
 * `length` rows within the capacity.
 *
 * @retval GPUC_E_CHANGED  The name no longer has this memory.
 */
GPUC_API gpuc_status gpuc_commit(gpuc_conn *conn, const gpuc_mapping *mapping, uint64_t length);

/**
 * Waits for the work of the mapping's context. Takes NULL. Once every mapper has done this before
 * closing its connection, the daemon may move the vector again.
 */
GPUC_API void gpuc_unmap(gpuc_mapping *mapping);

/** The vectors of a prefix, in byte order of their names. */
typedef struct gpuc_mappings {
    gpuc_mapping **items; /**< Set one to NULL to keep it, and gpuc_unmap it yourself. */
    size_t n_items;
} gpuc_mappings;

/**
 * Map every vector whose name starts with `prefix`, as they all are at one instant. The first call
 * copies them into one allocation, a pack, so that each process needs one import for them all.
 * Each mapping is as from gpuc_map, and starts at a multiple of 256 bytes.
 *
 * @retval GPUC_E_NOT_FOUND  No name has the prefix.
 * @retval GPUC_E_DENIED     You may not read and write every one of them.
 * @retval GPUC_E_INVALID    Some of them are packed with others, and are mapped for writing.
 */
GPUC_API gpuc_status gpuc_map_prefix(gpuc_conn *conn, const char *prefix, uint32_t flags,
                                     gpuc_mappings **mappings);

/** Unmap each item, and free the list. Takes NULL. */
GPUC_API void gpuc_unmap_all(gpuc_mappings *mappings);

#ifdef __cplusplus
}
#endif

#endif
