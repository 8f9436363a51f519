// SPDX-License-Identifier: BSD-3-Clause
// Checks attach requests, which come from the API's callers and from the configuration.
#include "control/sandboxes/spec.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/limit.h"
#include "base/name.h"
#include "control/alarms/vmm.h"

static const char *vhost_mode(const char *text)
{
    return strcmp(text, "server") == 0 || strcmp(text, "client") == 0 ? NULL : "server or client";
}

static const char *container_name(const char *text)
{
    char name[NAME_SIZE];

    return name_canonical(text, strlen(text), name) && strcmp(name, text) == 0
               ? NULL
               : "a host name in lower case";
}

const struct schema attach_schema[] = {
    {"name", SCHEMA_TEXT, .required = true, .test = schema_name},
    {.key = "netns", .kind = SCHEMA_PATH},
    {"ifname", SCHEMA_TEXT, .test = schema_interface},
    {.key = "vhost_user", .kind = SCHEMA_PATH},
    {"vhost_mode", SCHEMA_TEXT, .test = vhost_mode},
    {"interface", SCHEMA_TEXT, .test = schema_interface},
    {.key = "create_tap", .kind = SCHEMA_FLAG},
    {"tap_owner", SCHEMA_NUMBER, .max = UINT32_MAX - 1},
    {"vlan", SCHEMA_NUMBER, .min = 1, .max = 4094},
    {"prefixes", SCHEMA_TEXT, .many = true, .test = schema_prefix},
    {"containers", SCHEMA_TEXT, .many = true, .test = container_name},
    {.key = "policy", .kind = SCHEMA_BYTES},
    {.key = "policy_path", .kind = SCHEMA_PATH},
    {.key = "labels", .kind = SCHEMA_LABELS},
    {"link", SCHEMA_GROUP, .members = link_schema},
    {"limits", SCHEMA_GROUP, .members = limits_schema},
    {"pid", SCHEMA_NUMBER, .min = 2, .max = INT32_MAX},
    {"vmm", SCHEMA_TEXT, .test = vmm_check},
    {.key = "transient", .kind = SCHEMA_FLAG},
    {"pins_from", SCHEMA_TEXT, .test = schema_name},
    {0},
};

static bool has(const json_t *request, const char *key)
{
    return json_object_get(request, key) != NULL;
}

static bool read_prefix(const json_t *text, struct prefix *out)
{
    return json_is_string(text) && prefix_parse(json_string_value(text), out);
}

static bool check_port(const json_t *request, struct fault *fault)
{
    static const char *const needs[][2] = {
        {"ifname", "netns"},
        {"vhost_mode", "vhost_user"},
        {"create_tap", "interface"},
        {"tap_owner", "create_tap"},
    };

    if ((has(request, "netns") || has(request, "interface")) + has(request, "vhost_user") +
            has(request, "vlan") + has(request, "prefixes") + has(request, "strangers") +
            has(request, "docker_network") + has(request, "containers") !=
        1)
        return fail_status(
            fault, 400,
            "give one link: netns, vhost_user, interface, containers, vlan or prefixes");
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        if (has(request, needs[i][0]) && !has(request, needs[i][1]))
            return fail_status(fault, 400, "'%s' needs '%s'", needs[i][0], needs[i][1]);
    }
    return !(has(request, "ifname") && has(request, "interface")) ||
           fail_status(fault, 400, "'ifname' names a new link, and 'interface' an existing one");
}

static bool check_limits(const json_t *asked, const json_t *allowed, struct fault *fault)
{
    for (const struct schema *row = limits_schema; row->key; row++) {
        uint64_t most = number_of(allowed, row->key);
        uint64_t value = number_of(asked, row->key);

        if (has(asked, row->key) && most != 0 && (value == 0 || value > most))
            return fail_status(fault, 403, "only root may raise limits.%s above %" PRIu64, row->key,
                               most);
    }
    return true;
}

// The keys that name nothing on the gateway's host. A new key is refused until it is listed here.
static bool check_remote_keys(const json_t *request, struct fault *fault)
{
    static const char *const harmless[] = {"name",   "vlan", "prefixes", "policy",    "policy_path",
                                           "labels", "link", "limits",   "transient", "pins_from"};

    for (const struct schema *row = attach_schema; row->key; row++) {
        bool allowed = !has(request, row->key);

        for (size_t i = 0; i < COUNT_OF(harmless); i++)
            allowed |= strcmp(harmless[i], row->key) == 0;
        if (!allowed)
            return fail_status(fault, 403,
                               "a remote user cannot give '%s', which is about the gateway's host; "
                               "attach a vlan or prefixes",
                               row->key);
    }
    return true;
}

