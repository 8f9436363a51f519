// SPDX-License-Identifier: BSD-3-Clause
// The table of tickets. An entry's tag is 0 while it is void or being written, so a reader that
// sees its own tag before and after copying has copied the ticket whole. `last_tag` serves in the
// same way, but stays when the flow ends.
#include "base/ipc/ticket.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "base/os/file.h"

struct entry {
    _Atomic uint16_t tag;
    _Atomic uint16_t last_tag;
    struct ticket ticket;
};

struct tickets {
    struct entry entries[LIMIT_TICKETS];
};

const char *service_name(enum service service)
{
    static const char *const names[SERVICE_COUNT] = {
        [SERVICE_INSPECTOR] = "inspector",
        [SERVICE_RESOLVER] = "resolver",
        [SERVICE_HONEYNET] = "honeynet",
    };

    INVARIANT((unsigned)service < SERVICE_COUNT);
    return names[service];
}

void ticket_record_server(const struct ticket *ticket, struct record *record)
{
    if (ticket->server[0])
        record_bytes(record, "sallyport.server", ticket->server,
                     strnlen(ticket->server, sizeof(ticket->server)));
}

size_t tickets_file_size(void)
{
    return sizeof(struct tickets);
}

struct tickets *tickets_map(int fd, bool writable, struct error *error)
{
    return fd_map(fd, sizeof(struct tickets), writable, error);
}

void tickets_free(struct tickets *tickets)
{
    if (tickets)
        munmap(tickets, sizeof(*tickets));
}

bool ticket_index(const struct addr *addr, uint32_t *index)
{
    struct addr first = ticket_address(addr_is_v4(addr), 0);

    *index = ntohl(addr->words[3]) - ntohl(first.words[3]);
    return memcmp(addr, &first, 12) == 0 && *index < LIMIT_TICKETS;
}

static bool find(const struct tickets *tickets, const struct sockaddr *peer, bool may_have_ended,
                 struct ticket *out)
{
    struct addr addr;
    uint16_t tag;
    uint32_t index;

    if (!addr_from_socket(peer, &addr, &tag) || tag == 0 || !ticket_index(&addr, &index))
        return false;

    const struct entry *entry = &tickets->entries[index];
    const _Atomic uint16_t *current = may_have_ended ? &entry->last_tag : &entry->tag;

    if (atomic_load(current) != tag)
        return false;
    *out = entry->ticket;
    atomic_thread_fence(memory_order_acquire);
    out->rule[sizeof(out->rule) - 1] = '\0';
    out->name[sizeof(out->name) - 1] = '\0';
    return atomic_load(current) == tag;
}

bool tickets_find(const struct tickets *tickets, const struct sockaddr *peer, struct ticket *out)
{
    return find(tickets, peer, false, out);
}

bool tickets_find_latest(const struct tickets *tickets, const struct sockaddr *peer,
                         struct ticket *out)
{
    return find(tickets, peer, true, out);
}

uint16_t tickets_issue(struct tickets *tickets, uint32_t index, const struct ticket *ticket)
{
    INVARIANT(index < LIMIT_TICKETS);

    struct entry *entry = &tickets->entries[index];
    uint16_t tag = atomic_load(&entry->last_tag) % UINT16_MAX + 1;

    atomic_store(&entry->tag, 0);
    atomic_store_explicit(&entry->last_tag, 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    entry->ticket = *ticket;
    atomic_store_explicit(&entry->last_tag, tag, memory_order_release);
    atomic_store(&entry->tag, tag);
    return tag;
}

void tickets_void(struct tickets *tickets, uint32_t index)
{
    INVARIANT(index < LIMIT_TICKETS);

    atomic_store(&tickets->entries[index].tag, 0);
}
