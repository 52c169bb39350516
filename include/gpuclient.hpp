// libgpuclient for C++17: named vectors on a GPU, with types and exceptions. See docs/cpp.md.
//
//     gpuclient::vector<float> x("x");
//     x.assign({ 1, 2, 3 });
//     float sum = gpuclient::here().query("sum(x * k)", { { "k", 2 } })[0].as<float>();
#ifndef GPUCLIENT_HPP
#define GPUCLIENT_HPP

#include <memory>
#include <new>
#include <stdexcept>
#include <string_view>

#include <pthread.h>

#include "gpuclient_files.h"
#include "gpuclient_types.hpp"

namespace gpuclient
{

/// What every failure throws.
class error : public std::runtime_error
{
public:
    error(gpuc_status status, const std::string &message) : runtime_error(message), status_(status)
    {
    }
    gpuc_status status() const noexcept { return status_; }

private:
    gpuc_status status_;
};

namespace detail
{

// A connection stays open while any result or mapping shares it.
using link = std::shared_ptr<gpuc_conn>;

inline void check(const link &conn, gpuc_status status)
{
    if (status != GPUC_OK)
        throw error(status, gpuc_message(conn.get()));
}

template <class T> void require_items(const gpuc_type &type, const std::string &what)
{
    if (!consists_of(type, type_of<T>()))
        throw error(GPUC_E_TYPE, what + " is " + type_text(type) + ", and not made of " +
                                     type_text(type_of<T>()));
}

template <class T> void require_rows(const gpuc_type &type, const std::string &what)
{
    if (type.ndim != item<T>::ndim + 1 || !consists_of(type, type_of<T>()))
        throw error(GPUC_E_TYPE, what + " is " + type_text(type) + ", and not rows of " +
                                     type_text(type_of<T>()));
}

template <class Struct> Struct sized()
{
    Struct fields{};
    fields.struct_size = sizeof fields;
    return fields;
}

} // namespace detail

// The structs of the C API, with every other field at its default.

inline gpuc_options options()
{
    return detail::sized<gpuc_options>();
}

inline gpuc_request request(gpuc_method method, const char *name = nullptr)
{
    auto fields = detail::sized<gpuc_request>();
    fields.method = method;
    fields.name = name;
    return fields;
}

inline gpuc_file file(const char *path)
{
    auto fields = detail::sized<gpuc_file>();
    fields.path = path;
    return fields;
}

/// One version of a vector, or one value of a program. Each read checks the type.
class value
{
public:
    const gpuc_value &raw() const { return *value_; }
    const gpuc_type &type() const { return value_->type; }

    /// All of it, in C order, into a contiguous range that has just its size.
    template <class Range> void copy_to(Range &&range) const
    {
        size_t n_items = count<detail::item_in<Range>>();

        if (n_items != std::size(range))
            throw error(GPUC_E_RANGE, "there are " + std::to_string(n_items) +
                                          " items, and room for " +
                                          std::to_string(std::size(range)));
        detail::check(conn_,
                      gpuc_read(conn_.get(), value_.get(), 0, std::data(range), raw().size_bytes));
    }

    template <class T, class Allocator = std::allocator<T>>
    std::vector<T, Allocator> to_vector(const Allocator &allocator = {}) const
    {
        if constexpr (std::is_same_v<T, bool>) { // A std::vector of them holds bits.
            std::vector<uint8_t> bytes(count<bool>());
            detail::check(conn_,
                          gpuc_read(conn_.get(), value_.get(), 0, bytes.data(), bytes.size()));
            return std::vector<T, Allocator>(bytes.begin(), bytes.end(), allocator);
        } else {
            std::vector<T, Allocator> items(count<T>(), allocator);
            copy_to(items);
            return items;
        }
    }

    /// Its one item.
    template <class T> T as() const
    {
        std::array<T, 1> item{};
        copy_to(item);
        return item[0];
    }

private:
    friend class result;
    value(detail::link conn, std::shared_ptr<const gpuc_value> held)
        : conn_(std::move(conn)), value_(std::move(held))
    {
    }

    template <class T> size_t count() const
    {
        detail::require_items<T>(type(), "the value");
        return raw().size_bytes / sizeof(T);
    }

    detail::link conn_;
    std::shared_ptr<const gpuc_value> value_;
};

/// The answer to a request: a list of values, and through `->` the rest of gpuc_result.
class result
{
public:
    const gpuc_result *operator->() const { return result_.get(); }
    size_t size() const { return result_->n_values; }

