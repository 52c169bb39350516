#include "backend/job_queue.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

void job_list_push(struct job_list *list, struct job *job)
{
    struct job *newest = list->newest;

    do
        job->next = newest;
    while (!atomic_compare_exchange_weak(&list->newest, &newest, job));
}

struct job *job_list_take(struct job_list *list)
{
    struct job *job = list->newest ? atomic_exchange(&list->newest, NULL) : NULL;
    struct job *oldest = NULL;

    while (job) {
        struct job *older = job->next;
        job->next = oldest;
        oldest = job;
        job = older;
    }
    return oldest;
}

bool job_queue_init(struct job_queue *queue)
{
    *queue = (struct job_queue){ .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
    return queue->wake_fd >= 0;
}

void job_queue_deinit(struct job_queue *queue)
{
    if (queue->wake_fd >= 0)
        close(queue->wake_fd);
}

/*
 * The producer writes and then reads `sleeping`; the consumer writes `sleeping` and then reads.
 * Both are sequentially consistent, so one of them sees the other.
 */
void job_queue_wake(struct job_queue *queue)
{
    if (queue->sleeping && atomic_exchange(&queue->sleeping, false))
        eventfd_write(queue->wake_fd, 1);
}

void job_queue_push(struct job_queue *queue, struct job *job)
{
    job_list_push(&queue->jobs, job);
    job_queue_wake(queue);
}

void job_queue_close(struct job_queue *queue)
{
    queue->closed = true;
    job_queue_wake(queue);
}

bool job_queue_is_over(struct job_queue *queue)
{
    return queue->closed && !queue->jobs.newest;
}

void job_queue_sleep(struct job_queue *queue, int also_fd, uint64_t sleep_ns)
{
    struct pollfd watched[] = { { queue->wake_fd, POLLIN }, { also_fd, POLLIN } };
    struct timespec limit = { (time_t)(sleep_ns / 1000000000), (long)(sleep_ns % 1000000000) };
    eventfd_t count;

    /* The last wake-up is cleared here, and not after it, when a job is waiting. */
    eventfd_read(queue->wake_fd, &count);
    queue->sleeping = true;
    if (!queue->jobs.newest && !queue->closed)
        ppoll(watched, ARRAY_LEN(watched), sleep_ns == UINT64_MAX ? NULL : &limit, NULL);
    queue->sleeping = false;
}
