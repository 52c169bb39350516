/* Prints 0.5 as the environment's locale has it, then copies text through a vector. */
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

#include <gpuclient_files.h>

int main(void)
{
    gpuc_conn *conn;

    setlocale(LC_ALL, "");
    printf("%g\n", 0.5);
    fflush(stdout);

    gpuc_status st = gpuc_connect(NULL, &conn);
    if (st == GPUC_OK)
        st = gpuc_file_put(conn, "x", &GPUC_FILE(.fd = STDIN_FILENO));
    if (st == GPUC_OK)
        st = gpuc_file_get(conn, "x", &GPUC_FILE(.fd = STDOUT_FILENO));
    if (st != GPUC_OK)
        fprintf(stderr, "%s\n", gpuc_message(conn));
    gpuc_close(conn);
    return st != GPUC_OK;
}