    value operator[](size_t index) const
    {
        if (index >= size())
            throw error(GPUC_E_RANGE, "the result has " + std::to_string(size()) + " values");
        return { conn_, { result_, result_->values[index] } };
    }

private:
    friend class connection;
    result(detail::link conn, gpuc_result *owned)
        : conn_(std::move(conn)), result_(owned, gpuc_result_free)
    {
    }

    detail::link conn_;
    std::shared_ptr<gpuc_result> result_;
};

template <class T> class vector;

/// A vector's own memory, in this process. It is read-only if T is const. The pointers are the
/// device's, unless device() is -1: `thrust::sort(thrust::device, m.begin(), m.end())`.
template <class T> class mapping
{
public:
    T *data() const { return static_cast<T *>(mapping_->data); }
    T *begin() const { return data(); }
    T *end() const { return data() + size(); }
    size_t size() const { return info().type.shape[0]; } ///< As it was when it was mapped.
    int device() const { return mapping_->device; }
    const gpuc_info &info() const { return *mapping_->info; }

    /// Wait for this process's kernels, and announce their writes as a new version.
    void commit(uint64_t length = GPUC_SAME_LENGTH) const
    {
        static_assert(!std::is_const_v<T>, "the mapping is read-only");
        detail::check(conn_, gpuc_commit(conn_.get(), mapping_.get(), length));
    }

private:
    friend class vector<std::remove_const_t<T>>;
    mapping(detail::link conn, const char *name) : conn_(std::move(conn))
    {
        gpuc_mapping *made = nullptr;
        uint32_t flags = std::is_const_v<T> ? 0 : uint32_t{ GPUC_MAP_WRITE };

        detail::check(conn_, gpuc_map(conn_.get(), name, flags, &made));
        mapping_.reset(made);
        detail::require_rows<std::remove_const_t<T>>(info().type, info().name);
    }

    detail::link conn_; // It closes after the unmap, so the daemon learns of that.
    std::unique_ptr<gpuc_mapping, void (*)(gpuc_mapping *)> mapping_{ nullptr, gpuc_unmap };
};

/// What an identifier of a program stands for. It borrows what it is given.
class binding
{
public:
    binding(const char *ident, const char *name) : raw_(gpuc_bind_vector(ident, name)) {}
    binding(const char *ident, const value &held) : raw_(gpuc_bind_value(ident, &held.raw())) {}
    template <class T> binding(const char *ident, const vector<T> &v) : binding(ident, v.name()) {}

    /// The program runs only if the vector still has the version that was mapped.
    template <class T>
    binding(const char *ident, const mapping<T> &mapped) : binding(ident, mapped.info().name)
    {
        raw_.if_version = mapped.info().version;
    }

    template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
    binding(const char *ident, Number number) : raw_(gpuc_bind_float(ident, double(number)))
    {
        if constexpr (std::is_integral_v<Number>)
            raw_ = gpuc_bind_int(ident, int64_t(number));
        if constexpr (std::is_unsigned_v<Number>)
            raw_.kind = std::is_same_v<Number, bool> ? GPUC_BIND_BOOL : GPUC_BIND_UINT;
    }

    /// An array that travels with the request. A string is a name, so give its c_str().
    template <class Range, class T = detail::item_in<const Range>,
              std::enable_if_t<!std::is_same_v<T, char>, int> = 0>
    binding(const char *ident, const Range &range)
        : raw_(gpuc_bind_array(ident, nullptr, std::data(range))),
          type_(type_of<T>(std::size(range)))
    {
    }

    gpuc_binding raw() const
    {
        gpuc_binding whole = raw_;
        whole.type = type_.dtype ? &type_ : raw_.type;
        return whole;
    }

private:
    gpuc_binding raw_;
    gpuc_type type_{};
};

/// Copies share one connection, which belongs to one thread at a time.
class connection
{
public:
    explicit connection(const gpuc_options &how = options())
    {
        gpuc_conn *made = nullptr;
        gpuc_status status = gpuc_connect(&how, &made);

        conn_.reset(made, gpuc_close);
        check(status);
    }

    /// For the rest of the C API: `gpu.check(gpuc_file_load(gpu.raw(), &file))`.
    gpuc_conn *raw() const { return conn_.get(); }
    void check(gpuc_status status) const { detail::check(conn_, status); }

