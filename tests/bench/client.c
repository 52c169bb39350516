/*
 * The benchmark's client: times requests through libgpuclient, checks what comes back, and prints
 * JSON. Times are in seconds.
 *
 *   pinned|ordinary BYTES ROUNDS   put and get; a line of output for each line of input
 *   eval PROGRAM ROUNDS            the caller checks the results
 *   small START_NS SECONDS         4 KiB up, doubled, down; from a time on CLOCK_MONOTONIC
 *   paced|uneven PAUSE_NS ROUNDS   the same, each after that pause, or one within 50% of it
 *   load BYTES SECONDS             uploads, from when it prints a line
 *   crowd BYTES SECONDS            uploads of ordinary memory; prints a line, and reads its start
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpuclient.h"
#include "wire/util.h"

enum { SMALL_ITEMS = 1024, MAX_SAMPLES = 1 << 20, WARM_ROUNDS = 5 };

struct samples {
    size_t count;
    double seconds[MAX_SAMPLES];
    double cpu_seconds;
    uint64_t start_ns;
    clock_t start_cpu;
};

static gpuc_conn *conn;
static char moved[32]; /* The name of the vector that goes up and down. */

static void require(gpuc_status status)
{
    if (status != GPUC_OK)
        errx(1, "%s: %s", gpuc_status_name(status), gpuc_message(conn));
}

static void samples_start(struct samples *samples)
{
    samples->start_cpu = clock();
    samples->start_ns = clock_now_ns();
}

static void samples_stop(struct samples *samples)
{
    samples->seconds[samples->count++] = (double)(clock_now_ns() - samples->start_ns) / 1e9;
    samples->cpu_seconds += (double)(clock() - samples->start_cpu) / CLOCKS_PER_SEC;
}

