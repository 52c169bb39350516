#include "obj.h"

#include <err.h>
#include <stdbool.h>
#include <string.h>

#include "example.h"

#define SPACE " \t\r\n"

/* Rows of three 4-byte numbers, in a stream that grows. */
struct rows {
    FILE *stream;
    char *bytes;
    size_t size;
    long n;
};

static void rows_open(struct rows *rows)
{
    *rows = (struct rows){ 0 };
    rows->stream = open_memstream(&rows->bytes, &rows->size);
    if (!rows->stream)
        err(1, "open_memstream");
}

static void rows_add(struct rows *rows, const void *row)
{
    if (fwrite(row, 4, 3, rows->stream) != 3)
        err(1, "fwrite");
    rows->n++;
}

static void rows_put(struct rows *rows, gpuc_conn *conn, const char *name, gpuc_dtype dtype)
{
    if (fclose(rows->stream) != 0)
        err(1, "fclose");
    must(conn, gpuc_put(conn, name, &GPUC_TYPE(dtype, (uint64_t)rows->n, 3), rows->bytes));
    free(rows->bytes);
}

static bool vertex_read(struct rows *vertices, char *text)
{
    float vertex[3];

    for (int i = 0; i < 3; i++) {
        const char *start = text;
        vertex[i] = strtof(start, &text);
        if (text == start)
            return false;
    }
    rows_add(vertices, vertex);
    return true;
}

/* Corners look like 7, 7/2 or -1//3: from 1, or back from the last vertex so far. */
static bool face_read(struct rows *faces, char *text, long n_vertices)
{
    int32_t triangle[3] = { 0 };
    int n = 0;

    for (char *word; (word = strtok_r(text, SPACE, &text)); n++) {
        long index = strtol(word, &word, 10);
        if (!index || index > n_vertices || index < -n_vertices || (*word && *word != '/'))
            return false;
        triangle[1] = triangle[2];
        triangle[n ? 2 : 0] = (int32_t)(index > 0 ? index - 1 : n_vertices + index);
        if (n >= 2)
            rows_add(faces, triangle);
    }
    return n >= 3;
}

void obj_put(gpuc_conn *conn, const char *path, const char *vertices_name, const char *faces_name)
{
    FILE *file = fopen(path, "re");
    struct rows vertices, faces;
    char *line = NULL, *rest;
    size_t capacity = 0;

    if (!file)
        err(1, "%s", path);
    rows_open(&vertices);
    rows_open(&faces);
    for (long number = 1; getline(&line, &capacity, file) >= 0; number++) {
        line[strcspn(line, "#")] = '\0';

        const char *kind = strtok_r(line, SPACE, &rest);
        if (kind && strcmp(kind, "v") == 0 && !vertex_read(&vertices, rest))
            errx(1, "%s:%ld: a vertex needs three numbers", path, number);
        if (kind && strcmp(kind, "f") == 0 && !face_read(&faces, rest, vertices.n))
            errx(1, "%s:%ld: a face needs three or more of the vertices so far", path, number);
    }
    if (ferror(file))
        err(1, "%s", path);
    if (!faces.n)
        errx(1, "%s has no faces", path);
    free(line);
    fclose(file);
    rows_put(&vertices, conn, vertices_name, GPUC_F32);
    rows_put(&faces, conn, faces_name, GPUC_I32);
}
