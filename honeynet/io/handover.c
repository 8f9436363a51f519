// SPDX-License-Identifier: BSD-3-Clause
// Reads tickets from workers that may have been taken over. It reads no traffic.
#include "honeynet/io/handover.h"

#include <stdlib.h>

#include "base/limit.h"

enum {
    QUEUE_LENGTH = 1024 // more than a link holds
};

struct sender {
    struct handovers *handovers;
    struct event *watch;
};

struct handovers {
    handover_taken *taken;
    void *context;
    size_t count;
    struct sender senders[LIMIT_INSTANCES];
};

// False if none was waiting.
static bool take_next(const struct sender *sender)
{
    const struct handovers *handovers = sender->handovers;
    struct ticket ticket;
    size_t count = 1;
    int fd = -1;
    ssize_t size =
        receive_with_fds(event_get_fd(sender->watch), &ticket, sizeof(ticket), &fd, &count);

    if (size == sizeof(ticket) && count == 1 && reason_name(ticket.reason) &&
        sender == &handovers->senders[sandbox_instance(ticket.sandbox, handovers->count)])
        handovers->taken(handovers->context, fd, &ticket);
    else
        fd_close(&fd);
    return size > 0;
}

static void on_handover(evutil_socket_t link, short what, void *sender)
{
    (void)link, (void)what;
    take_next(sender);
}

void handovers_take_waiting(const struct handovers *handovers)
{
    for (size_t i = 0; i < handovers->count; i++)
        for (int taken = 0; taken < QUEUE_LENGTH && take_next(&handovers->senders[i]); taken++)
            continue;
}

struct handovers *handovers_new(struct event_base *base, struct message *start, const char *name,
                                handover_taken *taken, void *context)
{
    struct handovers *handovers = must_alloc(sizeof(*handovers));
    int links[LIMIT_INSTANCES];

    handovers->taken = taken;
    handovers->context = context;
    handovers->count = message_take_fds(start, name, links, LIMIT_INSTANCES);
    for (size_t i = 0; i < handovers->count; i++) {
        struct sender *sender = &handovers->senders[i];

        sender->handovers = handovers;
        sender->watch = event_new(base, links[i], EV_READ | EV_PERSIST, on_handover, sender);
        INVARIANT(sender->watch && event_add(sender->watch, NULL) == 0);
    }
    return handovers;
}

int handovers_link(const struct handovers *handovers, uint64_t sandbox)
{
    return handovers->count == 0
               ? -1
               : event_get_fd(
                     handovers->senders[sandbox_instance(sandbox, handovers->count)].watch);
}

void handovers_free(struct handovers *handovers)
{
    for (size_t i = 0; handovers && i < handovers->count; i++)
        event_free(handovers->senders[i].watch);
    free(handovers);
}
