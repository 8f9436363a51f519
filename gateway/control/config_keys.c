// SPDX-License-Identifier: BSD-3-Clause
// The keys of the configuration file. docs/configuration.md explains each.
#include "control/config_keys.h"

#include "base/addr.h"
#include "base/limit.h"
#include "base/name.h"
#include "base/tls.h"
#include "proto/http/head.h"

const char config_defaults[] =
    "{\"cores\": 1, \"archives_megabytes\": 4096,"
    " \"release_approvals\": 2, \"worker_uid_base\": 61000, \"worker_timeout\": 10,"
    " \"link\": {\"ipv4\": \"192.168.127.1/24\", \"ipv6\": \"fd5a:11::1/64\", \"mtu\": 1500},"
    " \"limits\": {\"flows\": 16384, \"names\": 4096, \"packets_per_second\": 0,"
    "              \"events_per_second\": 1000},"
    " \"servers\": {\"memory_megabytes\": 512, \"cpus\": 1, \"processes\": 256,"
    "               \"per_sandbox\": 4, \"total\": 16, \"start_seconds\": 60},"
    " \"log\": {\"max_megabytes\": 256, \"keep\": 8, \"sandbox_megabytes\": 128,"
    "           \"uploads_megabytes\": 1024, \"sandbox_warc_megabytes\": 256,"
    "           \"warc_megabytes\": 4096}}";

static const char *endpoint(const char *text)
{
    struct addr addr;
    uint16_t port;

    return endpoint_parse(text, &addr, &port) ? NULL : "ADDRESS:PORT";
}

static const char *nameserver(const char *text)
{
    return schema_address(text) && endpoint(text) ? "an address, or ADDRESS:PORT" : NULL;
}

static const char *domain(const char *text)
{
    char name[NAME_SIZE];

    return name_from_unicode(text, name) ? NULL : "a domain name";
}

static const char *proxy(const char *text)
{
    struct http_host host;

    return http_host_parse(text + (strncmp(text, "http://", 7) == 0 ? 7 : 0), &host) && host.port
               ? NULL
               : "HOST:PORT";
}

static const char *next_hop4(const char *text)
{
    return schema_address(text) || strchr(text, ':') ? "an IPv4 address" : NULL;
}

static const char *next_hop6(const char *text)
{
    return schema_address(text) || !strchr(text, ':') ? "an IPv6 address" : NULL;
}

static const char *user_name(const char *text)
{
    size_t size =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-@ ");

    return size > 0 && size < TLS_NAME_SIZE && !text[size]
               ? NULL
               : "up to 64 letters, digits, spaces, '_', '.', '-' and '@'";
}

enum access access_parse(const char *role)
{
    if (strcmp(role, "reader") == 0)
        return ACCESS_READER;
    if (strcmp(role, "harness") == 0)
        return ACCESS_HARNESS;
    return strcmp(role, "approver") == 0 ? ACCESS_APPROVER : ACCESS_NONE;
}

static const char *user_role(const char *text)
{
    return access_parse(text) != ACCESS_NONE ? NULL : "reader, harness or approver";
}

static const struct schema user_schema[] = {
    {"name", SCHEMA_TEXT, .required = true, .test = user_name},
    {"role", SCHEMA_TEXT, .required = true, .test = user_role},
    {"vlans", SCHEMA_NUMBER, .many = true, .min = 1, .max = 4094},
    {"prefixes", SCHEMA_TEXT, .many = true, .test = schema_prefix},
    {0},
};

static const struct schema remote_schema[] = {
    {"listen", SCHEMA_TEXT, .required = true, .test = endpoint},
    {"certificate", SCHEMA_PATH, .required = true},
    {"key", SCHEMA_PATH, .required = true},
    {"client_ca", SCHEMA_PATH, .required = true},
    {"users", SCHEMA_GROUP, .many = true, .required = true, .members = user_schema},
    {0},
};

