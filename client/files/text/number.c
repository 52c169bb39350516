/*
 * Scans, stores and prints numbers. Any thread.
 *
 * libc does the rounding. strtod is given only digits and an exponent, and only the digits and the
 * exponent of printf's output are kept, so the locale's decimal mark never matters.
 */
#include "files/text/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/io/ascii.h"
#include "wire/type.h"

enum { MAX_EXPONENT = 100000 };

union double_bits {
    double value;
    uint64_t bits;
};

static bool take(const char **at, const char *token)
{
    size_t length = strlen(token);

    if (strncmp(*at, token, length) != 0)
        return false;
    *at += length;
    return true;
}

/* Take a sign, if there is one, and return whether it is a minus: a hyphen, or U+2212. */
static bool take_sign(const char **at)
{
    return !take(at, "+") && (take(at, "-") || take(at, "\xe2\x88\x92"));
}

static size_t take_digits(struct number *number, const char **at)
{
    const char *start = *at;

    for (; ascii_is_digit(**at); (*at)++)
        if (number->n_digits || **at != '0')
            number->digits[number->n_digits++] = **at;
    return (size_t)(*at - start);
}

static bool scan_word(struct number *number, const char *text, bool has_sign)
{
    size_t size = strlen(text);

    if (ascii_equal(text, size, "inf") || ascii_equal(text, size, "infinity")) {
        number->kind = NUMBER_INFINITY;
    } else if (ascii_equal(text, size, "nan") ||
               (size > 4 && ascii_equal(text, 4, "nan(") && text[size - 1] == ')')) {
        number->kind = NUMBER_NAN;
    } else if (!has_sign && (ascii_equal(text, size, "true") || ascii_equal(text, size, "false"))) {
        number->kind = NUMBER_TRUTH;
        number->digits[0] = '1';
        number->n_digits = size == strlen("true");
    } else {
        return false;
    }
    return true;
}

/* Microsoft's C library used to print these after "1.", and padded them as it would digits. */
static bool scan_old_windows_word(struct number *number, const char *at)
{
    bool is_infinity = take(&at, "#INF");

    if (!is_infinity && !take(&at, "#IND") && !take(&at, "#QNAN") && !take(&at, "#SNAN"))
        return false;
    number->kind = is_infinity ? NUMBER_INFINITY : NUMBER_NAN;
    return !at[strspn(at, "0eE+")];
}

/* Take any further groups of three digits, which must all have the same separator before them. */
static bool scan_groups(struct number *number, const char **at, char decimal)
{
    /* The last four are U+2019, and the no-break, narrow no-break and thin spaces. */
    const char *const separators[] = { decimal == '.' ? "," : ".",
                                       " ",
                                       "'",
                                       "\xe2\x80\x99",
                                       "\xc2\xa0",
                                       "\xe2\x80\xaf",
                                       "\xe2\x80\x89" };

    for (size_t i = 0; i < ARRAY_LEN(separators); i++) {
        size_t n_groups = 0;

        for (; take(at, separators[i]); n_groups++)
            if (take_digits(number, at) != 3)
                return false;
        if (n_groups) {
            number->grouped = true;
            number->doubtful = **at != decimal && (i == 1 || (i == 0 && n_groups == 1));
            break;
        }
    }
    return true;
}

/* Fortran writes a D where others write an E, and no letter before an exponent of three digits. */
static bool scan_exponent(struct number *number, const char **at, bool may_lack_letter)
{
    bool lacks_letter =
        may_lack_letter && (**at == '+' || **at == '-') && strlen(*at) == 4 && (*at)[1] != '0';

    if (!lacks_letter && (!**at || !strchr("eEdD", **at)))
        return true;
    *at += !lacks_letter;

    bool negative = take_sign(at);
    int exponent = 0;
    if (!ascii_is_digit(**at))
        return false;
    for (; ascii_is_digit(**at); (*at)++)
        if (exponent < MAX_EXPONENT)
            exponent = exponent * 10 + (**at - '0');
    number->exponent += negative ? -exponent : exponent;
    number->kind = NUMBER_REAL;
    return true;
}

