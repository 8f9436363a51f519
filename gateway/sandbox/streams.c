// SPDX-License-Identifier: BSD-3-Clause
// Copies a sandbox's standard streams. Its bytes pass through unread.
#include "sandbox/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <poll.h>
#include <pty.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool passes_as_it_is(int fd, const struct stat *info)
{
    struct statfs system;

    // Opening /dev/stdout checks this mode. A pipe has no name, so nobody else gains by it.
    if (S_ISFIFO(info->st_mode) && fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC)
        return fchmod(fd, 0666) == 0;
    // As uid 0 the command could change the device's mode, so a caller who is root copies.
    return S_ISCHR(info->st_mode) && major(info->st_rdev) == MEM_MAJOR && geteuid() != 0;
}

static bool plan_pipe(struct streams *streams, int fd, struct error *error)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe");
    (void)fchmod(ends[0], 0666);
    if (fd == STDIN_FILENO)
        streams->pumps[fd] = (struct pump){.from = fd, .to = ends[1], .own = ends[1]};
    else
        streams->pumps[fd] = (struct pump){.from = ends[0], .to = fd, .own = ends[0]};
    streams->inner[fd] = ends[fd != STDIN_FILENO];
    return true;
}

bool streams_plan(struct streams *streams, struct error *error)
{
    struct stat info[STREAM_COUNT];

    *streams = (struct streams){.host_terminal = -1, .screen.own = -1};
    streams->interactive = isatty(STDOUT_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        streams->inner[fd] = fd;
        streams->pumps[fd].own = -1;
    }
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (fstat(fd, &info[fd]) != 0)
            return fail_errno(error, "cannot use descriptor %d", fd);
        if (isatty(fd)) {
            // Reading ahead from a keyboard that others share would take their input.
            if (fd != STDIN_FILENO || streams->interactive)
                streams->inner[fd] = STREAM_TERMINAL;
            if (fd != STDIN_FILENO && streams->host_terminal < 0)
                streams->host_terminal = fd;
        } else if (passes_as_it_is(fd, &info[fd])) {
            continue;
        } else if (fd == STDERR_FILENO && info[fd].st_dev == info[STDOUT_FILENO].st_dev &&
                   info[fd].st_ino == info[STDOUT_FILENO].st_ino) {
            streams->inner[fd] = streams->inner[STDOUT_FILENO]; // one pipe keeps their order
        } else if (!plan_pipe(streams, fd, error)) {
            return false;
        }
    }
    if (streams->host_terminal >= 0 && tcgetattr(streams->host_terminal, &streams->settings) != 0)
        return fail_errno(error, "cannot read the terminal's settings");
    return true;
}

bool streams_adopt(const struct streams *streams, int *master, struct error *error)
{
    struct termios settings = streams->settings;
    int terminal = -1;

    *master = -1;
    if (!streams->interactive)
        settings.c_oflag &= ~(tcflag_t)OPOST; // the caller's terminal still does that
    if (streams->host_terminal >= 0 && openpty(master, &terminal, NULL, &settings, NULL) != 0)
        return fail_errno(error, "cannot make the sandbox's terminal");
    for (int fd = 0; fd < STREAM_COUNT; fd++)
        if (dup2(streams->inner[fd] == STREAM_TERMINAL ? terminal : streams->inner[fd], fd) < 0)
            return fail_errno(error, "cannot set descriptor %d", fd);
    fd_close(&terminal);
    return true;
}

// Whether a call that failed is worth making again, which it waits for.
static bool try_again(int fd, short events)
{
    struct pollfd wanted = {.fd = fd, .events = events};

    return errno == EINTR || (errno == EAGAIN && poll(&wanted, 1, -1) >= 0);
}

static void *copy(void *context)
{
    const struct pump pump = *(struct pump *)context;
    char buffer[65536];
    ssize_t size = 0;
    ssize_t done = 0;

    for (;;) {
        bool reading = done == size;
        ssize_t step = reading ? read(pump.from, buffer, sizeof(buffer))
                               : write(pump.to, buffer + done, (size_t)(size - done));

        if (step < 0 && try_again(reading ? pump.from : pump.to, reading ? POLLIN : POLLOUT))
            continue;
        if (step <= 0)
            break;
        size = reading ? step : size;
        done = reading ? 0 : done + step;
    }
    if (pump.own >= 0)
        close(pump.own);
    return NULL;
}

static bool pump_start(struct pump *pump, struct error *error)
{
    errno = pthread_create(&pump->thread, NULL, copy, pump);
    pump->running = errno == 0;
    return pump->running || fail_errno(error, "cannot start a thread");
}

bool streams_start(struct streams *streams, int master, struct error *error)
{
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (streams->pumps[fd].own < 0)
            continue;
        fd_close(&streams->inner[fd]);
        if (!pump_start(&streams->pumps[fd], error))
            return false;
    }
    if (master < 0)
        return true;
    streams->screen = (struct pump){.from = master, .to = streams->host_terminal, .own = -1};
    streams_resize(streams);
    if (streams->interactive) {
        struct termios raw = streams->settings;

        cfmakeraw(&raw);
        streams->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
        streams->pumps[STDIN_FILENO] = (struct pump){.from = STDIN_FILENO, .to = master, .own = -1};
        if (!pump_start(&streams->pumps[STDIN_FILENO], error))
            return false;
    }
    return pump_start(&streams->screen, error);
}

void streams_resize(const struct streams *streams)
{
    struct winsize size;

    if (streams->host_terminal >= 0 && ioctl(streams->host_terminal, TIOCGWINSZ, &size) == 0)
        (void)ioctl(streams->screen.from, TIOCSWINSZ, &size);
}

void streams_finish(struct streams *streams)
{
    struct pump *outputs[] = {&streams->pumps[STDOUT_FILENO], &streams->pumps[STDERR_FILENO],
                              &streams->screen};

    // Input may never end, so that thread ends with the process.
    if (streams->pumps[STDIN_FILENO].running)
        pthread_detach(streams->pumps[STDIN_FILENO].thread);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (outputs[i]->running)
            pthread_join(outputs[i]->thread, NULL);
    if (streams->raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &streams->settings);
}