static const struct schema uplink_schema[] = {
    {"interface", SCHEMA_TEXT, .test = schema_interface},
    {.key = "device", .kind = SCHEMA_TEXT},
    {"mtu", SCHEMA_NUMBER, .min = 1280, .max = 65000},
    {"ipv4", SCHEMA_TEXT, .test = schema_host4},
    {"gateway4", SCHEMA_TEXT, .test = next_hop4},
    {"ipv6", SCHEMA_TEXT, .test = schema_host6},
    {"gateway6", SCHEMA_TEXT, .test = next_hop6},
    {0},
};

static const struct schema sandbox_schema[] = {
    {"name", SCHEMA_TEXT, .required = true, .test = schema_name},
    {"vlan", SCHEMA_NUMBER, .min = 1, .max = 4094},
    {"prefixes", SCHEMA_TEXT, .many = true, .test = schema_prefix},
    {.key = "policy", .kind = SCHEMA_PATH},
    {.key = "labels", .kind = SCHEMA_LABELS},
    {"link", SCHEMA_GROUP, .members = link_schema},
    {"limits", SCHEMA_GROUP, .members = limits_schema},
    {0},
};

static const struct schema inside_schema[] = {
    {"interface", SCHEMA_TEXT, .test = schema_interface},
    {.key = "device", .kind = SCHEMA_TEXT},
    {"mtu", SCHEMA_NUMBER, .min = 1280, .max = 65000},
    {.key = "trusted_source", .kind = SCHEMA_FLAG},
    {"sandboxes", SCHEMA_GROUP, .many = true, .members = sandbox_schema},
    {0},
};

static const struct schema log_schema[] = {
    {"max_megabytes", SCHEMA_NUMBER, .max = 1 << 20},
    {"keep", SCHEMA_NUMBER, .min = 1, .max = 1000},
    {"sandbox_megabytes", SCHEMA_NUMBER, .max = 1 << 20},
    {"uploads_megabytes", SCHEMA_NUMBER, .max = 1 << 20},
    {"sandbox_warc_megabytes", SCHEMA_NUMBER, .min = 1, .max = 1 << 20},
    {"warc_megabytes", SCHEMA_NUMBER, .max = 1 << 30},
    {0},
};

static const struct schema ca_schema[] = {
    {"key", SCHEMA_PATH, .required = true},
    {"certificate", SCHEMA_PATH, .required = true},
    {0},
};

static const char *isolation(const char *text)
{
    return strcmp(text, "run") == 0 || strcmp(text, "vm") == 0 ? NULL : "run or vm";
}

static const char *link_kind(const char *text)
{
    static const char *const kinds[] = {"netns",      "docker", "containers", "interface",
                                        "vhost_user", "vlan",   "prefixes",   "strangers"};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(text, kinds[i]) == 0)
            return NULL;
    return "netns, docker, containers, interface, vhost_user, vlan, prefixes or strangers";
}

static const struct schema guest_schema[] = {
    {"name", SCHEMA_TEXT, .required = true, .test = schema_name},
    {"folder", SCHEMA_PATH, .required = true},
    {"vmm", SCHEMA_TEXT, .required = true},
    {.key = "vmm_program", .kind = SCHEMA_PATH},
    {.key = "accel", .kind = SCHEMA_TEXT},
    {.key = "append", .kind = SCHEMA_TEXT},
    {0},
};

static const struct schema servers_schema[] = {
    {"isolation", SCHEMA_TEXT, .many = true, .test = isolation},
    {"run_behind", SCHEMA_TEXT, .many = true, .test = link_kind},
    {"guests", SCHEMA_GROUP, .many = true, .members = guest_schema},
    {"memory_megabytes", SCHEMA_NUMBER, .min = 32, .max = 1 << 20},
    {"cpus", SCHEMA_NUMBER, .min = 1, .max = 255},
    {"processes", SCHEMA_NUMBER, .min = 8, .max = 1 << 22},
    {"per_sandbox", SCHEMA_NUMBER, .min = 1, .max = 64},
    {"total", SCHEMA_NUMBER, .min = 1, .max = LIMIT_SANDBOXES / 2},
    {"start_seconds", SCHEMA_NUMBER, .min = 1, .max = 600},
    {.key = "cgroup", .kind = SCHEMA_PATH},
    {0},
};

