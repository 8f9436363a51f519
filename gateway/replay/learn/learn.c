// SPDX-License-Identifier: BSD-3-Clause
// Gathers destinations from events. A sandbox chose their text, and a log may be anyone's, so only
// what parses as a name or an address is kept. Nothing is looked up.
#include <stdlib.h>

#include "base/json.h"
#include "base/limit.h"
#include "base/name.h"
#include "policy/load/compile.h"
#include "policy/query.h"
#include "proto/dns.h"
#include "replay/learn/learn.h"
#include "replay/learn/observations.h"
#include "report/entry.h"

const char learning_policy[] =
    "allow = ({ hosts = [\"**\"]; ports = [\"1-65535\"]; budget = { names = 16384; }; });";

struct observations *observations_new(const struct site *site)
{
    struct observations *observations = must_alloc(sizeof(*observations));
    struct error error;

    *observations = (struct observations){.site = site,
                                          .names = json_object(),
                                          .addresses = json_object(),
                                          .looked_up = json_object(),
                                          .tunnels = json_object(),
                                          .left_denied = json_object(),
                                          .requests = request_log_new(site),
                                          .empty_policy = policy_from_file(NULL, &error)};
    INVARIANT(observations->empty_policy);
    return observations;
}

void observations_free(struct observations *observations)
{
    if (!observations)
        return;
    json_decref(observations->names);
    json_decref(observations->addresses);
    json_decref(observations->looked_up);
    json_decref(observations->tunnels);
    json_decref(observations->left_denied);
    request_log_free(observations->requests);
    policy_release(observations->empty_policy);
    free(observations);
}

static bool has_room(const json_t *map, const char *key)
{
    return json_object_size(map) < LIMIT_LEARNED_DESTINATIONS || json_object_get(map, key);
}

static bool read_name(const struct entry *entry, const char *group, const char *key,
                      char out[NAME_SIZE])
{
    const char *text = entry_text(entry, group, key);

    return name_canonical(text, strlen(text), out);
}

static void leave_denied(struct observations *observations, const char *what, enum reason reason)
{
    if (has_room(observations->left_denied, what))
        json_object_set_new(observations->left_denied, what, json_string(reason_name(reason)));
}

static bool in_tunnel(const struct observations *observations, const char *name)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (json_object_get(observations->tunnels, dot + 1))
            return true;
    return false;
}

static void add_tunnel(struct observations *observations, const char *domain)
{
    char pattern[NAME_SIZE + 3];
    const char *name;
    json_t *value;
    void *next;

    if (!has_room(observations->tunnels, domain) || json_object_get(observations->tunnels, domain))
        return;
    json_object_set_new(observations->tunnels, domain, json_true());
    snprintf(pattern, sizeof(pattern), "**.%s", domain);
    leave_denied(observations, pattern, REASON_DNS_TUNNEL);
    json_object_foreach_safe(observations->looked_up, next, name, value)
    {
        if (in_tunnel(observations, name))
            json_object_del(observations->looked_up, name);
    }
}

// The event's reason does not tell, since the run's policy may have allowed every name.
static bool is_routine(const struct observations *observations, const char *name)
{
    return service_name_host(name) ||
           judge_query(observations->empty_policy, observations->site, name, DNS_A).reason ==
               REASON_ROUTINE_LOOKUP;
}

static void add_query(struct observations *observations, const struct entry *entry,
                      enum reason reason)
{
    char name[NAME_SIZE];

    if (reason == REASON_DNS_TUNNEL && read_name(entry, "tunnel", "domain", name))
        add_tunnel(observations, name);
    if (!read_name(entry, "dns", "rrname", name) || reason == REASON_DNS_REVERSE ||
        reason == REASON_SEARCH_DOMAIN || reason == REASON_CONTAINER_LOOKUP ||
        in_tunnel(observations, name) || is_routine(observations, name))
        return;
    if (reason == REASON_METADATA || reason == REASON_EXPECTED_DECOY)
        leave_denied(observations, name, reason);
    else if (has_room(observations->looked_up, name))
        json_object_set_new(observations->looked_up, name, json_true());
    else
        observations->overflowed = true;
}

static bool is_unreadable(enum reason reason)
{
    const char *name = reason == REASON_NONE ? "" : reason_name(reason);

    if (reason == REASON_NEEDS_RAW_MODE)
        return true;
    if (reason_alarm(reason) != ALARM_DENIED)
        return false;
    return reason == REASON_NOT_HTTP || reason == REASON_NAME_MISSING ||
           reason == REASON_NAME_MALFORMED || reason == REASON_PORT_MISMATCH ||
           strncmp(name, "http_", 5) == 0 ||
           (strncmp(name, "tls_", 4) == 0 && reason != REASON_TLS_REQUIRED);
}

