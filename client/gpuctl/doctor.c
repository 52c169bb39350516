/*
 * gpuctl doctor: checks each step from this process to the device (the socket, the daemon, pinned
 * memory and a program) and says how to mend the first that fails. It changes no vector.
 */
#include "gpuctl/doctor.h"

#include <errno.h>
#include <grp.h>
#include <math.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gpuctl/finding.h"
#include "gpuctl/machine.h"
#include "gpuctl/show.h"
#include "gpuctl/stats.h"

/* The kernel lists a socket under the path that it was bound to, even once the file has gone. */
static bool has_listener(const char *path)
{
    FILE *table = fopen("/proc/net/unix", "re");
    char line[256], flags[16], bound[128];
    bool found = false;

    if (!table)
        return false;
    while (!found && fgets(line, sizeof line, table))
        found = sscanf(line, "%*s %*s %*s %15s %*s %*s %*s %127[^\n]", flags, bound) == 2 &&
                strcmp(flags, "00010000") == 0 && strcmp(bound, path) == 0; /* __SO_ACCEPTCON */
    fclose(table);
    return found;
}

/*
 * Nothing answers at `path`. If a daemon has only lost its socket file, starting another there
 * would cut off its vectors, so that case gets other advice.
 */
static void mend_no_daemon(const char *path)
{
    if (has_listener(path)) {
        finding(VERDICT_FAIL, "socket", "a daemon still listens, but its file has been deleted");
        finding_mend("start no other. Send SIGHUP to the keeper, which is the parent gpustaged; or "
                     "under systemd, restart gpustaged@N.socket. The vectors stay.");
        return;
    }
    finding_mend("start a daemon with one of");
    printf("%20s%s\n", "", "sudo systemctl enable --now gpustaged@0.socket");
    printf("%20s%s\n", "", "systemctl --user enable --now gpustaged@0.socket");
    printf("%20s%s\n", "", "gpustaged &");
    show_wrapped(stdout, "                  ",
                 "or name its socket with --socket or $GPUSTAGE_SOCKET; or if a running daemon's "
                 "socket was deleted, send its keeper SIGHUP");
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

/* Returns whether `path` is a socket to which this user may connect. */
static bool check_socket(const char *path)
{
    struct stat info;

    if (stat(path, &info) != 0) {
        int cause = errno;

        finding(VERDICT_FAIL, "socket", "%s: %s", path, strerror(cause));
        if (cause == EACCES)
            finding_mend("a folder on its path is closed to you; ask its owner for access");
        else
            mend_no_daemon(path);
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

static void check_disk(const json_t *stats)
{
    if (!stats_has_disk(stats))
        return;

    if (stats_text(stats, "disk.reason")[0]) {
        finding(VERDICT_FAIL, "disk", "%s", stats_text(stats, "disk.reason"));
        finding_mend("make room in the daemon's --state-dir, or mend it; its log has more");
    } else if (strcmp(stats_text(stats, "disk.state"), "off") == 0) {
        finding(VERDICT_FAIL, "disk", "some vectors are durable, but nothing is being written");
        finding_mend("restart gpustaged with the --state-dir that it had");
    } else {
        finding(VERDICT_OK, "disk", "durable vectors outlast a reboot");
    }
}

static void check_access(const json_t *stats)
{
    if (!stats_find(stats, "access")) /* The daemon is of release 0.1.0. */
        return;

    if (stats_number(stats, "access.refuse_unmapped") > 0) {
        finding(VERDICT_OK, "users", "those outside the daemon's user namespace are refused");
    } else if (stats_number(stats, "access.maps_all_users") > 0) {
        finding(VERDICT_OK, "users", "the daemon can tell them all apart");
    } else {
        finding(VERDICT_NOTE, "users",
                "all who are unmapped in the daemon's user namespace share one user's vectors");
        finding_mend("run gpustaged with --refuse-unmapped");
    }
    finding(VERDICT_OK, "root", "%s",
            stats_number(stats, "access.restrict_root") > 0
                ? "is treated as any other user"
                : "may use everyone's vectors, and a Docker client is root by default; gpustaged "
                  "--restrict-root prevents that");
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

/*
 * On the cuda backend this tests the daemon's own driver and NVRTC, whatever this process sees. The
 * program's operators are random, so that its kernel is in no cache and has to be compiled.
 */
static enum verdict check_program(gpuc_conn *conn)
{
    const float x[] = { 1, 2, 3 };
    const gpuc_type type = GPUC_TYPE(GPUC_F32, COUNT(x));
    const gpuc_binding binding = gpuc_bind_array("x", &type, x);
    char program[256], *end = stpcpy(program, "sum(x");
    uint32_t signs = 0;
    float sum = NAN, expected = 6;
    gpuc_result *result = NULL;

    if (getentropy(&signs, sizeof signs) != 0)
        return finding(VERDICT_FAIL, "eval", "cannot get random bytes: %s", strerror(errno));
    for (unsigned bit = 0; bit < 32; bit++) {
        end = stpcpy(end, signs >> bit & 1 ? " - x" : " + x");
        expected += signs >> bit & 1 ? -6 : 6;
    }
    stpcpy(end, ")");

    gpuc_status st = gpuc_eval(conn, program, &binding, 1, &result);
    if (st == GPUC_OK && result->n_values == 1)
        st = gpuc_read(conn, result->values[0], 0, &sum, sizeof sum);
    gpuc_result_free(result);
    if (st == GPUC_OK && sum == expected)
        return finding(VERDICT_OK, "eval", "a program never seen before gives the right answer");
    return finding(VERDICT_FAIL, "eval", "%s",
                   st == GPUC_OK ? "a small program gives a wrong answer" : gpuc_message(conn));
}

int run_doctor(struct cli_call *call)
{
    enum verdict verdict = VERDICT_FAIL;
    json_t *stats = NULL;
    gpuc_status st = call_connect(call);

    if (st == GPUC_OK)
        st = stats_fetch(call->conn, &stats);
    if (st == GPUC_E_INVALID || st == GPUC_E_NO_MEMORY)
        return call_report(call, st);
    if (!gpuc_socket_path(call->conn)[0]) {
        finding(VERDICT_FAIL, "socket", "%s", gpuc_message(call->conn));
        finding_mend("gpuctl stats --all lists the daemons, and nvidia-smi -L the GPUs");
    } else if (check_socket(gpuc_socket_path(call->conn)) && !stats) {
        finding(VERDICT_FAIL, "daemon", "%s", gpuc_message(call->conn));
        if (st == GPUC_E_DISCONNECTED)
            mend_no_daemon(gpuc_socket_path(call->conn));
        else if (st == GPUC_E_DENIED)
            finding_mend("map your user and group into the daemon's user namespace");
        else
            finding_mend("read its log, with journalctl -u 'gpustaged@*' under systemd");
    }
    if (stats) {
        verdict = check_state(stats);
        check_store(stats);
        check_disk(stats);
        check_access(stats);
    }
    if (verdict == VERDICT_OK) {
        check_pinned_road(call->conn);
        verdict = check_program(call->conn);
    }
    json_decref(stats);

    /* If the daemon works, what is missing here is only a note: this may be a container. */
    machine_check(verdict == VERDICT_OK ? VERDICT_NOTE : VERDICT_FAIL);
    return verdict == VERDICT_OK ? 0 : EXIT_FAILURE;
}