static const struct schema grants_schema[] = {
    {"servers", SCHEMA_TEXT, .many = true, .test = isolation},
    {"files", SCHEMA_PATH, .many = true},
    {"connect_to", SCHEMA_TEXT, .many = true, .test = endpoint},
    {"private", SCHEMA_TEXT, .many = true},
    {"webhooks", SCHEMA_TEXT, .many = true},
    {"honeypots", SCHEMA_NUMBER, .many = true, .min = 1, .max = 65535},
    {"responders", SCHEMA_PATH, .many = true},
    {0},
};

const struct schema config_schema[] = {
    {"version", SCHEMA_NUMBER, .min = 1, .max = 1},
    {"pool_ipv4", SCHEMA_TEXT, .test = schema_prefix},
    {"pool_ipv6", SCHEMA_TEXT, .test = schema_prefix},
    {.key = "ipv6", .kind = SCHEMA_FLAG},
    {"metadata_addresses", SCHEMA_TEXT, .many = true, .test = schema_prefix},
    {"corporate_subnets", SCHEMA_TEXT, .many = true, .test = schema_prefix},
    {"search_domains", SCHEMA_TEXT, .many = true, .test = domain},
    {"nameservers", SCHEMA_TEXT, .many = true, .test = nameserver},
    {.key = "hosts_file", .kind = SCHEMA_PATH},
    {.key = "trust_file", .kind = SCHEMA_PATH},
    {"upstream_proxy", SCHEMA_TEXT, .test = proxy},
    {"link", SCHEMA_GROUP, .members = link_schema},
    {"limits", SCHEMA_GROUP, .members = limits_schema},
    {"max_flows", SCHEMA_NUMBER, .min = 16, .max = 1 << 26},
    {"max_sandboxes", SCHEMA_NUMBER, .min = 1, .max = LIMIT_SANDBOXES},
    {"assured_streams", SCHEMA_NUMBER, .min = 1, .max = LIMIT_OPEN_REQUESTS},
    {"shared_streams", SCHEMA_NUMBER, .min = 1, .max = LIMIT_TICKETS},
    {"cores", SCHEMA_NUMBER, .min = 1, .max = LIMIT_FAST_PATH_CORES},
    {"inspectors", SCHEMA_NUMBER, .min = 1, .max = LIMIT_INSTANCES},
    {"honeynets", SCHEMA_NUMBER, .min = 1, .max = LIMIT_INSTANCES},
    {"archives_megabytes", SCHEMA_NUMBER, .min = 1, .max = 1 << 20},
    {"cpus", SCHEMA_NUMBER, .many = true, .max = 1023},
    {"eal", SCHEMA_TEXT, .many = true},
    {.key = "group", .kind = SCHEMA_TEXT},
    {"remote", SCHEMA_GROUP, .members = remote_schema},
    {"metrics_listen", SCHEMA_TEXT, .test = endpoint},
    {"docker_driver", SCHEMA_TEXT, .test = schema_name},
    {"release_approvals", SCHEMA_NUMBER, .min = 1, .max = MOST_APPROVALS},
    {"worker_uid_base", SCHEMA_NUMBER, .min = 1, .max = INT32_MAX - 16},
    {"worker_timeout", SCHEMA_NUMBER, .min = 1, .max = 600},
    {"uplink", SCHEMA_GROUP, .members = uplink_schema},
    {"inside", SCHEMA_GROUP, .members = inside_schema},
    {"log", SCHEMA_GROUP, .members = log_schema},
    {"ca", SCHEMA_GROUP, .members = ca_schema},
    {"servers", SCHEMA_GROUP, .members = servers_schema},
    {"grants", SCHEMA_GROUP, .members = grants_schema},
    {0},
};
