/* The keeper's descriptor store. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "service/fd_store.h"

enum { N_FILES = 200 };

static struct fd_store store;

/* A file whose size is `number`, under that number as its name. */
static void store_numbered(int number)
{
    char name[16];
    int fd = memfd_create("numbered", MFD_CLOEXEC);

    snprintf(name, sizeof name, "%d", number);
    assert_int_equal(ftruncate(fd, number), 0);
    assert_true(fd_store_add(&store, name, fd));
}

static int empty_store(void **state)
{
    (void)state;
    while (store.count)
        close(store.entries[--store.count].fd);
    return 0;
}

static bool passed_files_match_their_names(void)
{
    char *names = getenv("LISTEN_FDNAMES");
    int fd = FD_STORE_FIRST_FD;

    for (const char *name; (name = strsep(&names, ":")); fd++) {
        if (lseek(fd, 0, SEEK_END) != strtol(name, NULL, 10) || fcntl(fd, F_GETFD) != 0)
            return false;
    }
    return fd == FD_STORE_FIRST_FD + (int)store.count;
}

static void passing_keeps_each_name_with_its_file(void **state)
{
    int status;

    (void)state;
    /* Removals shuffle the entries, and leave gaps that later files partly fill. */
    for (int number = 0; number < N_FILES; number++)
        store_numbered(number);
    for (int number = 1; number < N_FILES; number += 3) {
        char name[16];
        snprintf(name, sizeof name, "%d", number);
        fd_store_remove(&store, name);
    }
    for (int number = N_FILES; number < N_FILES + 20; number++)
        store_numbered(number);

    pid_t child = fork();
    if (child == 0)
        _exit(fd_store_pass(&store) && passed_files_match_their_names() ? 0 : 1);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void removal_closes_every_file_of_that_name_and_no_other(void **state)
{
    (void)state;
    store_numbered(1);
    store_numbered(11);
    store_numbered(1);

    int first = store.entries[0].fd, last = store.entries[2].fd;
    fd_store_remove(&store, "1");
    assert_int_equal(store.count, 1);
    assert_string_equal(store.entries[0].name, "11");
    assert_int_equal(fcntl(first, F_GETFD), -1);
    assert_int_equal(fcntl(last, F_GETFD), -1);
}

static void a_name_that_could_not_be_passed_is_refused(void **state)
{
    (void)state;
    assert_true(fd_store_name_is_valid("memory-18446744073709551615"));
    assert_false(fd_store_name_is_valid(""));
    assert_false(fd_store_name_is_valid("a:b"));
    assert_false(fd_store_name_is_valid("a\nREADY=1"));
    assert_false(fd_store_name_is_valid("0123456789012345678901234567890"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(passing_keeps_each_name_with_its_file, empty_store),
        cmocka_unit_test_teardown(removal_closes_every_file_of_that_name_and_no_other, empty_store),
        cmocka_unit_test(a_name_that_could_not_be_passed_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
