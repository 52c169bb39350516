/*
 * Lookups do not use libuv's workers. Those are all needed for the device, and the process joins
 * them when it exits, so one that was stuck in the directory would hold up a restart.
 */
#include "server/request/accounts.h"

#include <errno.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wire/text.h"
#include "wire/util.h"

#define SECOND_NS UINT64_C(1000000000)
#define KEEP_NS (600 * SECOND_NS)
#define KEEP_MISSING_NS (5 * SECOND_NS) /* An account may be about to be made. */

enum { MAX_LOOKUPS = 32, FIRST_BUFFER_BYTES = 4096 };

struct account_lookup {
    struct account question;
    LIST_ENTRY(account_lookup) link;

    /* Guarded by `handover`. Once it is `done` the loop frees it, unless that has gone first. */
    struct account answer;
    bool done;
    uv_async_t *answered; /* NULL once the loop has gone. */
};

struct account_waiter {
    struct task *task;
    LIST_ENTRY(account_waiter) link;
};

/* It is static because a lookup's thread may outlive `struct accounts`. */
static pthread_mutex_t handover = PTHREAD_MUTEX_INITIALIZER;

/* On a lookup's thread */

/* Returns ERANGE if the directory's entry does not fit in `buffer`. */
static int directory_ask(struct account *account, char *buffer, size_t size)
{
    const char *name = NULL;
    int result;

    if (account->kind == ACCOUNT_USER) {
        struct passwd entry, *user;

        result = account->by_name ? getpwnam_r(account->name, &entry, buffer, size, &user)
                                  : getpwuid_r(account->id, &entry, buffer, size, &user);
        if (result == 0 && user) {
            name = user->pw_name;
            account->id = user->pw_uid;
        }
    } else {
        struct group entry, *group;

        result = account->by_name ? getgrnam_r(account->name, &entry, buffer, size, &group)
                                  : getgrgid_r(account->id, &entry, buffer, size, &group);
        if (result == 0 && group) {
            name = group->gr_name;
            account->id = group->gr_gid;
        }
    }

    account->exists = name != NULL;
    if (name && !account->by_name && strlen(name) < ACCOUNT_SHOWN_BYTES &&
        text_is_printable(name, strlen(name)))
        snprintf(account->name, sizeof account->name, "%s", name);
    return result;
}

static void *lookup_run(void *argument)
{
    struct account_lookup *lookup = argument;
    struct account answer = lookup->question;
    char first_buffer[FIRST_BUFFER_BYTES];

    if (!answer.by_name)
        snprintf(answer.name, sizeof answer.name, "%u", answer.id);

    /* A group's entry lists its members, so it can be of any size. */
    int result = directory_ask(&answer, first_buffer, sizeof first_buffer);
    for (size_t size = 4 * sizeof first_buffer; result == ERANGE; size *= 4) {
        char *buffer = malloc(size);

        result = buffer ? directory_ask(&answer, buffer, size) : ENOMEM;
        free(buffer);
    }

    pthread_mutex_lock(&handover);
    lookup->answer = answer;
    lookup->done = true;
    if (lookup->answered)
        uv_async_send(lookup->answered);
    else
        free(lookup);
    pthread_mutex_unlock(&handover);
    return NULL;
}

/* The answers */

static bool same_question(const struct account *a, const struct account *b)
{
    return a->kind == b->kind && a->by_name == b->by_name &&
           (a->by_name ? strcmp(a->name, b->name) == 0 : a->id == b->id);
}

/* The last answer to the question, however old, or NULL. */
static struct account *accounts_recall(struct accounts *accounts, const struct account *question)
{
    for (size_t i = 0; i < accounts->n_recent; i++)
        if (same_question(&accounts->recent[i], question))
            return &accounts->recent[i];
    return NULL;
}

static bool account_is_fresh(const struct account *account)
{
    return account && account->expires_ns > clock_now_ns();
}

static void accounts_remember(struct accounts *accounts, const struct account *answer)
{
    struct account *account = accounts_recall(accounts, answer);

    if (!account) {
        account = &accounts->recent[accounts->n_answers++ % ARRAY_LEN(accounts->recent)];
        accounts->n_recent = min_u64(accounts->n_answers, ARRAY_LEN(accounts->recent));
    }
    *account = *answer;
    account->expires_ns =
        clock_now_ns() + (answer->by_name && !answer->exists ? KEEP_MISSING_NS : KEEP_NS);
}

