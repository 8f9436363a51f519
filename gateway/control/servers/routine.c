// SPDX-License-Identifier: BSD-3-Clause
// It reads records, whose names and addresses a server chose, and only compares them.
//
// A server's records can be read after it has ended, so what is known of it stays until the detach.
#include "control/servers/routine.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/name.h"

struct target {
    uint8_t host[SHA256_DIGEST_LENGTH]; // a digest of its name, or else of its address
    uint16_t port;                      // 0 for a look-up
};

struct routine {
    LIST_ENTRY(routine) link;
    uint64_t sandbox;
    char *server;
    uint64_t started, dialled; // by clock_wall()
    size_t target_count;
    struct target targets[LIMIT_SERVER_OWN_TARGETS];
};

static LIST_HEAD(, routine) routines;

static struct routine *find(const struct sandbox *sandbox, const void *server, size_t size)
{
    struct routine *routine;

    LIST_FOREACH (routine, &routines, link)
        if (routine->sandbox == sandbox->id && strlen(routine->server) == size &&
            memcmp(routine->server, server, size) == 0)
            break;
    return routine;
}

void server_routine_begin(const struct sandbox *sandbox, const char *server)
{
    struct routine *routine = find(sandbox, server, strlen(server));

    if (!routine) {
        routine = must_alloc(sizeof(*routine));
        routine->sandbox = sandbox->id;
        routine->server = must_strdup(server);
        LIST_INSERT_HEAD(&routines, routine, link);
    }
    routine->started = clock_wall();
    routine->dialled = UINT64_MAX;
    routine->target_count = 0;
}

void server_routine_end(const struct sandbox *sandbox, const char *server)
{
    struct routine *routine = find(sandbox, server, strlen(server));

    if (routine && routine->dialled == UINT64_MAX)
        routine->dialled = clock_wall();
}

// False for a record that only counts others.
static bool target_of(const struct record *record, struct target *out)
{
    const struct tuple *tuple = &record->head.tuple;
    bool is_lookup = record->head.type == EVENT_DNS;
    struct field name;

    if (record_find(record, is_lookup ? "dns.rrname" : "sallyport.name", &name))
        SHA256(name.text, name.text_size, out->host);
    else
        SHA256(tuple->dest.bytes, sizeof(tuple->dest.bytes), out->host);
    out->port = is_lookup || (tuple->proto != IPPROTO_TCP && tuple->proto != IPPROTO_UDP)
                    ? 0
                    : tuple->dest_port;
    return record->head.flags & EVENT_HAS_TUPLE;
}

static bool has_target(const struct routine *routine, const struct target *target)
{
    for (size_t i = 0; i < routine->target_count; i++)
        if (memcmp(&routine->targets[i], target, sizeof(*target)) == 0)
            return true;
    return false;
}

// The sandbox could be behind a later try, so only the mere reaching of a host is excused then.
static bool may_be_repeated(const struct event_head *head)
{
    enum alarm alarm = reason_alarm(head->reason);

    return (alarm == ALARM_DENIED || alarm == ALARM_PRIVATE_NETWORK) &&
           !(head->flags & EVENT_WATCHED);
}

void server_routine_excuse(const struct sandbox *sandbox, struct record *record)
{
    struct event_head *head = &record->head;
    struct routine *routine;
    struct target target;
    struct field server;

    if (LIST_EMPTY(&routines) || reason_alarm(head->reason) == ALARM_NONE ||
        !record_find(record, "sallyport.server", &server) ||
        !(routine = find(sandbox, server.text, server.text_size)) || head->time < routine->started)
        return;
    bool is_whole = target_of(record, &target), is_known = is_whole && has_target(routine, &target);

    if (head->time >= routine->dialled && !(is_known && may_be_repeated(head)))
        return;
    if (is_whole && !is_known && routine->target_count < COUNT_OF(routine->targets))
        routine->targets[routine->target_count++] = target;
    record_text(record, "sallyport.excused", reason_name(head->reason));
    head->reason = REASON_SERVER_ROUTINE;
}

void server_routines_forget(const struct sandbox *sandbox)
{
    for (struct routine *routine = LIST_FIRST(&routines), *next; routine; routine = next) {
        next = LIST_NEXT(routine, link);
        if (routine->sandbox != sandbox->id)
            continue;
        LIST_REMOVE(routine, link);
        free(routine->server);
        free(routine);
    }
}
