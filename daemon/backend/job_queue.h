/* Hands jobs from any thread to one consumer, in order, with no lock. */
#pragma once

#include "backend/backend.h"

/* For a consumer that has its own way to sleep. All zero is empty. */
struct job_list {
    _Atomic(struct job *) newest; /* A stack, which the consumer takes whole and reverses. */
};

void job_list_push(struct job_list *list, struct job *job);

/* All the jobs so far, oldest first, linked by `next`. Never blocks. */
struct job *job_list_take(struct job_list *list);

/* A list on which the consumer can sleep. A push makes a system call only to wake it. */
struct job_queue {
    struct job_list jobs;
    atomic_bool sleeping;
    atomic_bool closed;
    int wake_fd;
};

/* False, with errno, if the process has no descriptor left. Call job_queue_deinit even then. */
bool job_queue_init(struct job_queue *queue);
void job_queue_deinit(struct job_queue *queue);

void job_queue_push(struct job_queue *queue, struct job *job);
void job_queue_close(struct job_queue *queue);

/* End the consumer's sleep, if it is asleep, with no job. */
void job_queue_wake(struct job_queue *queue);

/* Whether it is closed, and has no job left. */
bool job_queue_is_over(struct job_queue *queue);

/*
 * Sleep until there is a job, the queue is closed, `also_fd` is readable, or `sleep_ns` have
 * passed; or perhaps less long. -1 is no descriptor, and UINT64_MAX is no limit.
 */
void job_queue_sleep(struct job_queue *queue, int also_fd, uint64_t sleep_ns);
