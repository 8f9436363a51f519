// SPDX-License-Identifier: BSD-3-Clause
// The fast path as a worker: control's requests. Each is carried out on the sandbox's core, and has
// taken effect before its reply.
#include "base/json.h"
#include "base/text.h"
#include "fastpath/io/capture.h"
#include "fastpath/io/fastpath.h"
#include "fastpath/io/port_vhost.h"

// A request on its way to a core, while the main thread waits.
struct core_request {
    struct fastpath_sandbox *sandbox;
    struct message *request;
    json_t *reply;
    struct error *error;
    bool failed;
};

static bool run_on_core(struct worker *worker, struct message *request, json_t *reply,
                        struct error *error, void (*function)(struct core *, void *))
{
    struct core_request call = {sandbox_table_need(&worker->sandboxes, request, error), request,
                                reply, error, false};

    if (!call.sandbox)
        return false;
    core_call(call.sandbox->core, function, &call);
    return !call.failed;
}

static void apply_site(struct core *core, void *context)
{
    engine_set_site(core->engine, context);
}

static void on_every_core(struct plant *plant, void (*function)(struct core *, void *),
                          void *context)
{
    for (unsigned i = 0; i < plant->core_count; i++)
        core_call(&plant->cores[i], function, context);
}

static bool op_site(struct worker *worker, struct message *request, json_t *reply,
                    struct error *error)
{
    struct fastpath *fastpath = worker->state;
    struct site *site = site_from_json(json_object_get(request->body, "site"), error);

    (void)reply;
    if (!site)
        return false;
    on_every_core(&fastpath->plant, apply_site, site);
    site_free(fastpath->site);
    fastpath->site = site;
    return true;
}

static void apply_cut(struct core *core, void *context)
{
    struct core_request *call = context;

    engine_set_cut(core->engine, call->sandbox->in_engine, call->sandbox->entry.cut);
}

// The engine has a flag of its own, since it also cuts a sandbox by itself on an alarm.
static bool op_cut(struct worker *worker, struct message *request, json_t *reply,
                   struct error *error)
{
    return run_on_core(worker, request, reply, error, apply_cut);
}

static bool op_vhost(struct worker *worker, struct message *request, json_t *reply,
                     struct error *error)
{
    struct fastpath_sandbox *sandbox = sandbox_table_need(&worker->sandboxes, request, error);

    (void)reply;
    if (!sandbox)
        return false;
    if (!port_is_vhost(sandbox->port))
        return fail(error, "the sandbox's port is not vhost-user");

    int socket = message_take_fd(request, "socket");
    return socket >= 0 ? vhost_connect(sandbox->port, worker->base, socket, error)
                       : fail(error, "no socket came with the request");
}

struct port_stats {
    const struct fastpath_sandbox *sandbox; // or NULL for all
    struct traffic traffic;
    uint64_t lost;
    bool cut;
};

static void collect_stats(struct core *core, void *context)
{
    struct port_stats *stats = context;
    const struct fastpath_sandbox *sandbox = stats->sandbox;

    engine_count(core->engine, sandbox ? sandbox->in_engine : NULL, &stats->traffic);
    stats->lost += sandbox ? sandbox->lost : core->lost;
    stats->cut = sandbox && engine_sandbox_config(sandbox->in_engine)->cut;
}

static bool op_stats(struct worker *worker, struct message *request, json_t *reply,
                     struct error *error)
{
    struct fastpath *fastpath = worker->state;
    struct port_stats stats = {0};
    char digest[2 * DIGEST_SIZE + 1];

    if (message_number(request, "id") == 0) {
        on_every_core(&fastpath->plant, collect_stats, &stats);
        json_set_number(reply, "unsolicited", stats.traffic.unsolicited);
    } else if ((stats.sandbox = sandbox_table_need(&worker->sandboxes, request, error))) {
        const struct port *port = stats.sandbox->port;

        core_call(stats.sandbox->core, collect_stats, &stats);
        hex_encode(digest, policy_digest(stats.sandbox->policy), DIGEST_SIZE);
        json_object_set_new(reply, "policy_digest", json_string(digest));
        json_object_set_new(reply, "cut", json_boolean(stats.cut));
        json_object_set_new(
            reply, "connected",
            json_boolean(port_is_vhost(port) ? vhost_is_connected(port) : !port || !port->failed));
    } else {
        return false;
    }
    json_set_number(reply, "packets_in", stats.traffic.packets_in);
    json_set_number(reply, "bytes_in", stats.traffic.bytes_in);
    json_set_number(reply, "packets_out", stats.traffic.packets_out);
    json_set_number(reply, "bytes_out", stats.traffic.bytes_out);
    json_set_number(reply, "packets_lost", stats.lost);
    json_set_number(reply, "housekeeping", stats.traffic.housekeeping);
    json_set_number(reply, "flows", stats.traffic.flows);
    json_set_number(reply, "flows_total", stats.traffic.flows_total);
    return true;
}

