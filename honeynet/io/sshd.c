// SPDX-License-Identifier: BSD-3-Clause
// The `sshd` process: libssh reads a sandbox's SSH here, apart from the other decoys. Connections
// come from the honeynet as socket pairs. Any password and any key are let in, unless a
// server's `logins` say otherwise. It only ends SSH:
// each channel goes back to the sandbox's honeynet, which holds all that the decoys remember.
//
// A client passes through key exchange (until `has_keys`), login (until `user` is set), and then
// opens channels, each of which is an ssh_job. Whenever its socket is ready, advance() lets libssh
// run, whose callbacks fill in that state, and then runs each job. client_end() ends any stage.
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/turns.h"
#include "honeynet/io/handover.h"
#include "honeynet/io/sandboxes.h"
#include "honeynet/io/ssh_channel.h"
#include "honeynet/io/ssh_key.h"
#include "honeynet/servers/server.h"
#include "policy/site.h"

// Group exchange is left out, because libssh reads a file for it and this process has none.
#define KEY_EXCHANGES                                                                           \
    "curve25519-sha256,curve25519-sha256@libssh.org,ecdh-sha2-nistp256,diffie-hellman-group14-" \
    "sha256"

struct process {
    struct event_base *base;
    const struct sandbox_table *sandboxes;
    struct handovers *handovers;
    struct site *site;
};

struct client {
    struct open_connection open;
    const struct process *process;
    struct ssh_login login;
    struct turn_wait turn;
    ssh_event poller;
    struct ssh_server_callbacks_struct callbacks;
    bool has_keys;
    char failure[200]; // libssh's first fatal error
    struct ssh_job *jobs[LIMIT_SSH_CHANNELS];
};

static int accept_login(struct client *client, const char *user, const char *password,
                        const char *how)
{
    char *request = must_format("login as %.64s with %s", user, how);
    struct decoy_event event = {
        .action = "login", .request = request, .user = user, .password = password};

    if (password)
        decoy_flow_scan(&client->login.flow, NULL, password, strlen(password), &event);
    decoy_flow_scan(&client->login.flow, NULL, user, strlen(user), &event);
    event.failed = !server_admits(&client->login.flow, user, password);
    event.faked = event.failed ? NULL : request;
    event.response = event.failed ? "denied" : NULL;
    decoy_flow_log(&client->login.flow, &event);
    if (!event.failed)
        text_copy(client->login.user, sizeof(client->login.user), *user ? user : "nobody");
    free(request);
    return event.failed ? SSH_AUTH_DENIED : SSH_AUTH_SUCCESS;
}

static int on_password(ssh_session session, const char *user, const char *password, void *context)
{
    (void)session;
    return accept_login(context, user, password, "a password");
}

static int on_key(ssh_session session, const char *user, ssh_key key, char state, void *context)
{
    char *fingerprint = NULL, how[96];
    uint8_t *hash = NULL;
    size_t size;

    (void)session;
    // A client that sends no signature is only asking whether the key would be accepted.
    if (state != SSH_PUBLICKEY_STATE_VALID)
        return state == SSH_PUBLICKEY_STATE_NONE ? SSH_AUTH_SUCCESS : SSH_AUTH_DENIED;
    if (ssh_get_publickey_hash(key, SSH_PUBLICKEY_HASH_SHA256, &hash, &size) == 0)
        fingerprint = ssh_get_fingerprint_hash(SSH_PUBLICKEY_HASH_SHA256, hash, size);
    snprintf(how, sizeof(how), "the key %s", fingerprint ? fingerprint : "");
    ssh_string_free_char(fingerprint);
    ssh_clean_pubkey_hash(&hash);
    return accept_login(context, user, NULL, how);
}

// NULL before the login, and past LIMIT_SSH_CHANNELS.
static struct ssh_job *add_job(struct client *client)
{
    for (size_t i = 0; client->login.user[0] && i < COUNT_OF(client->jobs); i++)
        if (!client->jobs[i])
            return client->jobs[i] = ssh_job_new(&client->login);
    return NULL;
}

static ssh_channel on_channel(ssh_session session, void *context)
{
    (void)session;
    return ssh_job_channel(add_job(context));
}

