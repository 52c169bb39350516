/* gpuctl doctor: follows the way from this process to the device, and changes nothing. */
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "finding.h"
#include "show.h"
#include "stats.h"

__attribute__((format(printf, 3, 0))) static void say(const char *verdict, const char *subject,
                                                      const char *format, va_list args)
{
    char label[32], text[1200];

    snprintf(label, sizeof label, "%-5s %-12s", verdict, subject);
    vsnprintf(text, sizeof text, format, args);
    show_wrapped(stdout, label, text);
}

enum verdict finding(enum verdict verdict, const char *subject, const char *format, ...)
{
    static const char *const words[] = { "ok", "note", "FAIL" };
    va_list args;

    va_start(args, format);
    say(words[verdict], subject, format, args);
    va_end(args);
    return verdict;
}

void finding_mend(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say("", "  to mend:", format, args);
    va_end(args);
}

static void mend_by_starting(void)
{
    finding_mend("start a daemon with one of");
    show_wrapped(stdout, "                    ", "sudo systemctl enable --now gpustaged@0.socket");
    show_wrapped(stdout, "                    ",
                 "systemctl --user enable --now gpustaged@0.socket");
    show_wrapped(stdout, "                    ", "gpustaged &");
    show_wrapped(stdout, "                  ",
                 "or name its socket with --socket or $GPUSTAGE_SOCKET");
}

static void mend_access(const struct stat *info)
{
    const struct passwd *user = getpwuid(geteuid());
    const struct group *group = getgrgid(info->st_gid);
    bool listed = false;

    if (!user || !group || !(info->st_mode & S_IWGRP)) {
        finding_mend("it is private to user %u; start a daemon of your own",
                     (unsigned)info->st_uid);
        return;
    }
    for (char **member = group->gr_mem; *member; member++)
        listed |= strcmp(*member, user->pw_name) == 0;
    if (listed)
        finding_mend("you joined its group after this login; log in again, or run newgrp %s",
                     group->gr_name);
    else
        finding_mend("sudo usermod -aG %s %s, then log in again", group->gr_name, user->pw_name);
}

/* Whether this user may connect to what is there. */
static bool check_socket(const char *path)
{
    struct stat info;

    if (stat(path, &info) != 0) {
        int cause = errno;

        finding(VERDICT_FAIL, "socket", "%s: %s", path, strerror(cause));
        if (cause == EACCES)
            finding_mend("a folder on its path is closed to you; ask its owner for access");
        else
            mend_by_starting();
    } else if (!S_ISSOCK(info.st_mode)) {
        finding(VERDICT_FAIL, "socket", "%s is not a socket", path);
        finding_mend("name the daemon's socket with --socket or $GPUSTAGE_SOCKET");
    } else if (access(path, W_OK) != 0) {
        finding(VERDICT_FAIL, "group", "you may not use %s (mode %03o)", path, info.st_mode & 0777);
        mend_access(&info);
    } else {
        finding(VERDICT_OK, "socket", "%s", path);
        return true;
    }
    return false;
}

static enum verdict check_state(const json_t *stats)
{
    if (strcmp(stats_text(stats, "state"), "ok") == 0)
        return finding(VERDICT_OK, "daemon", "gpustaged %s, %s backend, on %s",
                       stats_text(stats, "version"), stats_text(stats, "backend"),
                       stats_text(stats, "device.name"));
    finding(VERDICT_FAIL, "daemon", "%s: %s", stats_text(stats, "state"),
            stats_text(stats, "reason"));
    finding_mend("read its log, with journalctl -u 'gpustaged@*' under systemd");
    return VERDICT_FAIL;
}

static void check_store(const json_t *stats)
{
    double n_damaged = stats_number(stats, "torn") + stats_number(stats, "lost");

    if (stats_number(stats, "survival") > 0) {
        finding(VERDICT_OK, "survival", "vectors outlive a crash of the daemon");
    } else {
        finding(VERDICT_NOTE, "survival", "a crash of the daemon would take the vectors with it");
        finding_mend("run it from the shipped systemd units, or without --no-keeper");
    }
    if (n_damaged > 0) {
        finding(VERDICT_NOTE, "vectors", "%.0f torn or lost", n_damaged);
        finding_mend("find them with gpuctl ls --all-users, and replace or remove them");
    }
}

static void check_pinned_road(gpuc_conn *conn)
{
    gpuc_buffer *buffer = NULL;
    gpuc_status st = gpuc_buffer_new(conn, 4096, &buffer);

    gpuc_buffer_free(buffer);
    if (st == GPUC_OK) {
        finding(VERDICT_OK, "pinned road", "large transfers go through shared pinned memory");
        return;
    }
    finding(VERDICT_NOTE, "pinned road", "large transfers will be slow: %s", gpuc_message(conn));
    finding_mend(st == GPUC_E_UNSUPPORTED
                     ? "connect on the daemon's own machine"
                     : "raise gpustaged's --pinned-limit or --user-pinned-limit");
}

/* On the cuda backend this takes the daemon's own driver and NVRTC, whatever this process sees. */
static enum verdict check_program(gpuc_conn *conn)
{
    const float x[] = { 1, 2, 3 };
    const gpuc_type type = GPUC_TYPE(GPUC_F32, COUNT(x));
    const gpuc_binding binding = gpuc_bind_array("x", &type, x);
    gpuc_result *result = NULL;
    float sum = 0;
    gpuc_status st = gpuc_eval(conn, "sum(x * x)", &binding, 1, &result);

    if (st == GPUC_OK && result->n_values == 1)
        st = gpuc_read(conn, result->values[0], 0, &sum, sizeof sum);
    gpuc_result_free(result);
    if (st == GPUC_OK && sum == 14)
        return finding(VERDICT_OK, "eval", "a small program gives the right answer");
    return finding(VERDICT_FAIL, "eval", "%s",
                   st == GPUC_OK ? "a small program gives a wrong answer" : gpuc_message(conn));
}

static enum verdict check_daemon(gpuc_conn *conn, const json_t *stats)
{
    enum verdict verdict = check_state(stats);

    check_store(stats);
    if (verdict == VERDICT_OK) {
        check_pinned_road(conn);
        verdict = check_program(conn);
    }
    return verdict;
}

int run_doctor(struct call *call)
{
    enum verdict verdict = VERDICT_FAIL;
    json_t *stats = NULL;
    gpuc_status st = call_connect(call);

    if (st == GPUC_OK)
        st = stats_fetch(call->conn, &stats);
    if (st == GPUC_E_INVALID || st == GPUC_E_NO_MEMORY)
        return call_report(call, st);
    if (check_socket(gpuc_socket_path(call->conn)) && !stats) {
        finding(VERDICT_FAIL, "daemon", "%s", gpuc_message(call->conn));
        if (st == GPUC_E_DISCONNECTED)
            mend_by_starting();
        else
            finding_mend("read its log, with journalctl -u 'gpustaged@*' under systemd");
    }
    if (stats)
        verdict = check_daemon(call->conn, stats);
    json_decref(stats);

    /* A daemon that works needs nothing of this process's machine, which may be a container. */
    machine_check(verdict == VERDICT_OK ? VERDICT_NOTE : VERDICT_FAIL);
    return verdict == VERDICT_OK ? 0 : EXIT_FAILURE;
}
