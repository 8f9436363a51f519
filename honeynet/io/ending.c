// SPDX-License-Identifier: BSD-3-Clause
// The connections are read in rounds, so that one with much to do leaves time for the others.
#include "honeynet/io/ending.h"

#include <errno.h>
#include <sys/socket.h>

#include "honeynet/core/work.h"

enum {
    IDLE_ROUNDS = 2, // what one round's callbacks ask for shows only in the next
    DISCARD_BYTES = 1 << 16,
    DISCARD_READS = 512, // more than a socket holds
};

static bool is_to_end(const struct open_connection *open, bool all)
{
    return all || !open->is_indirect;
}

// Any connection may be closed meanwhile, which takes it off whichever list it is on.
static bool catch_up_each(struct decoy_sandbox *sandbox, bool all)
{
    LIST_HEAD(, open_connection) due = LIST_HEAD_INITIALIZER(due);
    struct open_connection *open;
    bool has_moved = false;

    while ((open = LIST_FIRST(&sandbox->connections))) {
        LIST_REMOVE(open, link);
        LIST_INSERT_HEAD(&due, open, link);
    }
    while ((open = LIST_FIRST(&due))) {
        LIST_REMOVE(open, link);
        LIST_INSERT_HEAD(&sandbox->connections, open, link);
        if (is_to_end(open, all) && work_has_time_left(sandbox)) {
            turn_begin(sandbox->entry.id, NULL);
            has_moved |= open->kind->catch_up(open);
            turn_end();
        }
    }
    return has_moved;
}

static struct open_connection *first_to_end(const struct decoy_sandbox *sandbox, bool all)
{
    struct open_connection *open = LIST_FIRST(&sandbox->connections);

    while (open && !is_to_end(open, all))
        open = LIST_NEXT(open, link);
    return open;
}

void connections_end(struct decoy_sandbox *sandbox, bool all)
{
    struct open_connection *open;

    if (!first_to_end(sandbox, all))
        return;
    work_begin_ending(sandbox);
    for (int idle = 0; idle < IDLE_ROUNDS;)
        idle = catch_up_each(sandbox, all) ? 0 : idle + 1;

    bool is_cut_short = !work_has_time_left(sandbox);

    LIST_FOREACH (open, &sandbox->connections, link)
        if (is_to_end(open, all))
            open->kind->give_up(open, is_cut_short);
    while ((open = first_to_end(sandbox, all)))
        open->kind->force_close(open);
    work_finish_ending(sandbox);
}

size_t socket_discard(int fd)
{
    static char ignored[DISCARD_BYTES];
    size_t total = 0;
    ssize_t size;

    // With MSG_TRUNC, TCP copies nothing.
    for (int i = 0; i < DISCARD_READS &&
                    (size = recv(fd, ignored, sizeof(ignored), MSG_TRUNC | MSG_DONTWAIT)) > 0;
         i++)
        total += (size_t)size;
    return total;
}

size_t socket_send_last(int fd, struct evbuffer *rest, bool peer_must_read)
{
    size_t size = evbuffer_get_length(rest);
    ssize_t sent = size > 0 ? send(fd, buffer_bytes(rest), size, MSG_NOSIGNAL) : 0;
    bool is_wanted = sent >= 0 || errno == EAGAIN || peer_must_read;

    evbuffer_drain(rest, size);
    return !is_wanted ? 0 : size - (sent > 0 ? (size_t)sent : 0);
}