// Takes the request. `reason` is REASON_NONE unless the event is a verdict of its own.
static void log_forward(struct client *client, struct decoy_flow *flow, char *request,
                        bool accepted, enum reason reason)
{
    struct decoy_event event = {.action = "command",
                                .request = request,
                                .response = accepted ? "connected" : "refused",
                                .faked = accepted ? request : NULL,
                                .failed = !accepted,
                                .user = client->login.user,
                                .is_forward = reason != REASON_NONE,
                                .reason = reason};

    decoy_flow_scan(&client->login.flow, NULL, request, strlen(request), &event);
    decoy_flow_log(flow, &event);
    free(request);
}

// An address in a pool stands for a name, which is not known here.
static enum reason floor_of(const struct site *site, const char *host)
{
    char name[NAME_SIZE];
    struct addr addr;

    if (addr_parse(host, &addr))
        return site_in_pool(site, &addr) ? REASON_NONE : site_floor(site, &addr);
    return name_canonical(host, strlen(host), name) && name_is_metadata(name) ? REASON_METADATA
                                                                              : REASON_NONE;
}

// Its event is a verdict that raises alarms, as that of a direct connection is.
static bool forward(struct client *client, ssh_message message)
{
    const char *host = ssh_message_channel_request_open_destination(message);
    uint16_t port = (uint16_t)ssh_message_channel_request_open_destination_port(message);
    struct decoy_flow *flow = &client->login.flow, further = *flow;
    enum reason floor =
        floor_of(client->process->site, text_among(host, OWN_HOST) ? flow->host : host);
    struct ssh_job *job =
        decoy_flow_onward(&further, flow, host, port, floor) ? add_job(client) : NULL;
    bool accepted = job && ssh_job_forward(job, message, host, port, floor);
    enum reason reason = further.ticket.reason;

    further.ticket.reason = REASON_NONE;
    further.service = flow->service;
    further.app_proto = flow->app_proto;
    log_forward(client, &further, must_format("forward to %s port %u", host, port), accepted,
                reason);
    return accepted;
}

// Gets each message that no other callback took. Returning 1 makes libssh refuse it.
static int on_other(ssh_session session, ssh_message message, void *context)
{
    struct client *client = context;
    int type = ssh_message_type(message), subtype = ssh_message_subtype(message);

    (void)session;
    if (type == SSH_REQUEST_CHANNEL_OPEN && subtype == SSH_CHANNEL_DIRECT_TCPIP)
        return !forward(client, message);
    if (type == SSH_REQUEST_GLOBAL && subtype == SSH_GLOBAL_REQUEST_TCPIP_FORWARD)
        log_forward(client, &client->login.flow,
                    must_format("listen on port %d", ssh_message_global_request_port(message)),
                    false, REASON_NONE);
    return 1;
}

static void client_end(struct client *client, const char *cause)
{
    if (!client->login.user[0]) {
        char *detail = must_format(
            "%s: %s", client->has_keys ? "the client did not log in" : "the SSH handshake failed",
            cause);

        decoy_flow_log(&client->login.flow, &(struct decoy_event){.action = "error",
                                                                  .detail = detail,
                                                                  .request = ssh_get_clientbanner(
                                                                      client->login.session)});
        free(detail);
    }
    for (size_t i = 0; i < COUNT_OF(client->jobs); i++)
        ssh_job_free(client->jobs[i]);
    turn_cancel(&client->turn);
    event_free(client->login.watch);
    if (client->poller) {
        ssh_event_remove_session(client->poller, client->login.session);
        ssh_event_free(client->poller);
    }
    ssh_free(client->login.session);
    open_connection_remove(&client->open);
    free(client);
}

static void force_close(struct open_connection *open)
{
    client_end(CONTAINER_OF(open, struct client, open), "the gateway ended it");
}