    result call(const gpuc_request &fields) const
    {
        gpuc_result *made = nullptr;
        gpuc_status status = gpuc_call(raw(), &fields, &made);
        result answer(conn_, made);

        check(status);
        return answer;
    }

    result eval(const std::string &program, const std::vector<binding> &bindings = {}) const
    {
        return run(GPUC_EVAL, program, bindings);
    }

    /// The same, but whatever the program assigns is its own.
    result query(const std::string &program, const std::vector<binding> &bindings = {}) const
    {
        return run(GPUC_QUERY, program, bindings);
    }

    value get(const std::string &name) const { return call(request(GPUC_GET, name.c_str()))[0]; }

    /// Make or replace a vector of this shape: `put("m", items, n_rows, n_columns)`.
    template <class Range, class... Lengths>
    void put(const std::string &name, const Range &items, Lengths... shape) const
    {
        using T = detail::item_in<const Range>;
        gpuc_type type = sizeof...(shape) ? type_of<T>(shape...) : type_of<T>(std::size(items));
        gpuc_request fields = request(GPUC_PUT, name.c_str());

        fields.type = &type;
        fields.io = gpuc_io_memory(std::data(items), std::size(items) * sizeof(T));
        call(fields);
    }

private:
    template <class T> friend class vector;

    result run(gpuc_method method, const std::string &program,
               const std::vector<binding> &bindings) const
    {
        gpuc_request fields = request(method);
        std::vector<gpuc_binding> raws;

        raws.reserve(bindings.size());
        for (const binding &each : bindings)
            raws.push_back(each.raw());
        fields.program = program.c_str();
        fields.bindings = raws.data();
        fields.n_bindings = raws.size();
        return call(fields);
    }