static void on_answered(uv_async_t *answered)
{
    struct accounts *accounts = CONTAINER_OF(answered, struct accounts, answered);
    struct account_lookup *lookup, *next;
    struct account_waiter *waiter;

    pthread_mutex_lock(&handover);
    LIST_FOREACH_SAFE(lookup, &accounts->lookups, link, next) {
        if (lookup->done) {
            accounts_remember(accounts, &lookup->answer);
            LIST_REMOVE(lookup, link);
            accounts->n_lookups--;
            free(lookup);
        }
    }
    pthread_mutex_unlock(&handover);
    LIST_FOREACH(waiter, &accounts->waiters, link)
        task_wake(waiter->task);
}

/* The questions */

/*
 * Start a lookup, unless the same one is under way, or too many are. Either way some answer is to
 * come, after which the caller may ask again. False if there is no memory or no thread for it.
 */
static bool accounts_ask(struct accounts *accounts, const struct account *question)
{
    struct account_lookup *lookup;
    pthread_t thread;

    if (accounts->n_lookups == MAX_LOOKUPS)
        return true;
    LIST_FOREACH(lookup, &accounts->lookups, link)
        if (same_question(&lookup->question, question))
            return true;

    lookup = malloc(sizeof *lookup);
    if (!lookup)
        return false;
    *lookup = (struct account_lookup){ *question, .answered = &accounts->answered };
    if (pthread_create(&thread, NULL, lookup_run, lookup) != 0) {
        free(lookup);
        return false;
    }
    pthread_detach(thread);
    LIST_INSERT_HEAD(&accounts->lookups, lookup, link);
    accounts->n_lookups++;
    return true;
}

/* Waits for a fresh answer. NULL if the task is interrupted first, or no lookup can be started. */
static const struct account *accounts_await(struct accounts *accounts, struct task *task,
                                            const struct account *question)
{
    struct account_waiter waiter = { task };
    const struct account *answer;

    while (!account_is_fresh(answer = accounts_recall(accounts, question))) {
        if (task_should_end(task) || !accounts_ask(accounts, question))
            return NULL;
        LIST_INSERT_HEAD(&accounts->waiters, &waiter, link);
        task_sleep(task, TASK_AWAITING_LOOKUP);
        LIST_REMOVE(&waiter, link);
    }
    return answer;
}

const char *accounts_name(struct accounts *accounts, enum account_kind kind, uint32_t id)
{
    struct account question = { kind, .id = id };
    const struct account *answer = accounts_recall(accounts, &question);

    if (!account_is_fresh(answer))
        accounts_ask(accounts, &question);
    if (answer)
        return answer->name;
    snprintf(accounts->number, sizeof accounts->number, "%u", id);
    return accounts->number;
}

bool accounts_await_name(struct accounts *accounts, struct task *task, enum account_kind kind,
                         uint32_t id)
{
    struct account question = { kind, .id = id };

    if (account_is_fresh(accounts_recall(accounts, &question)))
        return false;
    accounts_await(accounts, task, &question);
    return true;
}

gpuc_status accounts_find(struct accounts *accounts, struct task *task, enum account_kind kind,
                          const char *name, size_t length, uint32_t *id)
{
    struct account question = { kind, .by_name = true };
    const char *noun = kind == ACCOUNT_USER ? "user" : "group";
    bool exists = length > 0 && length < sizeof question.name;

    snprintf(question.name, sizeof question.name, "%.*s", (int)length, name);
    if (exists && strspn(question.name, "0123456789") == length) {
        unsigned long long number = strtoull(question.name, NULL, 10);

        *id = (uint32_t)number;
        exists = number < UINT32_MAX;
    } else if (exists) {
        const struct account *answer = accounts_await(accounts, task, &question);
        if (!answer)
            return task_should_end(task) ? task_refuse_cancelled(task) : error_no_memory(task->err);

        *id = answer->id;
        exists = answer->exists;
    }
    return exists
               ? GPUC_OK
               : error_set(task->err, GPUC_E_NOT_FOUND, "there is no %s '%s'", noun, question.name);
}

/* Starting and stopping */

gpuc_status accounts_init(struct accounts *accounts, uv_loop_t *loop, struct error *err)
{
    memset(accounts, 0, sizeof *accounts);

    int result = uv_async_init(loop, &accounts->answered, on_answered);
    if (result < 0)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot set up the loop: %s", uv_strerror(result));
    uv_unref((uv_handle_t *)&accounts->answered);
    return GPUC_OK;
}

void accounts_deinit(struct accounts *accounts)
{
    struct account_lookup *lookup, *next;

    pthread_mutex_lock(&handover);
    LIST_FOREACH_SAFE(lookup, &accounts->lookups, link, next) {
        lookup->answered = NULL;
        if (lookup->done)
            free(lookup);
    }
    pthread_mutex_unlock(&handover);
    uv_close((uv_handle_t *)&accounts->answered, NULL);
}
