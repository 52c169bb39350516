// How C++ types appear as element types and shapes. Part of gpuclient.hpp.
#ifndef GPUCLIENT_TYPES_HPP
#define GPUCLIENT_TYPES_HPP

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "gpuclient.h"

namespace gpuclient
{

namespace detail
{
template <class T> constexpr gpuc_dtype default_dtype()
{
    constexpr int log_bytes = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);

    static_assert(!std::is_arithmetic_v<T> || sizeof(T) <= 8, "numbers have at most 64 bits");
    if (std::is_same_v<T, bool>)
        return GPUC_BOOL;
    if (std::is_integral_v<T>)
        return static_cast<gpuc_dtype>((std::is_signed_v<T> ? GPUC_I8 : GPUC_U8) + log_bytes);
    if (std::is_floating_point_v<T>)
        return sizeof(T) == 4 ? GPUC_F32 : GPUC_F64;
    return GPUC_RECORD;
}
} // namespace detail

/// Specialize this for a scalar of your own, such as GPUC_F16 for __half.
template <class T> inline constexpr gpuc_dtype dtype_of = detail::default_dtype<T>();

namespace detail
{

// The arrays within an item are its vector's last axes.
template <class T> struct item {
    using element = T;
    static constexpr uint32_t ndim = 0;
    static void get_shape(uint64_t *) {}
};

template <class T, size_t N> struct item<T[N]> {
    using element = typename item<T>::element;
    static constexpr uint32_t ndim = 1 + item<T>::ndim;
    static void get_shape(uint64_t *shape)
    {
        *shape = N;
        item<T>::get_shape(shape + 1);
    }
};

template <class T, size_t N> struct item<std::array<T, N>> : item<T[N]> {
};

template <class Range>
using item_in =
    std::remove_cv_t<std::remove_pointer_t<decltype(std::data(std::declval<Range &>()))>>;

struct record_layout {
    gpuc_record record;
    std::vector<gpuc_field> fields;
    std::string names; // Each ends with a zero byte.

    template <class Member> void add(const void *whole, const Member &member)
    {
        gpuc_field field{};
        size_t start = fields.empty() ? 0 : next_name();

        static_assert(dtype_of<typename item<Member>::element> != GPUC_RECORD,
                      "a record's members are numbers, or arrays of them");
        field.name = &names[names.find_first_not_of('\0', start)];
        field.offset_bytes = static_cast<uint64_t>(reinterpret_cast<const char *>(&member) -
                                                   static_cast<const char *>(whole));
        field.dtype = dtype_of<typename item<Member>::element>;
        field.ndim = item<Member>::ndim;
        item<Member>::get_shape(field.shape);
        fields.push_back(field);
    }

    size_t next_name() const
    {
        return names.find('\0', static_cast<size_t>(fields.back().name - names.data()));
    }
};

// It is never freed, so that it serves while static objects are being destroyed.
template <class Struct, class... Members>
const gpuc_record *describe(const Struct &whole, const char *names, const Members &...members)
{
    auto *layout = new record_layout{ {}, {}, names };

    for (char &c : layout->names)
        c = c == ',' || c == ' ' ? '\0' : c;
    (layout->add(&whole, members), ...);
    layout->record = { sizeof whole, sizeof...(members), layout->fields.data() };
    return &layout->record;
}

inline bool same_field(const gpuc_field &a, const gpuc_field &b)
{
    return std::strcmp(a.name, b.name) == 0 && a.offset_bytes == b.offset_bytes &&
           a.dtype == b.dtype && std::equal(a.shape, a.shape + a.ndim, b.shape, b.shape + b.ndim);
}

inline bool same_record(const gpuc_record &a, const gpuc_record &b)
{
    return a.item_bytes == b.item_bytes &&
           std::is_permutation(a.fields, a.fields + a.n_fields, b.fields, b.fields + b.n_fields,
                               same_field);
}

// Whether `whole` is an array, of any shape, of these items.
inline bool consists_of(const gpuc_type &whole, const gpuc_type &one)
{
    return whole.dtype == one.dtype && whole.ndim >= one.ndim &&
           std::equal(one.shape, one.shape + one.ndim, whole.shape + whole.ndim - one.ndim) &&
           (!one.record || same_record(*whole.record, *one.record));
}

inline std::string type_text(gpuc_dtype dtype, uint32_t ndim, const uint64_t *shape)
{
    const char *name = gpuc_dtype_name(dtype);
    std::string text = name ? name : "";

    for (uint32_t i = 0; i < ndim; i++)
        text += (i ? ", " : "[") + std::to_string(shape[i]) + (i + 1 < ndim ? "" : "]");
    return text;
}

inline std::string type_text(const gpuc_type &type)
{
    std::string text;

    for (uint32_t i = 0; type.record && i < type.record->n_fields; i++) {
        const gpuc_field &field = type.record->fields[i];

        text += (i ? ", " : "{") + type_text(field.dtype, field.ndim, field.shape) + " " +
                field.name + " at " + std::to_string(field.offset_bytes);
    }
    if (type.record)
        text += "; " + std::to_string(type.record->item_bytes) + " bytes}";
    return text + type_text(type.dtype, type.ndim, type.shape);
}

} // namespace detail

/// The type of an array of T with these lengths: f32[n, 3] for `type_of<float[3]>(n)`.
template <class T, class... Lengths> gpuc_type type_of(Lengths... lengths)
{
    using item = detail::item<std::remove_cv_t<T>>;
    using element = typename item::element;
    gpuc_type type{ dtype_of<element>, sizeof...(lengths) + item::ndim, {}, nullptr };
    uint64_t *shape = type.shape;

    static_assert(sizeof...(lengths) + item::ndim <= GPUC_MAX_DIMS, "there are too many axes");
    ((*shape++ = static_cast<uint64_t>(lengths)), ...);
    item::get_shape(shape);
    if constexpr (dtype_of<element> == GPUC_RECORD) // If this fails, see GPUCLIENT_RECORD.
        type.record = gpuclient_record_of(static_cast<const element *>(nullptr));
    return type;
}

} // namespace gpuclient

/// Make a struct a record: `GPUCLIENT_RECORD(particle, pos, mass);`, in the struct's namespace.
/// The members' names are looked up within a class that is derived from it.
#define GPUCLIENT_RECORD(Struct, ...)                                                              \
    inline const gpuc_record *gpuclient_record_of(const Struct *)                                  \
    {                                                                                              \
        struct gpuclient_derived : Struct {                                                        \
            const gpuc_record *gpuclient_describe() const                                          \
            {                                                                                      \
                return ::gpuclient::detail::describe<Struct>(*this, #__VA_ARGS__, __VA_ARGS__);    \
            }                                                                                      \
        };                                                                                         \
        static const gpuc_record *const gpuclient_made = gpuclient_derived().gpuclient_describe(); \
        return gpuclient_made;                                                                     \
    }                                                                                              \
    static_assert(std::is_trivially_copyable_v<Struct>, "a record is copied as bytes")

#endif