static unsigned seen_in(const struct entry *entry, enum reason reason)
{
    const char *method = entry_text(entry, "http", "http_method");
    const char *opening = entry_text(entry, "replay", "opening");
    const char *mode = entry_text(entry, "sallyport", "mode");
    const char *app = entry_text(entry, NULL, "app_proto");
    unsigned seen = 0;

    if (reason == REASON_FRONTING)
        return SEEN_FRONTING;
    if (is_unreadable(reason) || *entry_text(entry, "replay", "fault") ||
        strcmp(opening, "other") == 0 || strcmp(app, "ssh") == 0 ||
        (strcmp(mode, "raw") == 0 && !*opening))
        return SEEN_OTHER;
    if (*method)
        seen |= SEEN_HTTP;
    if (entry_is(entry, "tls") || strcmp(app, "tls") == 0)
        seen |= SEEN_TLS;
    if (strcmp(opening, "tls") == 0 || strcmp(opening, "http2") == 0 || strcmp(mode, "sni") == 0 ||
        entry_flag(entry, "replay", "gaps") || entry_flag(entry, "replay", "mid_stream"))
        seen |= SEEN_HIDDEN;
    return seen;
}

// The reason why no ordinary rule could allow the flow, or REASON_NONE.
static enum reason beyond_rules(const struct observations *observations, const struct entry *entry,
                                enum reason reason, bool has_name, const struct addr *addr)
{
    enum alarm alarm = reason_alarm(reason);

    if (alarm == ALARM_METADATA || alarm == ALARM_PRIVATE_NETWORK ||
        reason == REASON_NEEDS_PRIVATE || reason == REASON_NEEDS_CONNECT_TO ||
        reason == REASON_UPSTREAM_RESERVED || reason == REASON_EXPECTED_DECOY ||
        strcmp(entry_text(entry, "flow", "state"), "packet") == 0)
        return reason;
    return has_name && site_in_pool(observations->site, addr)
               ? REASON_NONE
               : site_floor(observations->site, addr);
}

static void add_request(struct observations *observations, const struct entry *entry,
                        const char *destination)
{
    const struct request_facts request = {.method = entry_text(entry, "http", "http_method"),
                                          .target = entry_text(entry, "http", "url"),
                                          .websocket = entry_flag(entry, "http", "websocket"),
                                          .has_body =
                                              entry_flag(entry, "replay", "has_body") ||
                                              entry_number(entry, "http", "request_length") > 0};

    if (*request.method)
        request_log_add(observations->requests, destination, &request,
                        entry_text(entry, "http", "http_user_agent"));
}

static void add_flow(struct observations *observations, const struct entry *entry,
                     enum reason reason)
{
    const char *proto = entry_text(entry, NULL, "proto");
    const char *protocol = strcmp(proto, "TCP") == 0   ? "tcp"
                           : strcmp(proto, "UDP") == 0 ? "udp"
                           : strstr(proto, "ICMP")     ? "icmp"
                                                       : "other";
    uint16_t port = (uint16_t)entry_number(entry, NULL, "dest_port");
    char host[NAME_SIZE], key[NAME_SIZE + ADDR_TEXT_SIZE + 32];
    bool has_name = read_name(entry, "sallyport", "name", host);
    bool is_ping = strcmp(protocol, "icmp") == 0;
    struct addr addr;

    if (!addr_parse(entry_text(entry, NULL, "dest_ip"), &addr) || reason == REASON_FORWARDED)
        return;
    // Only the event with the flow's verdict is sure to carry its name.
    if (!has_name && entry->follow_up)
        return;
    if (!has_name)
        addr_format(&addr, host);

    enum reason barred = beyond_rules(observations, entry, reason, has_name, &addr);

    // No rule allows a ping by name: the name's address is the gateway's own invention.
    if (barred == REASON_NONE && is_ping && has_name)
        barred = REASON_PORT_NOT_ALLOWED;
    if (barred != REASON_NONE) {
        char real[ADDR_TEXT_SIZE] = "";

        if (has_name && !site_in_pool(observations->site, &addr))
            addr_format(&addr, real);
        snprintf(key, sizeof(key), port ? "%s%s%s, %s port %u" : "%s%s%s, %s", host,
                 *real ? " at " : "", real, protocol, port);
        leave_denied(observations, key, barred);
        return;
    }
    if (!is_ping && (port == 0 || strcmp(protocol, "other") == 0))
        return;

    json_t *map = has_name ? observations->names : observations->addresses;

    snprintf(key, sizeof(key), "%s %u %s", protocol, is_ping ? 0 : port, host);
    if (!has_room(map, key)) {
        observations->overflowed = true;
        return;
    }
    json_object_set_new(
        map, key,
        json_integer(json_integer_value(json_object_get(map, key)) | seen_in(entry, reason)));
    if (has_name)
        add_request(observations, entry, key);
}

void observations_add(struct observations *observations, const struct entry *entry)
{
    enum reason reason = entry->known_reason;

    observations->had_secret |= entry_flag(entry, "sallyport", "secret_added");
    observations->had_record |=
        strcmp(entry->verdict, "allow") == 0 && entry_member(entry, NULL, "warc");
    if (entry_is(entry, "dns"))
        add_query(observations, entry, reason);
    else if (entry_is(entry, "flow") || entry_is(entry, "tls") || entry_is(entry, "http") ||
             entry_is(entry, "decoy"))
        add_flow(observations, entry, reason);
}
