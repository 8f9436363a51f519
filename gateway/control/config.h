// SPDX-License-Identifier: BSD-3-Clause
// The gateway's configuration (docs/configuration.md), checked and with its defaults filled in.
// Parts that workers need are kept as the JSON that they are sent (docs/internals.md).
//
//   version = 1;
//   pool_ipv4 = "198.18.0.0/15"; pool_ipv6 = "2001:2::/48"; ipv6 = true;
//   metadata_addresses = []; corporate_subnets = []; search_domains = [];
//   nameservers = ["192.0.2.53", "[2001:db8::53]:53"]; hosts_file = "F"; trust_file = "F";
//   upstream_proxy = "HOST:PORT";
//   link = { ipv4 = "192.168.127.1/24"; ipv6 = "fd5a:11::1/64"; mtu = 1500; };
//   limits = { flows = N; names = N; packets_per_second = N; events_per_second = N; };
//   max_flows = N; cores = 1; cpus = [2, 3]; eal = ["--in-memory"];
//   group = "NAME"; release_approvals = 2; worker_uid_base = N;
//   uplink = { interface = "IF" | device = "DPDK"; mtu; ipv4; gateway4; ipv6; gateway6; };
//   inside = { interface | device; mtu; trusted_source = false; sandboxes = (
//       { name; vlan | prefixes; policy = "F"; labels = ["K=V"]; link = {}; limits = {}; } ); };
//   log = { max_megabytes = 256; keep = 8; };
//   ca = { key = "F"; certificate = "F"; };
//   grants = { files = []; programs = []; connect_to = []; private = []; webhooks = []; };
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/error.h"

struct config {
    json_t *site;        // policy/site.h, without the host's addresses
    json_t *nameservers; // ADDRESS:PORT
    char *hosts_file;
    char *trust_file;     // NULL: OpenSSL's default
    char *upstream_proxy; // or NULL
    json_t *link;         // of a sandbox that does not give its own
    json_t *limits;       // the same, and the most that a user but root may ask for
    json_t *fastpath;     // "cores", "cpus", "max_flows" and "eal"
    json_t *uplink;       // or NULL
    json_t *inside;       // or NULL
    bool trusted_source;
    json_t *sandboxes; // of the inside port, as attach requests
    json_t *grants;    // what a policy from a user but root may use beyond the user's own
    bool has_group;
    gid_t group;
    unsigned release_approvals;
    uid_t worker_uid_base;
    uint64_t log_max_bytes;
    unsigned log_keep;
    char *ca_key; // both NULL: the state folder's own
    char *ca_certificate;
};

// A NULL path gives the defaults. The host's resolver file supplies the name servers and the search
// domains that the file does not. Relative paths start from the file's folder.
struct config *config_load(const char *path, struct error *error);
void config_free(struct config *config);