// False once the connection is over.
static bool advance(struct client *client)
{
    if (!client->has_keys) {
        int status = ssh_handle_key_exchange(client->login.session);

        if (status != SSH_OK)
            return status == SSH_AGAIN;
        client->has_keys = true;
        client->poller = ssh_event_new();
        INVARIANT(client->poller &&
                  ssh_event_add_session(client->poller, client->login.session) == SSH_OK);
    }
    if (ssh_event_dopoll(client->poller, 0) == SSH_ERROR)
        return false;
    // libssh reads while it writes, so one channel's turn may bring work for another: go twice.
    for (size_t turn = 0; turn < 2 * COUNT_OF(client->jobs); turn++) {
        struct ssh_job **job = &client->jobs[turn % COUNT_OF(client->jobs)];

        if (*job && !ssh_job_run(*job)) {
            ssh_job_free(*job);
            *job = NULL;
        }
    }
    return true;
}

static void keep_first_error(struct client *client)
{
    if (!client->failure[0] && ssh_get_error_code(client->login.session) == SSH_FATAL)
        text_copy(client->failure, sizeof(client->failure), ssh_get_error(client->login.session));
}

static void on_log(int level, const char *function, const char *message, void *client)
{
    (void)level, (void)function, (void)message;
    if (client)
        keep_first_error(client);
}

// libssh keeps only its latest error. When a handshake fails it closes the socket, and any reply
// that was still waiting then fails too, within the same call. It logs each error as it sets it,
// so its log callback is the one place from which the first can be seen.
static bool advance_keeping_error(struct client *client)
{
    ssh_set_log_userdata(client);
    ssh_set_log_level(client->login.user[0] ? SSH_LOG_NOLOG : SSH_LOG_TRACE);
    bool open = advance(client);

    ssh_set_log_level(SSH_LOG_NOLOG);
    ssh_set_log_userdata(NULL);
    keep_first_error(client);
    return open && !(ssh_get_status(client->login.session) & (SSH_CLOSED | SSH_CLOSED_ERROR));
}

// The socket is one of a pair with the honeynet, so its errors only mean that the client has gone.
static const char *cause_of_end(const struct client *client)
{
    const char *failure = client->failure;

    return !*failure || strstr(failure, "Socket error") == failure ||
                   strstr(failure, "Writing packet") == failure
               ? "it left"
               : failure;
}

