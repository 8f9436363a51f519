// SPDX-License-Identifier: BSD-3-Clause
// All that control would do outside its state folder, for control_bench.h. Files, threads and the
// sockets of VMMs are in fake_host.c, and processes in broker.c.
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/netns.h"
#include "base/os/userns.h"
#include "control/alarms/notify.h"
#include "control/docker/engine.h"
#include "control/ports/bridge_port.h"
#include "control/ports/port.h"
#include "control/state_file.h"
#include "control/workers/service_net.h"
#include "control/workers/start.h"
#include "policy/load/indexer.h"
#include "tests/fuzz/targets/control_bench.h"

// Workers

static struct asked {
    struct worker_id worker;
    struct batch *batch;
} * asked;
static size_t asked_count;

__typeof__(supervisor_send) fake_send FUZZ_REPLACES(supervisor_send);
void fake_send(struct worker_id worker, struct order *order, struct batch *batch)
{
    // A real worker would be killed for an order that cannot be sent.
    INVARIANT(json_dumpb(order->body, NULL, 0, JSON_COMPACT) <= LIMIT_MESSAGE_BYTES);
    order_clear(order);
    if (!batch)
        return;
    batch->open++;
    asked = must_grow(asked, asked_count, sizeof(*asked));
    asked[asked_count++] = (struct asked){worker, batch};
}

__typeof__(supervisor_send_when_due) fake_send_when_due FUZZ_REPLACES(supervisor_send_when_due);
void fake_send_when_due(struct worker_id worker, order_builder *build, void *context,
                        struct batch *batch)
{
    struct order order = build(context, worker);

    fake_send(worker, &order, batch);
}

__typeof__(supervisor_ask) fake_ask FUZZ_REPLACES(supervisor_ask);
void fake_ask(enum role role, struct order *order, batch_fn *done, void *context)
{
    struct batch *batch = batch_new(false, done, context);

    fake_send((struct worker_id){role, 0}, order, batch);
    batch_close(batch);
}

bool control_bench_workers_answer(bool die)
{
    size_t count = asked_count;

    for (size_t i = 0; i < count; i++) {
        struct batch *batch = asked[i].batch;

        if (die)
            batch_note_lost(batch, asked[i].worker);
        else if (!batch->answer.reply)
            batch->answer.reply = json_pack("{ssss}", "verdict", "drop", "reason", "no_rule");
        batch_close(batch);
    }
    asked_count = 0;
    return count > 0;
}

__typeof__(supervisor_restart) fake_restart FUZZ_REPLACES(supervisor_restart);
void fake_restart(struct worker_id worker, const char *fault)
{
    (void)worker, (void)fault;
}

__typeof__(workers_certificates) fake_certificates FUZZ_REPLACES(workers_certificates);
char *fake_certificates(struct error *error)
{
    (void)error;
    return must_strdup("a certificate\n");
}

// The guest hangs up at once.
__typeof__(service_net_dial) fake_dial FUZZ_REPLACES(service_net_dial);
int fake_dial(uint64_t sandbox, const struct answer *answer, struct error *error)
{
    int ends[2];

    (void)sandbox;
    *error = answer->error;
    if (answer->lost)
        return -1;
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    close(ends[1]);
    return ends[0];
}

// Programs

__typeof__(notify) fake_notify FUZZ_REPLACES(notify);
void fake_notify(uint64_t sandbox, struct loaded_policy *loaded, uint32_t rules, const char *line,
                 size_t size)
{
    size_t count;
    const struct alarm_rule *all = policy_alarms(loaded->policy, &count);

    (void)sandbox, (void)line, (void)size;
    // The configuration grants no webhook, and a remote user runs no program.
    for (size_t i = 0; i < count; i++) {
        uint32_t actions = rules & 1U << i ? all[i].actions : 0;

        INVARIANT(!(actions & 1U << ACTION_WEBHOOK) || credentials_is_root(&loaded->sender));
        INVARIANT(!(actions & 1U << ACTION_EXEC) || !loaded->sender.is_remote);
    }
}

__typeof__(indexer_run) fake_indexer FUZZ_REPLACES(indexer_run);
int fake_indexer(int warc, size_t most_bytes, struct error *outcome)
{
    (void)warc, (void)most_bytes;
    fail(outcome, "there is no indexer");
    return -1;
}

__typeof__(docker_engine_check) fake_engine_check FUZZ_REPLACES(docker_engine_check);
bool fake_engine_check(int program, struct error *error)
{
    (void)program;
    return !control_bench.has_old_engine || fail(error, "the engine is too old");
}

// Users

__typeof__(credentials_admit) fake_admit FUZZ_REPLACES(credentials_admit);
bool fake_admit(int socket, struct credentials *out, pid_t *pid)
{
    (void)socket;
    *out = control_bench.caller;
    *pid = 0;
    return true;
}

