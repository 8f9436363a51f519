// SPDX-License-Identifier: BSD-3-Clause
// The fast path's hooks for the table of sandboxes: attach, a new policy, and detach. The main
// thread does what is slow, and then calls on the sandbox's core to change the engine.
#include "base/text.h"
#include "fastpath/io/capture.h"
#include "fastpath/io/fastpath.h"
#include "fastpath/io/loop.h"
#include "fastpath/io/port_vhost.h"
#include "fastpath/io/trunk.h"

// The clone of a virtual machine keeps its ARP cache, so the gateway's MAC must never change.
static const uint8_t gateway_mac[MAC_SIZE] = {0x02, 0x53, 0x50, 0, 0, 1};

// One "attach" request while it is carried out.
struct port_setup {
    struct fastpath *fastpath;
    struct message *request;
    struct fastpath_sandbox *sandbox;
    struct sandbox_config config;
    const json_t *port;
    bool is_polled;
};

static struct trunk *trunk_of(const struct port_setup *setup)
{
    return setup->fastpath->plant.trunk;
}

static struct port *open_tap(struct port_setup *setup)
{
    return port_tap(message_take_fd(setup->request, "port"));
}

static struct port *open_packet(struct port_setup *setup)
{
    return port_packet(message_take_fd(setup->request, "port"));
}

static struct port *open_vhost(struct port_setup *setup)
{
    return port_vhost(setup->sandbox->core, sandbox_slot(setup->config.id));
}

static uint16_t vlan_of(const struct port_setup *setup)
{
    return (uint16_t)size_min((size_t)json_integer_value(json_object_get(setup->port, "vlan")),
                              VLAN_ID_MASK);
}

static bool claim_vlan(struct port_setup *setup, struct error *error)
{
    return trunk_claim_vlan(trunk_of(setup), setup->sandbox, vlan_of(setup), error);
}

static bool claim_sources(struct port_setup *setup, struct error *error)
{
    const json_t *prefixes = json_object_get(setup->port, "prefixes");

    for (size_t i = 0; i < json_array_size(prefixes); i++) {
        struct prefix prefix;

        if (!prefix_parse(json_string_value(json_array_get(prefixes, i)), &prefix))
            return fail(error, "a source prefix is malformed");
        if (!trunk_claim_source(trunk_of(setup), setup->sandbox, &prefix, error))
            return false;
    }
    return true;
}

static bool claim_strangers(struct port_setup *setup, struct error *error)
{
    return trunk_claim_strangers(trunk_of(setup), setup->sandbox, error);
}

// A sandbox either opens a port of its own, or claims a share of the inside link. The gateway gives
// out addresses only on a link that no other sandbox shares.
static const struct attach_kind {
    const char *name;
    struct port *(*open)(struct port_setup *setup);
    bool (*claim)(struct port_setup *setup, struct error *error);
    bool gives_addresses;
} attach_kinds[] = {
    {"tap", open_tap, NULL, true},          {"packet", open_packet, NULL, true},
    {"vhost", open_vhost, NULL, true},      {"vlan", NULL, claim_vlan, true},
    {"source", NULL, claim_sources, false}, {"strangers", NULL, claim_strangers, false},
};

static const struct attach_kind *find_attach_kind(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(attach_kinds); i++) {
        if (strcmp(attach_kinds[i].name, name) == 0)
            return &attach_kinds[i];
    }
    return NULL;
}

static void apply_policy(struct core *core, void *context)
{
    struct fastpath_sandbox *sandbox = context;

    engine_set_policy(core->engine, sandbox->in_engine, sandbox->policy);
}

static bool set_policy(void *context, struct message *request, struct error *error)
{
    struct fastpath_sandbox *sandbox = context;
    int fd = message_take_fd(request, "policy");
    struct policy *old = sandbox->policy, *policy = policy_from_fd(fd, error);

    fd_close(&fd);
    if (!policy)
        return false;
    sandbox->policy = policy;
    if (sandbox->in_engine)
        core_call(sandbox->core, apply_policy, sandbox);
    policy_release(old);
    return true;
}

static bool read_config(struct port_setup *setup, const struct attach_kind *kind,
                        struct error *error)
{
    const struct fastpath *fastpath = setup->fastpath;
    struct fastpath_sandbox *sandbox = setup->sandbox;
    struct message *request = setup->request;
    struct sandbox_config *config = &setup->config;
    uint32_t max_flows = sandbox_limit(request, "flows");

