/* The descriptor of gpuc_fd. Runs on the thread that uses the connection. */
#include "lib/link/poller.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

void poller_init(struct poller *poller)
{
    *poller = (struct poller){ .fd = -1, .timer_fd = -1, .watched_fd = -1, .wake_ns = UINT64_MAX };
}

gpuc_status poller_open(struct poller *poller, struct error *err)
{
    struct epoll_event event = { .events = EPOLLIN };

    if ((poller->fd = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        (poller->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
        epoll_ctl(poller->fd, EPOLL_CTL_ADD, poller->timer_fd, &event) == 0)
        return GPUC_OK;

    error_set(err, GPUC_E_IO, "cannot make a descriptor to poll: %m");
    poller_close(poller);
    return GPUC_E_IO;
}

void poller_close(struct poller *poller)
{
    struct poller old = *poller;

    poller_init(poller);
    if (old.fd >= 0)
        close(old.fd);
    if (old.timer_fd >= 0)
        close(old.timer_fd);
}

bool poller_watch(struct poller *poller, int fd, short events)
{
    if (fd < 0) {
        if (poller->watched_fd >= 0)
            epoll_ctl(poller->fd, EPOLL_CTL_DEL, poller->watched_fd, NULL);
        poller->watched_fd = -1;
        return true;
    }

    struct epoll_event event = { .events = events & POLLOUT ? EPOLLIN | EPOLLOUT : EPOLLIN };
    bool is_new = poller->watched_fd < 0;
    if (!is_new && poller->watched_events == event.events)
        return true;
    if (epoll_ctl(poller->fd, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, &event) < 0)
        return false;
    poller->watched_fd = fd;
    poller->watched_events = event.events;
    return true;
}

void poller_wake_at(struct poller *poller, uint64_t wake_ns)
{
    struct itimerspec when = { 0 };

    if (wake_ns == poller->wake_ns)
        return;
    poller->wake_ns = wake_ns;
    if (wake_ns != UINT64_MAX) {
        wake_ns = max_u64(wake_ns, 1); /* 0 would stop the timer. */
        when.it_value.tv_sec = (time_t)(wake_ns / 1000000000);
        when.it_value.tv_nsec = (long)(wake_ns % 1000000000);
    }
    timerfd_settime(poller->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}