// Whether a VLAN is in the list, or a prefix lies inside one that is.
static bool is_listed(const json_t *list, const json_t *asked)
{
    struct prefix wide;
    struct prefix narrow;

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);

        if (json_equal(item, asked) ||
            (read_prefix(item, &wide) && read_prefix(asked, &narrow) && narrow.bits >= wide.bits &&
             prefix_contains(&wide, &narrow.addr)))
            return true;
    }
    return false;
}

// The configuration's sandboxes keep their names and links even while a reload has them detached.
static bool check_not_configured(const json_t *request, const struct config *config,
                                 struct fault *fault)
{
    const json_t *listed = json_object_get(config->inside, "sandboxes");
    struct spec *asked = spec_from_json(json_incref((json_t *)request));
    bool is_free = true;

    for (size_t i = 0; is_free && i < json_array_size(listed); i++) {
        struct spec *other = spec_from_json(json_incref(json_array_get(listed, i)));

        if (strcmp(other->name, asked->name) == 0 || spec_overlaps(asked, other))
            is_free = fail_status(fault, 403, "the configuration keeps that name or link for '%s'",
                                  other->name);
        spec_free(other);
    }
    spec_free(asked);
    return is_free;
}

static bool check_remote_link(const json_t *request, const struct config *config, const char *name,
                              struct fault *fault)
{
    const json_t *user = config_user(config, name);
    const json_t *vlan = json_object_get(request, "vlan");
    const json_t *prefixes = json_object_get(request, "prefixes");
    bool listed = !vlan || is_listed(json_object_get(user, "vlans"), vlan);

    for (size_t i = 0; i < json_array_size(prefixes); i++)
        listed &= is_listed(json_object_get(user, "prefixes"), json_array_get(prefixes, i));
    // A VLAN wins over a source address, so attaching one could take hosts from a sandbox of
    // prefixes, and from its quarantine. Only the operator knows which VLANs have none.
    bool takes_any = user && !has(user, "vlans") && !has(user, "prefixes") &&
                     !(vlan && flag_of(config->inside, "trusted_source"));

    return listed || takes_any ||
           fail_status(fault, 403, "the gateway's configuration does not give this user %s",
                       vlan ? "that VLAN" : "those prefixes");
}

static bool has_room(struct prefix gateway, size_t count)
{
    struct prefix beyond = spec_guest_address(gateway, count);

    return prefix_contains(&gateway, &beyond.addr);
}

static bool check_containers(const struct spec *spec, const struct credentials *credentials,
                             struct fault *fault)
{
    size_t count = json_array_size(spec->containers);
    json_t *addresses = spec_container_addresses(spec);
    size_t distinct = json_object_size(addresses);

    json_decref(addresses);
    if (!credentials_is_root(credentials))
        return fail_status(fault, 403, "only root may attach containers");
    if (count > LIMIT_CONTAINERS)
        return fail_status(fault, 400, "a sandbox may have %d containers", LIMIT_CONTAINERS);
    if (distinct != count)
        return fail_status(fault, 400, "'containers' has a name twice");
    return (has_room(spec->gateway4, count) && has_room(spec->gateway6, count)) ||
           fail_status(fault, 400, "the link has no room for %zu addresses above the gateway's",
                       count);
}