bool number_scan(struct number *number, const char *text, char decimal)
{
    const char *at = text;

    memset(number, 0, offsetof(struct number, digits));
    if (strlen(text) > NUMBER_MAX_CHARS)
        return false;
    number->negative = take_sign(&at);
    if (ascii_is_letter(*at))
        return scan_word(number, at, at != text);

    size_t n_whole = take_digits(number, &at), n_fraction = 0;
    bool may_group = n_whole >= 1 && n_whole <= 3 && number->n_digits == n_whole;
    if (may_group && *at && *at != decimal && !scan_groups(number, &at, decimal))
        return false;
    if (*at == decimal) {
        if (*++at == '#' && n_whole == 1)
            return scan_old_windows_word(number, at);
        n_fraction = take_digits(number, &at);
        number->exponent = -(int)n_fraction;
        number->marked = true;
        if (decimal == ',' && !(n_whole && n_fraction)) /* "1," is a number and a delimiter. */
            return false;
    }
    if (number->marked || (number->negative && !number->n_digits))
        number->kind = NUMBER_REAL;
    return n_whole + n_fraction > 0 && scan_exponent(number, &at, n_whole <= 1 && n_fraction) &&
           !*at;
}

static uint64_t float_bits(gpuc_dtype dtype, double value)
{
    return float_narrow(dtype_info(dtype)->format, (union double_bits){ value }.bits);
}

static double float_value(gpuc_dtype dtype, uint64_t bits)
{
    return (union double_bits){ .bits = float_widen(dtype_info(dtype)->format, bits) }.value;
}

/* The nearest value of the type to the decimal "DIGITSeEXPONENT". Out of range it is not finite. */
static double float_parse(const char *text, gpuc_dtype dtype)
{
    if (dtype == GPUC_F32)
        return strtof(text, NULL);
    return float_value(dtype, float_bits(dtype, strtod(text, NULL)));
}

static const char *store_float(const struct number *number, gpuc_dtype dtype, void *element)
{
    double value = number->kind == NUMBER_NAN ? NAN : INFINITY;

    if (number->kind != NUMBER_NAN && number->kind != NUMBER_INFINITY) {
        char text[sizeof number->digits + 16];

        snprintf(text, sizeof text, "0%.*se%d", (int)number->n_digits, number->digits,
                 number->exponent);
        value = float_parse(text, dtype);
        if (!isfinite(value))
            return "is out of range for";
    }

    uint64_t bits = float_bits(dtype, number->negative ? -value : value);
    if (isinf(value) && dtype_info(dtype)->format.finite)
        return "is no value of";
    memcpy(element, &bits, dtype_bytes(dtype));
    return NULL;
}

static const char *store_integer(const struct number *number, gpuc_dtype dtype, void *element)
{
    int n_digits = (int)number->n_digits, n_whole = n_digits ? n_digits + number->exponent : 0;
    uint64_t size = 0, most = UINT64_MAX >> (64 - 8 * dtype_bytes(dtype));

    if (number->kind == NUMBER_NAN || number->kind == NUMBER_INFINITY)
        return "is no value of";
    for (int i = n_whole > 0 ? n_whole : 0; i < n_digits; i++)
        if (number->digits[i] != '0')
            return "is not a whole number, so it does not fit";
    for (int i = 0; i < n_whole; i++)
        if (__builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, i < n_digits ? number->digits[i] - '0' : 0, &size))
            return "is out of range for";

    if (dtype_is_signed(dtype))
        most = most / 2 + number->negative;
    else if (number->negative || dtype == GPUC_BOOL)
        most = !number->negative;
    if (size > most)
        return "is out of range for";
    size = number->negative ? 0 - size : size;
    memcpy(element, &size, dtype_bytes(dtype));
    return NULL;
}

const char *number_store(const struct number *number, gpuc_dtype dtype, void *element)
{
    return dtype_is_float(dtype) ? store_float(number, dtype, element)
                                 : store_integer(number, dtype, element);
}

/* `digits` times ten to the `exponent`. */
struct decimal {
    uint64_t digits;
    int exponent;
};