    if (!set_policy(sandbox, request, error) ||
        !(sandbox->pins = pins_open(message_take_fd(request, "pins"), 0, error)))
        return false;

    *config = (struct sandbox_config){
        .id = sandbox->entry.id,
        .policy = sandbox->policy,
        .pins = sandbox->pins,
        .gives_addresses = kind->gives_addresses,
        .on_trunk = kind->claim != NULL,
        .vlan = kind->claim == claim_vlan ? VLAN_TAGGED | vlan_of(setup) : 0,
        .cut = sandbox->entry.cut,
        .max_flows = max_flows ? max_flows : UINT32_MAX,
        .packets_per_second = sandbox_limit(request, "packets_per_second"),
        .port = sandbox,
        .owner = message_number(request, "owner"),
    };
    if (config->owner)
        text_copy(config->server, sizeof(config->server), message_text(request, "server"));
    memcpy(config->gateway.mac, config->on_trunk ? fastpath->inside.mac : gateway_mac, MAC_SIZE);
    if (!station_from_json(json_object_get(request->body, "link"), &config->gateway, error))
        return false;
    if (config->on_trunk)
        config->gateway.mtu = (uint16_t)size_min(config->gateway.mtu, fastpath->inside.mtu);
    sandbox->mtu = config->gateway.mtu;
    return true;
}

static void attach_on_core(struct core *core, void *context)
{
    struct port_setup *setup = context;
    struct fastpath_sandbox *sandbox = setup->sandbox;

    // Counts are flushed by the thread that made them, so only this core may touch the recorder.
    setup->config.recorder = sandbox->entry.recorder;
    sandbox->entry.recorder = NULL;
    sandbox->in_engine = engine_attach(core->engine, &setup->config);
    setup->is_polled = !sandbox->port || core_add_port(core, sandbox->port);
}

static bool connect_port(struct port_setup *setup, const struct attach_kind *kind,
                         struct error *error)
{
    struct fastpath_sandbox *sandbox = setup->sandbox;

    if (kind->open) {
        sandbox->port = kind->open(setup);
        sandbox->port->gate = GATE_SANDBOX;
        sandbox->port->sandbox = sandbox;
    }
    core_call(sandbox->core, attach_on_core, setup);
    if (!setup->is_polled)
        return fail(error, "cannot watch the sandbox's port");
    return !kind->claim || kind->claim(setup, error);
}

static bool attach(void *context, void *state, struct message *request, struct error *error)
{
    struct fastpath_sandbox *sandbox = context;
    struct fastpath *fastpath = state;
    struct plant *plant = &fastpath->plant;
    struct port_setup setup = {fastpath, request, sandbox,
                               .port = json_object_get(request->body, "port")};
    const struct attach_kind *kind =
        find_attach_kind(json_string_value(json_object_get(setup.port, "kind")));

    sandbox->core = &plant->cores[sandbox_slot(sandbox->entry.id) % plant->core_count];
    if (!kind)
        return fail(error, "unknown kind of port");
    if (kind->claim && !plant->trunk)
        return fail(error, "the gateway has no inside link");
    return read_config(&setup, kind, error) && connect_port(&setup, kind, error);
}

static void detach_on_core(struct core *core, void *context)
{
    struct fastpath_sandbox *sandbox = context;

    if (sandbox->port)
        core_remove_port(core, sandbox->port);
    engine_detach(core->engine, sandbox->in_engine);
    capture_stop_all(sandbox);
}

static void detach(void *context)
{
    struct fastpath_sandbox *sandbox = context;
    struct trunk *trunk = sandbox->core->plant->trunk;

    if (port_is_vhost(sandbox->port)) {
        vhost_disconnect(sandbox->port);
    } else if (sandbox->port) {
        drain_port(sandbox->port);
    } else if (trunk) {
        drain_inside_link(sandbox->core);
        trunk_release(trunk, sandbox);
    }
    if (sandbox->in_engine)
        core_call(sandbox->core, detach_on_core, sandbox);
    port_close(sandbox->port);
    pins_free(sandbox->pins);
    policy_release(sandbox->policy);
}

const struct sandbox_hooks fastpath_sandbox_hooks = {
    .size = sizeof(struct fastpath_sandbox),
    .attach = attach,
    .set_policy = set_policy,
    .detach = detach,
};