__typeof__(credentials_of_user) fake_user FUZZ_REPLACES(credentials_of_user);
struct credentials fake_user(uid_t uid)
{
    return (struct credentials){.uid = uid, .gid = uid};
}

__typeof__(userns_become_root) stay_as_is FUZZ_REPLACES(userns_become_root);
bool stay_as_is(struct error *error)
{
    (void)error;
    return true;
}

// The state folder

// Every path that holds a sandbox's name is made here, also those that are removed or renamed.
__typeof__(state_path) checked_state_path FUZZ_REPLACES(state_path);
char *checked_state_path(char out[STATE_PATH_SIZE], const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    INVARIANT(vsnprintf(out, STATE_PATH_SIZE, format, arguments) < STATE_PATH_SIZE);
    va_end(arguments);
    INVARIANT(out[0] != '/' && out[0] != '.' && strchr(out, '/') == strrchr(out, '/'));
    return out;
}

__typeof__(fsync) skip_sync FUZZ_REPLACES(fsync);
int skip_sync(int fd)
{
    (void)fd;
    return 0;
}

// The driver's socket goes in the state folder too.
__typeof__(server_listen) listen_in_state_folder FUZZ_REPLACES(server_listen);
FUZZ_REAL(server_listen);
bool listen_in_state_folder(const char *path, void (*handle)(struct api_call *call),
                            void (*refuse)(struct api_call *call, enum reason reason),
                            struct error *error)
{
    (void)path;
    return real_server_listen(BENCH_DRIVER_SOCKET, handle, refuse, error);
}

// Links

static bool open_port(struct sandbox *sandbox, struct fault *fault)
{
    (void)fault;
    INVARIANT(!sandbox->owner.is_remote);
    sandbox->port = sandbox;
    return true;
}

static void close_port(struct sandbox *sandbox)
{
    sandbox->port = NULL;
}

// Only the inside link's kinds are real, since they open nothing.
__typeof__(port_kind_of) fake_kind_of FUZZ_REPLACES(port_kind_of);
FUZZ_REAL(port_kind_of);
const struct port_kind *fake_kind_of(const struct spec *spec)
{
    static const struct port_kind of_the_host = {
        .name = "netns", .fastpath_name = "tap", .open = open_port, .close = close_port};
    const struct port_kind *kind = real_port_kind_of(spec);

    INVARIANT(kind);
    return kind == &vlan_port || kind == &prefixes_port ? kind : &of_the_host;
}

__typeof__(netns_open) fake_netns_open FUZZ_REPLACES(netns_open);
int fake_netns_open(const char *path, struct error *error)
{
    (void)path, (void)error;
    return eventfd(0, 0);
}

__typeof__(port_open_netns) fake_port_netns FUZZ_REPLACES(port_open_netns);
int fake_port_netns(const char *path, const struct credentials *owner, struct identity *identity,
                    struct fault *fault)
{
    (void)identity;
    INVARIANT(!owner->is_remote);
    return fake_netns_open(path, &fault->error);
}

__typeof__(bridge_port_join) fake_join FUZZ_REPLACES(bridge_port_join);
bool fake_join(struct sandbox *sandbox, size_t index, int netns, const char *ifname,
               struct fault *fault)
{
    (void)netns, (void)fault;
    INVARIANT(index < json_array_size(sandbox->spec->containers) && !sandbox_is_cut(sandbox));
    INVARIANT(strlen(ifname) < IF_NAMESIZE);
    return true;
}

// The real one asks by opening an IPv6 socket.
__typeof__(kernel_has_ipv6) always_has_ipv6 FUZZ_REPLACES(kernel_has_ipv6);
bool always_has_ipv6(void)
{
    return true;
}

// The host has no address, and never gets one.
__typeof__(netlink_open) fake_netlink_open FUZZ_REPLACES(netlink_open);
struct netlink *fake_netlink_open(int protocol, unsigned groups, struct error *error)
{
    static char handle;

    (void)protocol, (void)groups, (void)error;
    return (struct netlink *)(void *)&handle;
}

__typeof__(netlink_fd) fake_netlink_fd FUZZ_REPLACES(netlink_fd);
int fake_netlink_fd(const struct netlink *netlink)
{
    (void)netlink;
    return eventfd(0, 0);
}

__typeof__(netlink_addresses) fake_addresses FUZZ_REPLACES(netlink_addresses);
struct addr *fake_addresses(struct netlink *netlink, int index, size_t *count, struct error *error)
{
    (void)netlink, (void)index, (void)error;
    *count = 0;
    return must_alloc(sizeof(struct addr));
}