static struct decimal decimal_nearest(double value, int n_digits)
{
    struct decimal decimal = { 0 };
    char text[64];

    snprintf(text, sizeof text, "%.*e", n_digits - 1, value);
    const char *e = strrchr(text, 'e');
    for (const char *c = text; c < e; c++)
        if (ascii_is_digit(*c))
            decimal.digits = decimal.digits * 10 + (uint64_t)(*c - '0');
    decimal.exponent = (int)strtol(e + 1, NULL, 10) - (n_digits - 1);
    return decimal;
}

static bool decimal_reads_as(struct decimal decimal, double value, gpuc_dtype dtype)
{
    char text[48];

    snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
    return float_parse(text, dtype) == value;
}

/*
 * The decimal with the fewest digits that reads back as `value`, which is finite and above 0. Its
 * digits may end in zeros.
 */
static struct decimal decimal_shortest(double value, gpuc_dtype dtype)
{
    struct float_format format = dtype_info(dtype)->format;
    int exponent;
    bool power_of_two = frexp(value, &exponent) == 0.5;
    bool normal = exponent > 1 - float_bias(format);

    /* Any decimal this long survives a round trip through a normal number, so start there. */
    int safe_digits = normal ? format.fraction_bits * 3 / 10 : 0;
    for (int n_digits = safe_digits ? safe_digits : 1;; n_digits++) {
        struct decimal decimal = decimal_nearest(value, n_digits);

        if (n_digits == DBL_DECIMAL_DIG || decimal_reads_as(decimal, value, dtype))
            return decimal;
        /*
         * The gap between floats doubles at a power of two, so the next decimal up may round to the
         * value although the nearest does not.
         */
        decimal.digits++;
        if (power_of_two && decimal_reads_as(decimal, value, dtype))
            return decimal;
    }
}

/* The layout is that of Python's repr, without the ".0" after a whole number. */
static int decimal_print(char *text, size_t size, struct decimal decimal)
{
    static const char zeros[] = "0000000000000000";
    char digits[24];

    for (; decimal.digits % 10 == 0; decimal.digits /= 10)
        decimal.exponent++;

    int n_digits = snprintf(digits, sizeof digits, "%" PRIu64, decimal.digits);
    int n_whole = n_digits + decimal.exponent;
    if (n_whole < -3 || n_whole > 16)
        return snprintf(text, size, "%c%s%se%+03d", digits[0], n_digits > 1 ? "." : "", digits + 1,
                        n_whole - 1);
    if (n_whole <= 0)
        return snprintf(text, size, "0.%.*s%s", -n_whole, zeros, digits);
    if (n_whole >= n_digits)
        return snprintf(text, size, "%s%.*s", digits, decimal.exponent, zeros);
    return snprintf(text, size, "%.*s.%s", n_whole, digits, digits + n_whole);
}

static int float_print(char text[NUMBER_TEXT_BYTES], double value, gpuc_dtype dtype)
{
    int length = 0;

    if (signbit(value) && !isnan(value))
        text[length++] = '-';
    if (!isfinite(value) || value == 0)
        return length + snprintf(text + length, 4,
                                 isnan(value)   ? "nan"
                                 : isinf(value) ? "inf"
                                                : "0");
    return length + decimal_print(text + length, NUMBER_TEXT_BYTES - 1,
                                  decimal_shortest(fabs(value), dtype));
}

size_t number_print(char text[NUMBER_TEXT_BYTES], gpuc_dtype dtype, const void *element)
{
    size_t size = dtype_bytes(dtype), unused_bits = 64 - 8 * size;
    uint64_t bits = 0;

    memcpy(&bits, element, size);
    if (dtype_is_float(dtype))
        return (size_t)float_print(text, float_value(dtype, bits), dtype);
    if (dtype_is_signed(dtype))
        return (size_t)snprintf(text, NUMBER_TEXT_BYTES, "%" PRId64,
                                (int64_t)(bits << unused_bits) >> unused_bits);
    return (size_t)snprintf(text, NUMBER_TEXT_BYTES, "%" PRIu64,
                            dtype == GPUC_BOOL ? bits != 0 : bits);
}
