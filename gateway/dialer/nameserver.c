// SPDX-License-Identifier: BSD-3-Clause
// Drives a c-ares channel from the event loop. c-ares reads the upstream DNS server's bytes.
#include "dialer/nameserver.h"

// Debian 12's version has none of the calls that later ones prefer.
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <stdlib.h>

// From 1.31 it keeps answers unless it is given a lifetime of 0, and sandboxes must share none.
#ifndef ARES_OPT_QUERY_CACHE
#define ARES_OPT_QUERY_CACHE 0
#endif

enum {
    OVERDUE_KEPT = 1024 // of the 65,536 ids that questions can have
};

struct nameserver {
    struct event_base *base;
    ares_channel channel;
    struct event *watches[8]; // a UDP socket, a TCP one, and those that c-ares is retiring
    size_t awaited, overdue;
};

// From 1.32 c-ares gives up after as little as 250 ms if the server has been quick, which would
// fail a name that the server has yet to look up. So each question's time is kept here.
struct query {
    struct nameserver *server;
    struct address_question *question; // NULL once it is overdue
    struct event *deadline;            // also made active by the reply
    struct address_result result;
    bool returned; // by c-ares, which no longer knows of it
};

static void settle(struct query *query)
{
    struct address_question *question = query->question;
    struct address_result result = query->result;

    query->question = NULL;
    event_free(query->deadline);
    query->server->awaited--;
    if (query->returned)
        free(query);
    else
        query->server->overdue++;
    question->done(question, &result);
}

// Lets c-ares forget overdue questions and close idle sockets, if possible when none can suffer.
static void tidy(struct nameserver *server)
{
    if (server->awaited == 0 || server->overdue > OVERDUE_KEPT)
        ares_process_fd(server->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    struct query *query = context;
    struct nameserver *server = query->server;

    (void)fd, (void)what;
    settle(query);
    tidy(server);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct nameserver *server = context;

#if ARES_VERSION >= 0x012200
    ares_fd_events_t ready = {fd, (what & EV_READ ? ARES_FD_EVENT_READ : 0) |
                                      (what & EV_WRITE ? ARES_FD_EVENT_WRITE : 0)};

    ares_process_fds(server->channel, &ready, 1, ARES_PROCESS_FLAG_SKIP_NON_FD);
#else
    ares_process_fd(server->channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
                    what & EV_WRITE ? fd : ARES_SOCKET_BAD);
#endif
    tidy(server);
}

static void on_socket(void *context, ares_socket_t fd, int readable, int writable)
{
    struct nameserver *server = context;
    struct event **vacant = NULL;

    for (size_t i = 0; i < COUNT_OF(server->watches); i++) {
        if (server->watches[i] && event_get_fd(server->watches[i]) == fd) {
            event_free(server->watches[i]);
            server->watches[i] = NULL;
        }
        if (!server->watches[i])
            vacant = &server->watches[i];
    }
    if (!vacant || !(readable || writable))
        return;
    short what = (short)(EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    *vacant = event_new(server->base, fd, what, on_ready, server);
    INVARIANT(*vacant);
    event_add(*vacant, NULL);
}

static void add_answer(struct address_result *result, struct addr addr, int ttl)
{
    addr_list_add(&result->found, &addr);
    result->ttl = (uint32_t)size_min(result->ttl, ttl < 0 ? 0 : (size_t)ttl);
}

static int read_answer(bool v6, const unsigned char *reply, int size, struct address_result *result)
{
    // Half of the list, so that each family has room.
    struct ares_addrttl four[LIMIT_UPSTREAM_ADDRESSES / 2];
    struct ares_addr6ttl six[COUNT_OF(four)];
    int count = COUNT_OF(four);
    int status = v6 ? ares_parse_aaaa_reply(reply, size, NULL, six, &count)
                    : ares_parse_a_reply(reply, size, NULL, four, &count);

    for (int i = 0; status == ARES_SUCCESS && i < count; i++) {
        if (v6)
            add_answer(result, addr_from_v6(&six[i].ip6addr), six[i].ttl);
        else
            add_answer(result, addr_from_v4(&four[i].ipaddr), four[i].ttl);
    }
    return status;
}

static void on_reply(void *context, int status, int timeouts, unsigned char *reply, int size)
{
    struct query *query = context;

    (void)timeouts;
    if (!query->question) {
        query->server->overdue--;
        free(query);
        return;
    }
    if (status == ARES_SUCCESS)
        status = read_answer(query->question->v6, reply, size, &query->result);
    if (status == ARES_SUCCESS || status == ARES_ENODATA)
        query->result.outcome = ADDRESS_ANSWERED;
    else if (status == ARES_ENOTFOUND)
        query->result.outcome = ADDRESS_NO_SUCH_NAME;
    query->returned = true;
    // The owner may ask again, which inside this call could free a connection that c-ares is
    // reading.
    if (status == ARES_EDESTRUCTION)
        settle(query);
    else
        event_active(query->deadline, EV_TIMEOUT, 0);
}

struct nameserver *nameserver_new(struct event_base *base, const char *endpoint,
                                  struct error *error)
{
    struct ares_addr_port_node node = {0};
    struct addr addr;
    uint16_t port;

    if (!endpoint || !endpoint_parse(endpoint, &addr, &port)) {
        fail(error, "a name server must be ADDRESS:PORT, not \"%s\"", endpoint ? endpoint : "");
        return NULL;
    }
    node.udp_port = node.tcp_port = port;
    node.family = addr_is_v4(&addr) ? AF_INET : AF_INET6;
    if (addr_is_v4(&addr))
        memcpy(&node.addr.addr4, &addr.words[3], sizeof(node.addr.addr4));
    else
        memcpy(&node.addr.addr6, addr.bytes, sizeof(node.addr.addr6));

    struct nameserver *server = must_alloc(sizeof(*server));
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES | ARES_FLAG_EDNS,
        .timeout = LIMIT_LOOKUP_SECONDS * 1000,
        .tries = 1,
        .ednspsz = 1232,
        .sock_state_cb = on_socket,
        .sock_state_cb_data = server,
    };
    int status =
        ares_init_options(&server->channel, &options,
                          ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_EDNSPSZ |
                              ARES_OPT_SOCK_STATE_CB | ARES_OPT_QUERY_CACHE);

    server->base = base;
    if (status == ARES_SUCCESS)
        status = ares_set_servers_ports(server->channel, &node);
    if (status == ARES_SUCCESS)
        return server;
    fail(error, "cannot use the name server %s: %s", endpoint, ares_strerror(status));
    nameserver_free(server);
    return NULL;
}

void nameserver_free(struct nameserver *server)
{
    if (!server)
        return;
    if (server->channel)
        ares_destroy(server->channel);
    free(server);
}

void nameserver_ask(struct nameserver *server, const char *name, struct address_question *question)
{
    struct query *query = must_alloc(sizeof(*query));

    *query = (struct query){.server = server,
                            .question = question,
                            .deadline = evtimer_new(server->base, on_deadline, query),
                            .result = {.outcome = ADDRESS_FAILED, .ttl = UINT32_MAX}};
    INVARIANT(query->deadline);
    evtimer_add(query->deadline, &(struct timeval){.tv_sec = LIMIT_LOOKUP_SECONDS});
    server->awaited++;
    ares_query(server->channel, name, ns_c_in, question->v6 ? ns_t_aaaa : ns_t_a, on_reply, query);
}