static void apply_probe(struct core *core, void *context)
{
    struct core_request *call = context;
    struct tuple tuple = {.proto = (uint8_t)message_number(call->request, "proto"),
                          .dest_port = (uint16_t)message_number(call->request, "port")};
    char name[NAME_SIZE];

    if (!addr_parse(message_text(call->request, "address"), &tuple.dest)) {
        call->failed = !fail(call->error, "the probe has no address");
        return;
    }
    struct ruling ruling = engine_probe(core->engine, call->sandbox->in_engine, &tuple, name);

    json_object_set_new(call->reply, "verdict", json_string(verdict_name(ruling.verdict)));
    json_object_set_new(call->reply, "reason", json_string(reason_name(ruling.reason)));
    if (ruling.rule)
        json_object_set_new(call->reply, "rule", json_string(rule_name(ruling.rule)));
}

static bool op_probe(struct worker *worker, struct message *request, json_t *reply,
                     struct error *error)
{
    return run_on_core(worker, request, reply, error, apply_probe);
}

static void apply_capture(struct core *core, void *context)
{
    struct core_request *call = context;
    int socket = message_take_fd(call->request, "socket");

    (void)core;
    if (!capture_start(call->sandbox, socket)) {
        fd_close(&socket);
        call->failed = !fail(call->error, "a sandbox can have %d captures at once", LIMIT_CAPTURES);
    }
}

static bool op_capture(struct worker *worker, struct message *request, json_t *reply,
                       struct error *error)
{
    return run_on_core(worker, request, reply, error, apply_capture);
}

static void apply_forward(struct core *core, void *context)
{
    struct core_request *call = context;
    const char *given = message_text(call->request, "address");
    struct addr address;
    struct addr outer;
    uint16_t outer_port;
    char text[ADDR_TEXT_SIZE];

    if (given && !addr_parse(given, &address)) {
        call->failed = !fail(call->error, "\"%s\" is not an address", given);
        return;
    }
    call->failed = !engine_forward(core->engine, call->sandbox->in_engine, given ? &address : NULL,
                                   (uint16_t)message_number(call->request, "port"), &outer,
                                   &outer_port, call->error);
    if (!call->failed) {
        json_object_set_new(call->reply, "address", json_string(addr_format(&outer, text)));
        json_set_number(call->reply, "port", outer_port);
    }
}

static bool op_forward(struct worker *worker, struct message *request, json_t *reply,
                       struct error *error)
{
    return run_on_core(worker, request, reply, error, apply_forward);
}

static bool op_link(struct worker *worker, struct message *request, json_t *reply,
                    struct error *error)
{
    const char *device = message_text(request, "device");

    (void)worker;
    if (!device)
        return fail(error, "the request names no device");
    json_object_set_new(reply, "up", json_boolean(ethdev_has_link(device)));
    return true;
}

static void flush_counts(struct core *core, void *context)
{
    (void)context;
    recorders_flush(core->wall);
}

static bool op_flush(struct worker *worker, struct message *request, json_t *reply,
                     struct error *error)
{
    (void)request;
    (void)reply;
    (void)error;
    on_every_core(&((struct fastpath *)worker->state)->plant, flush_counts, NULL);
    return true;
}

static void release_cores(struct worker *worker)
{
    struct plant *plant = &((struct fastpath *)worker->state)->plant;

    for (unsigned i = 0; i < plant->core_count; i++)
        sem_post(&plant->go);
}

static void stop(struct worker *worker)
{
    struct fastpath *fastpath = worker->state;

    on_every_core(&fastpath->plant, flush_counts, NULL);
}

// A ping calls on every core too, so that control notices one that is stuck.
static const struct worker_op ops[] = {
    {"site", op_site},   {"cut", op_cut},         {"vhost", op_vhost}, {"stats", op_stats},
    {"probe", op_probe}, {"capture", op_capture}, {"flush", op_flush}, {"forward", op_forward},
    {"ping", op_flush},  {"link", op_link},       {NULL, NULL},
};

static const char *const syscalls[] = {
    // The relay's private socket, and librte_vhost.
    "socket:unix",
    "bind",
    "listen",
    "accept4",
    "connect",
    "unlinkat",
    "shutdown",
    "getsockopt",
    "fcntl",
    "poll",
    "-get_mempolicy",
    // glibc changes the user of other threads by a signal, whose handler may return late;
    // and guest_memory.c has a handler too.
    "rt_sigreturn",
    "sendto",
    "clock_nanosleep",
    "sched_setscheduler:batch",
    NULL,
};

static const struct worker_role fastpath_role = {
    .name = "fastpath",
    .confinement = {.syscalls = syscalls, .writable_root = true},
    .start = fastpath_start,
    .confined = release_cores,
    .stop = stop,
    .sandboxes = &fastpath_sandbox_hooks,
    .ops = ops,
};
WORKER_ROLE(fastpath_role);