struct spec *spec_from_request(const json_t *request, const struct credentials *credentials,
                               const struct config *config, struct fault *fault)
{
    if (credentials->is_remote && !(check_remote_keys(request, fault) &&
                                    check_remote_link(request, config, credentials->name, fault) &&
                                    check_not_configured(request, config, fault)))
        return NULL;
    if (!check_port(request, fault) ||
        (!credentials_is_root(credentials) &&
         !check_limits(json_object_get(request, "limits"), config->limits, fault)))
        return NULL;
    json_t *spec =
        json_pack("{soso}", "link", json_copy(config->link), "limits", json_copy(config->limits));

    if (has(request, "netns") && !has(request, "interface"))
        json_object_set_new(spec, "ifname", json_string("eth0"));
    if (has(request, "vhost_user"))
        json_object_set_new(spec, "vhost_mode", json_string("server"));
    json_object_update_recursive(spec, (json_t *)request);
    if (control.temporary)
        json_object_set_new(spec, "transient", json_true());
    json_object_del(spec, "policy");
    json_object_del(spec, "policy_path");
    if (has(request, "containers")) {
        uint8_t id[16];

        // Several gateways may mount their bridges in one folder, so the name would not do.
        random_bytes(id, sizeof(id));
        json_object_set_new(spec, "bridge_id", json_hex(id, sizeof(id)));
    }
    struct spec *made = spec_from_json(spec);

    if (!made->containers || check_containers(made, credentials, fault))
        return made;
    spec_free(made);
    return NULL;
}

struct spec *spec_from_json(json_t *json)
{
    const json_t *prefixes = json_object_get(json, "prefixes");
    struct spec *spec =
        must_alloc(sizeof(*spec) + json_array_size(prefixes) * sizeof(struct prefix));
    const json_t *link = json_object_get(json, "link");
    const char *mode = text_of(json, "vhost_mode");

    *spec = (struct spec){
        .json = json,
        .name = text_of(json, "name"),
        .pins_from = text_of(json, "pins_from"),
        .transient = flag_of(json, "transient"),
        .configured = flag_of(json, "configured"),
        .pid = (pid_t)number_of(json, "pid"),
        .vmm = text_of(json, "vmm"),
        .mtu = (unsigned)number_of(link, "mtu"),
        .netns = text_of(json, "netns"),
        .ifname = text_of(json, "ifname"),
        .vhost_user = text_of(json, "vhost_user"),
        .interface = text_of(json, "interface"),
        .docker_network = text_of(json, "docker_network"),
        .docker_ipv6 = flag_of(json, "docker_ipv6"),
        .containers = json_object_get(json, "containers"),
        .bridge_id = text_of(json, has(json, "containers") ? "bridge_id" : "docker_network"),
        .vhost_client = mode && strcmp(mode, "client") == 0,
        .create_tap = flag_of(json, "create_tap"),
        .strangers = flag_of(json, "strangers"),
        .tap_owner = has(json, "tap_owner") ? (json_int_t)number_of(json, "tap_owner") : -1,
        .vlan = (unsigned)number_of(json, "vlan"),
    };
    read_prefix(json_object_get(link, "ipv4"), &spec->gateway4);
    read_prefix(json_object_get(link, "ipv6"), &spec->gateway6);
    for (size_t i = 0; i < json_array_size(prefixes); i++)
        spec->prefix_count +=
            read_prefix(json_array_get(prefixes, i), &spec->prefixes[spec->prefix_count]);
    return spec;
}

void spec_free(struct spec *spec)
{
    json_decref(spec ? spec->json : NULL);
    free(spec);
}

struct prefix spec_guest_address(struct prefix gateway, size_t index)
{
    gateway.addr = addr_plus(gateway.addr, (uint32_t)index + 1);
    return gateway;
}

json_t *spec_container_addresses(const struct spec *spec)
{
    json_t *addresses = spec->containers ? json_object() : NULL;
    char text[2][ADDR_TEXT_SIZE];

    for (size_t i = 0; i < json_array_size(spec->containers); i++) {
        struct prefix v4 = spec_guest_address(spec->gateway4, i);
        struct prefix v6 = spec_guest_address(spec->gateway6, i);

        json_object_set_new(
            addresses, json_string_value(json_array_get(spec->containers, i)),
            json_pack("[ss]", addr_format(&v4.addr, text[0]), addr_format(&v6.addr, text[1])));
    }
    return addresses;
}

bool spec_equal(const struct spec *a, const struct spec *b)
{
    return json_equal(a->json, b->json);
}

bool spec_overlaps(const struct spec *a, const struct spec *b)
{
    for (const struct prefix *x = a->prefixes; x < a->prefixes + a->prefix_count; x++) {
        for (const struct prefix *y = b->prefixes; y < b->prefixes + b->prefix_count; y++) {
            if (prefix_contains(x, &y->addr) || prefix_contains(y, &x->addr))
                return true;
        }
    }
    return a->vlan && a->vlan == b->vlan;
}