    detail::link conn_;
};

/// The calling thread's own connection, with the default options. It opens when first used, and
/// closes when the thread ends. The main thread's outlasts every static object.
inline const connection &here()
{
    // Unlike a thread_local, a key's value is not destroyed by exit().
    static const pthread_key_t key = [] {
        pthread_key_t made;

        if (pthread_key_create(&made, [](void *own) { delete static_cast<connection *>(own); }))
            throw std::bad_alloc();
        return made;
    }();

    if (const void *own = pthread_getspecific(key))
        return *static_cast<const connection *>(own);

    auto opened = std::make_unique<connection>();
    if (pthread_setspecific(key, opened.get()))
        throw std::bad_alloc();
    return *opened.release();
}

/// A name in the daemon, as rows of T. Making and destroying the handle does nothing to the vector
/// and opens no connection, so it may stand at file scope.
template <class T> class vector
{
public:
    /// Each call uses here().
    constexpr explicit vector(std::string_view name)
    {
        if (name.size() >= sizeof name_ || name.find('\0') != name.npos)
            throw error(GPUC_E_INVALID, "the name is too long, or has a zero byte");
        for (size_t i = 0; i < name.size(); i++)
            name_[i] = name[i];
    }

    /// Each call uses `gpu`, which it borrows.
    constexpr vector(const connection &gpu, std::string_view name) : vector(name) { gpu_ = &gpu; }
    vector(connection &&, std::string_view) = delete;

    const char *name() const { return name_; }
    size_t size() const { return stat()->info->type.shape[0]; }
    size_t capacity() const { return stat()->info->capacity; }
    uint64_t version() const { return stat()->info->version; }

    bool exists() const
    {
        gpuc_status status = gpuc_stat(gpu().raw(), name_, nullptr);

        gpu().check(status == GPUC_E_NOT_FOUND ? GPUC_OK : status);
        return status == GPUC_OK;
    }

    /// Make or replace it.
    template <class Range = std::initializer_list<T>> void assign(const Range &rows) const
    {
        send(request(GPUC_PUT, name_), rows);
    }

    /// Add rows, or make it. If `keep` is given, only that many stay: the last ones.
    template <class Range = std::initializer_list<T>>
    void append(const Range &rows, uint64_t keep = 0) const
    {
        gpuc_request fields = request(GPUC_APPEND, name_);
        fields.keep = keep;
        send(fields, rows);
    }

    /// Overwrite the rows from `first` on.
    template <class Range = std::initializer_list<T>>
    void write(int64_t first, const Range &rows) const
    {
        gpuc_request fields = request(GPUC_WRITE, name_);
        fields.row = first;
        send(fields, rows);
    }

    void reserve(size_t n_rows) const
    {
        gpuc_request fields = request(GPUC_RESERVE, name_);
        fields.capacity = n_rows;
        gpu().call(fields);
    }

    void resize(size_t n_rows) const
    {
        gpuc_request fields = request(GPUC_RESIZE, name_);
        fields.length = n_rows;
        gpu().call(fields);
    }

    void remove() const { gpu().call(request(GPUC_RM, name_)); }

    /// Block until it has a version after this one, and give that.
    uint64_t wait(uint64_t version = 0) const
    {
        gpuc_request fields = request(GPUC_WAIT, name_);
        fields.version = version;
        return gpu().call(fields)->info->version;
    }

    std::vector<T> read() const { return rows(0, 0).template to_vector<T>(); }

    /// Into a contiguous range that has just its size.
    template <class Range> void read(Range &&range) const { rows(0, 0).copy_to(range); }

    /// One row, as a std::array if `T` is an array. A negative index counts from the end.
    auto at(int64_t row) const
    {
        value one = rows(row, row < INT64_MAX ? row + 1 : row);

        if (!one.type().shape[0])
            throw error(GPUC_E_RANGE, name_ + (" has no row " + std::to_string(row)));
        if constexpr (std::is_array_v<T>) // No function can return one.
            return one.as<std::array<std::remove_extent_t<T>, std::extent_v<T>>>();
        else
            return one.as<T>();
    }

    mapping<const T> map() const { return { gpu().conn_, name_ }; }
    mapping<T> map_for_writing() const { return { gpu().conn_, name_ }; }

private:
    const connection &gpu() const { return gpu_ ? *gpu_ : here(); }

    result stat() const
    {
        result answer = gpu().call(request(GPUC_STAT, name_));
        detail::require_rows<T>(answer->info->type, name_);
        return answer;
    }

    value rows(int64_t first, int64_t end) const
    {
        gpuc_request fields = request(GPUC_GET, name_);
        fields.row = first;
        fields.end_row = end;

        value got = gpu().call(fields)[0];
        detail::require_rows<T>(got.type(), name_);
        return got;
    }

    template <class Range> void send(gpuc_request fields, const Range &range) const
    {
        static_assert(std::is_same_v<detail::item_in<const Range>, T>,
                      "the range holds another type than the vector");
        gpuc_type type = type_of<T>(std::size(range));

        fields.type = &type;
        fields.io = gpuc_io_memory(std::data(range), std::size(range) * sizeof(T));
        gpu().call(fields);
    }

    const connection *gpu_ = nullptr;
    char name_[512] = {}; // No string, which would have to be destroyed.
};

/// For a std::vector or thrust::host_vector that the device reads and writes directly, with no
/// copy on the host. Through other connections it serves as ordinary memory.
template <class T> class pinned_allocator
{
public:
    using value_type = T;
    using is_always_equal = std::true_type;

    pinned_allocator() = default; ///< Allocates from here().
    explicit pinned_allocator(const connection &gpu) : gpu_(&gpu) {}
    explicit pinned_allocator(connection &&) = delete;
    template <class U> pinned_allocator(const pinned_allocator<U> &other) : gpu_(other.gpu_) {}

    T *allocate(size_t n) const
    {
        const connection &gpu = gpu_ ? *gpu_ : here();
        trailer after{};

        if (n > (SIZE_MAX - sizeof after) / sizeof(T))
            throw std::bad_array_new_length();
        gpu.check(gpuc_buffer_new(gpu.raw(), n * sizeof(T) + sizeof after, &after.buffer));

        T *items = static_cast<T *>(after.buffer->data);
        std::memcpy(static_cast<void *>(items + n), &after, sizeof after);
        return items;
    }

    void deallocate(T *items, size_t n) const noexcept
    {
        trailer after{};

        std::memcpy(&after, static_cast<const void *>(items + n), sizeof after);
        gpuc_buffer_free(after.buffer);
    }

    template <class U> bool operator==(const pinned_allocator<U> &) const { return true; }
    template <class U> bool operator!=(const pinned_allocator<U> &) const { return false; }

private:
    template <class U> friend class pinned_allocator;

    struct trailer { // It follows the items, which thus start on a page.
        gpuc_buffer *buffer;
    };

    const connection *gpu_ = nullptr;
};

} // namespace gpuclient

#endif