static void samples_reset(struct samples *samples)
{
    samples->count = 0;
    samples->cpu_seconds = 0;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void samples_print(struct samples *samples)
{
    qsort(samples->seconds, samples->count, sizeof(double), compare_doubles);
    printf("{\"median\": %g, \"p99\": %g, \"count\": %zu, \"cpu\": %g}",
           samples->seconds[samples->count / 2], samples->seconds[samples->count * 99 / 100],
           samples->count, samples->cpu_seconds / (double)samples->count);
}

/* With huge pages, as NumPy gives its arrays to the peers. */
static uint64_t *ordinary_memory(uint64_t size_bytes)
{
    void *data = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (data == MAP_FAILED)
        err(1, "mmap");
    madvise(data, size_bytes, MADV_HUGEPAGE);
    return data;
}

static uint64_t *pinned_memory(uint64_t size_bytes)
{
    gpuc_buffer *buffer = NULL;

    require(gpuc_buffer_new(conn, size_bytes, &buffer));
    return buffer->data;
}

static uint64_t word_at(uint64_t i)
{
    return (i + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

static void check_words(const uint64_t *words, uint64_t n_words)
{
    for (uint64_t i = 0; i < n_words; i++)
        if (words[i] != word_at(i))
            errx(1, "word %zu came back wrong", (size_t)i);
}

static void move_up(uint64_t *words, uint64_t size_bytes)
{
    require(gpuc_put(conn, moved, &GPUC_TYPE(GPUC_U64, size_bytes / sizeof(*words)), words));
}

static void move_down(uint64_t *words, uint64_t size_bytes)
{
    require(gpuc_get(conn, moved, words, size_bytes));
}

static void time_moves(void (*move)(uint64_t *, uint64_t), uint64_t *words, uint64_t size_bytes,
                       uint64_t n_rounds)
{
    static struct samples samples;

    move(words, size_bytes);
    samples_reset(&samples);
    for (uint64_t round = 0; round < n_rounds; round++) {
        samples_start(&samples);
        move(words, size_bytes);
        samples_stop(&samples);
    }
    samples_print(&samples);
}

/* Each turn sends up what the last brought down, so a wrong word stays wrong to the end. */
static void run_transfers(uint64_t *words, uint64_t size_bytes, uint64_t n_rounds)
{
    uint64_t n_words = size_bytes / sizeof(*words);

    snprintf(moved, sizeof moved, "moved-%d", getpid());
    for (uint64_t i = 0; i < n_words; i++)
        words[i] = word_at(i);
    move_up(words, size_bytes);
    memset(words, 0, size_bytes);
    move_down(words, size_bytes);

    while (getchar() == '\n') {
        printf("{\"up\": ");
        time_moves(move_up, words, size_bytes, n_rounds);
        printf(", \"down\": ");
        words[n_words - 1]++; /* Only a download puts it right. */
        time_moves(move_down, words, size_bytes, n_rounds);
        puts("}");
        fflush(stdout);
    }
    check_words(words, n_words);
    require(gpuc_rm(conn, moved));
}

static void run_eval(const char *program, uint64_t n_rounds)
{
    static struct samples samples;

    for (uint64_t round = 0; round < WARM_ROUNDS + n_rounds; round++) {
        gpuc_result *result = NULL;

        if (round == WARM_ROUNDS)
            samples_reset(&samples);
        samples_start(&samples);
        require(gpuc_eval(conn, program, NULL, 0, &result));
        samples_stop(&samples);
        gpuc_result_free(result);
    }
    samples_print(&samples);
}

static void double_small(struct samples *samples)
{
    const gpuc_type type = GPUC_TYPE(GPUC_F32, SMALL_ITEMS);
    float items[SMALL_ITEMS];
    gpuc_binding binding = gpuc_bind_array("x", &type, items);
    gpuc_result *result = NULL;
    int first = (int)samples->count;
    bool right = true;

    for (int i = 0; i < SMALL_ITEMS; i++)
        items[i] = (float)(first + i);
    samples_start(samples);
    require(gpuc_eval(conn, "x * 2", &binding, 1, &result));
    samples_stop(samples);

    const float *doubled = result->values[0]->data;
    for (int i = 0; i < SMALL_ITEMS; i++)
        right &= doubled[i] == 2 * items[i];
    if (!right)
        errx(1, "x * 2 came back wrong");
    gpuc_result_free(result);
}

static void require_no_libcuda(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096];

    if (!maps)
        err(1, "/proc/self/maps");
    while (fgets(line, sizeof(line), maps))
        if (strstr(line, "libcuda"))
            errx(1, "this client maps libcuda");
    fclose(maps);
}

static void run_small(uint64_t start_ns, double seconds)
{
    static struct samples samples;
    uint64_t end_ns = start_ns + (uint64_t)(seconds * 1e9);

    do {
        double_small(&samples);
        samples_reset(&samples);
    } while (clock_now_ns() < start_ns);
    do
        double_small(&samples);
    while (clock_now_ns() < end_ns && samples.count < MAX_SAMPLES);
    require_no_libcuda();
    samples_print(&samples);
}

static void run_paced(uint64_t pause_ns, double spread, uint64_t n_rounds)
{
    static struct samples samples;

    for (uint64_t round = 0; round < WARM_ROUNDS + n_rounds; round++) {
        if (round == WARM_ROUNDS)
            samples_reset(&samples);
        if (pause_ns)
            usleep((useconds_t)((double)pause_ns / 1000 * (1 + spread * (2 * drand48() - 1))));
        double_small(&samples);
    }
    samples_print(&samples);
}

/* Counts the bytes that go up between two times, with a share of an upload that spans either. */
static void run_crowd(uint64_t size_bytes, double seconds)
{
    uint64_t *words = ordinary_memory(size_bytes), n_words = size_bytes / sizeof(*words);
    double n_uploads = 0;
    char line[32];

    snprintf(moved, sizeof moved, "moved-%d", getpid());
    for (uint64_t i = 0; i < n_words; i++)
        words[i] = word_at(i);
    move_up(words, size_bytes);
    puts("ready");
    fflush(stdout);
    if (!fgets(line, sizeof line, stdin))
        errx(1, "no time to start at");

    uint64_t start_ns = strtoull(line, NULL, 10), end_ns = start_ns + (uint64_t)(seconds * 1e9);
    for (uint64_t before_ns = clock_now_ns(), after_ns; before_ns < end_ns; before_ns = after_ns) {
        move_up(words, size_bytes);
        after_ns = clock_now_ns();
        if (after_ns > start_ns)
            n_uploads += (double)(min_u64(after_ns, end_ns) - max_u64(before_ns, start_ns)) /
                         (double)(after_ns - before_ns);
    }
    memset(words, 0, size_bytes);
    move_down(words, size_bytes);
    check_words(words, n_words);
    require(gpuc_rm(conn, moved));
    printf("%.0f", n_uploads * (double)size_bytes);
}

static void run_load(uint64_t size_bytes, double seconds)
{
    const void *data = pinned_memory(size_bytes);
    uint64_t end_ns = clock_now_ns() + (uint64_t)(seconds * 1e9);

    puts("loading");
    fflush(stdout);
    while (clock_now_ns() < end_ns)
        require(gpuc_put(conn, "load", &GPUC_TYPE(GPUC_U8, size_bytes), data));
    require(gpuc_rm(conn, "load"));
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "tests/bench/run runs this program");

    const char *mode = argv[1];
    uint64_t first = strtoull(argv[2], NULL, 10);
    double second = strtod(argv[3], NULL);
    uint64_t n_rounds = min_u64(max_u64((uint64_t)second, 1), MAX_SAMPLES - WARM_ROUNDS);

    require(gpuc_connect(NULL, &conn));
    if (strcmp(mode, "pinned") == 0)
        run_transfers(pinned_memory(first), first, n_rounds);
    else if (strcmp(mode, "ordinary") == 0)
        run_transfers(ordinary_memory(first), first, n_rounds);
    else if (strcmp(mode, "eval") == 0)
        run_eval(argv[2], n_rounds);
    else if (strcmp(mode, "small") == 0)
        run_small(first, second);
    else if (strcmp(mode, "paced") == 0)
        run_paced(first, 0, n_rounds);
    else if (strcmp(mode, "uneven") == 0)
        run_paced(first, 0.5, n_rounds);
    else if (strcmp(mode, "crowd") == 0)
        run_crowd(first, second);
    else if (strcmp(mode, "load") == 0)
        run_load(first, second);
    else
        errx(2, "no mode '%s'", mode);
    gpuc_close(conn);
    return 0;
}
