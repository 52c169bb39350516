/* Text and numbers for people. Whatever came from outside is shown, and never obeyed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { SCREEN_COLUMNS = 80 };

/* Returned by value, to be used as `show_bytes(n).text` within one expression. */
struct shown {
    char text[24];
};

struct shown show_bytes(double size_bytes); /* "1.5 GiB" */
struct shown show_rate(double bytes_per_s); /* "41.9 GB/s": links are rated in powers of ten. */
struct shown show_count(double count);      /* "12345", "1.2M" */
struct shown show_time(double time_us);     /* "14 us", "3.2 ms", "2h 05m" */

/* Control characters, those that reorder a line, and bad UTF-8 come out as \xNN. */
void show_text(FILE *out, const char *text);
int show_width(const char *text);

/* In exactly `width` columns: padded, or cut with a mark. */
void show_cell(FILE *out, const char *text, int width);

/* After `label`, and on further lines that are indented as far. Nothing if `text` is empty. */
void show_wrapped(FILE *out, const char *label, const char *text);

/* `width` columns in brackets: `used` is drawn full, and the rest of `taken` faint. */
void show_gauge(FILE *out, int width, double used, double taken, double total);

/* A column of a chart, `fraction` high. Only 0 is blank. */
const char *show_level(double fraction);

/* The terminal's size; 80 by 24 if `fd` is none. */
void terminal_size(int fd, int *columns, int *rows);

double seconds_now(void);