static bool has_input(const struct client *client)
{
    char byte;

    return recv(ssh_get_fd(client->login.session), &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

static bool catch_up(struct open_connection *open)
{
    struct client *client = CONTAINER_OF(open, struct client, open);

    if (!has_input(client))
        return false;
    event_del(client->login.watch);
    if (!advance_keeping_error(client))
        client_end(client, cause_of_end(client));
    return true;
}

static void give_up(struct open_connection *open, bool is_cut_short)
{
    struct client *client = CONTAINER_OF(open, struct client, open);

    (void)is_cut_short;
    decoy_flow_log_unread(&client->login.flow, socket_discard(ssh_get_fd(client->login.session)),
                          UNREAD_AT_END);
}

static void on_ready(evutil_socket_t fd, short what, void *context);

// There is no timer here: the honeynet closes its end of an idle connection.
static void take_turn(struct turn_wait *turn)
{
    struct client *client = CONTAINER_OF(turn, struct client, turn);
    struct event_base *base = event_get_base(client->login.watch);
    int fd = event_get_fd(client->login.watch);
    bool writing;

    // The event is removed first, since libssh may close the descriptor.
    event_del(client->login.watch);
    if (!advance_keeping_error(client)) {
        client_end(client, cause_of_end(client));
        return;
    }
    // While replies wait, nothing more is read, so that they cannot pile up.
    writing = ssh_get_status(client->login.session) & SSH_WRITE_PENDING;
    event_assign(client->login.watch, base, fd, writing ? EV_WRITE : EV_READ, on_ready, client);
    event_add(client->login.watch, NULL);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct client *client = context;

    (void)fd, (void)what;
    if (turn_begin(client->login.flow.ticket.sandbox, &client->turn)) {
        take_turn(&client->turn);
        turn_end();
    }
}

// Takes fd.
static bool accept_session(struct client *client, int fd)
{
    ssh_bind bind = ssh_bind_new();
    ssh_key key = ssh_host_key(&client->login.flow);
    bool accepted =
        bind && key && ssh_bind_options_set(bind, SSH_BIND_OPTIONS_IMPORT_KEY, key) == 0 &&
        ssh_bind_options_set(bind, SSH_BIND_OPTIONS_PROCESS_CONFIG, &(bool){false}) == 0 &&
        ssh_bind_options_set(bind, SSH_BIND_OPTIONS_BANNER,
                             decoy_flow_fact(&client->login.flow, "ssh_banner")) == 0 &&
        ssh_bind_options_set(bind, SSH_BIND_OPTIONS_KEY_EXCHANGE, KEY_EXCHANGES) == 0 &&
        ssh_bind_accept_fd(bind, client->login.session, fd) == SSH_OK;

    if (ssh_get_fd(client->login.session) != fd)
        fd_close(&fd);
    ssh_bind_free(bind);
    return accepted;
}

static void on_handover(void *context, int fd, const struct ticket *ticket)
{
    struct process *process = context;
    static const struct connection_kind kind = {catch_up, give_up, force_close};
    struct decoy_sandbox *sandbox = sandbox_table_find(process->sandboxes, ticket->sandbox);
    struct client *client = must_alloc(sizeof(*client));

    if (!sandbox || !open_connection_add(&client->open, sandbox, ticket, LIMIT_SSH_SESSIONS)) {
        fd_close(&fd);
        free(client);
        return;
    }
    client->process = process;
    client->open.kind = &kind;
    client->open.is_indirect = true;
    client->turn.resume = take_turn;
    decoy_flow_begin(&client->login.flow, sandbox, ticket);
    client->login.flow.service = client->login.flow.app_proto = "ssh";
    client->login.honeynet = handovers_link(process->handovers, ticket->sandbox);
    client->login.session = ssh_new();
    client->login.watch = event_new(process->base, fd, EV_READ, on_ready, client);
    INVARIANT(client->login.session && client->login.watch);
    if (!accept_session(client, fd)) {
        client_end(client, "libssh did not take the connection");
        return;
    }
    client->callbacks = (struct ssh_server_callbacks_struct){
        .size = sizeof(client->callbacks),
        .userdata = client,
        .auth_password_function = on_password,
        .auth_pubkey_function = on_key,
        .channel_open_request_session_function = on_channel,
    };
    ssh_set_blocking(client->login.session, 0);
    ssh_set_server_callbacks(client->login.session, &client->callbacks);
    ssh_set_message_callback(client->login.session, on_other, client);
    ssh_set_auth_methods(client->login.session,
                         SSH_AUTH_METHOD_PASSWORD | SSH_AUTH_METHOD_PUBLICKEY);
    on_ready(fd, EV_READ, client);
}

static void take_waiting(void *process)
{
    handovers_take_waiting(((struct process *)process)->handovers);
}

static bool op_site(struct worker *worker, struct message *request, json_t *reply,
                    struct error *error)
{
    struct process *process = worker->state;
    struct site *site = site_from_json(json_object_get(request->body, "site"), error);

    (void)reply;
    if (!site)
        return false;
    site_free(process->site);
    process->site = site;
    return true;
}

static bool start(struct worker *worker, struct message *message, struct error *error)
{
    struct process *process = must_alloc(sizeof(*process));

    worker->state = process;
    turns_start(worker->base);
    process->base = worker->base;
    process->sandboxes = &worker->sandboxes;
    if (ssh_init() != SSH_OK || ssh_set_log_callback(on_log) != SSH_OK)
        return fail(error, "libssh did not start");
    decoy_sandboxes_start(take_waiting, process);
    process->handovers = handovers_new(worker->base, message, "ssh", on_handover, process);
    return op_site(worker, message, NULL, error);
}

static void stop(struct worker *worker)
{
    struct process *process = worker->state;

    handovers_free(process->handovers);
    site_free(process->site);
    free(process);
    turns_stop();
    ssh_finalize();
}

static const char *const syscalls[] = {"poll",       "recvfrom", "sendto", "getsockopt",
                                       "socketpair", "shutdown", "fcntl",  NULL};

static const struct worker_role sshd_role = {
    .name = "sshd",
    .confinement = {.syscalls = syscalls},
    .start = start,
    .stop = stop,
    .sandboxes = &decoy_sandbox_hooks,
    .ops = (const struct worker_op[]){{"site", op_site}, {NULL, NULL}},
};
WORKER_ROLE(sshd_role);
