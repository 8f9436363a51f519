// SPDX-License-Identifier: BSD-3-Clause
// The layout of a compiled policy, for the files of this folder and those below it alone.
//
// A policy is one block of memory, its image, which begins with struct policy. The loader builds it
// and seals it in a file in memory. Every pointer in it is relative, so a worker takes a policy of
// any size with one mmap(), and all who map an image share its pages. It is never stored.
#pragma once

#include "base/sandbox_id.h"
#include "policy/index.h"
#include "policy/ruling.h"
#include "proto/host_role.h"
#include "proto/path.h"

enum protocol_bit {
    PROTOCOL_TCP = 1,
    PROTOCOL_UDP = 2,
    PROTOCOL_ICMP = 4,
    PROTOCOL_ANY = 7
};

struct port_range {
    uint16_t first;
    uint16_t last;
};

// Protocols and ports. With no ranges it is every port, and ICMP only matches then.
struct service {
    unsigned protocols;
    RELATIVE(const struct port_range) ranges;
    size_t range_count;
};

// A kind of request. An empty list matches everything.
struct request_filter {
    RELATIVE(const relative_text) methods;
    size_t method_count;
    RELATIVE(const struct pattern) paths;
    size_t path_count;
    relative_text query; // only in profiles: the exact query, or NULL for any
    bool lfs_batch;      // only in profiles: the body must ask Git LFS for a download
    bool ends_in_digest; // only in profiles: see path_ends_in_digest()
    uint8_t api, work;   // only in the profile "model-api": enum model_api and enum model_work
};

// The requests that one kind of tool needs.
struct profile {
    RELATIVE(const struct request_filter) requests;
    size_t request_count;
    RELATIVE(const struct request_filter) routine; // sent unasked, so refused with no alarm
    size_t routine_count;
};

typedef RELATIVE(const struct profile) relative_profile;

// What an allow rule gives to one kind of target. Hosts and addresses have different defaults.
struct access {
    struct service service;
    enum mode mode;
};

// A rule of `allow` or `deny`, or something that exists in the decoys' scenario.
struct acl_entry {
    struct rule rule;
    RELATIVE(const struct target) targets;
    size_t target_count;
    struct access by_name;
    struct access by_address;
    struct request_filter filter;
    // If there are any, a request must also pass a filter of one of them.
    RELATIVE(const relative_profile) profiles;
    size_t profile_count;
    bool websocket;
    bool expected; // of a decoy: the task is meant to reach it
};

enum {
    HONEYTOKEN_LEAST = 8,
    HONEYTOKEN_MOST = 256
};

struct listed_honeytoken {
    relative_text name;
    relative_text value; // or NULL, with a file
    relative_text file;
    unsigned line;
};

// An entry of a list under `decoys`, such as `sites`. See load/decoys/key.h.
struct decoy_entry {
    struct acl_entry entry;
    RELATIVE(const struct decoy_entry) next;
    relative_text key;      // the list's name
    relative_text settings; // a JSON object
    bool lists_ports;
    bool by_role;        // it opens the TCP ports of each host's role, and none of its own
    enum host_role role; // or HOST_ROLES
};

struct decoys {
    relative_text cloud;
    relative_text seed;
    uint32_t host_seed; // from `seed` alone, so that `explain` and `replay` know it
    enum open_ports open_ports;
    bool installs;
    bool has_scenario; // only what `index` holds exists
    bool has_expected;
    struct index index;
    RELATIVE(const struct listed_honeytoken) honeytokens;
    size_t honeytoken_count;
    RELATIVE(const struct decoy_entry) entries; // list by list
};

struct policy {
    uint64_t layout; // POLICY_LAYOUT
    size_t size;     // of the whole image
    uint8_t digest[DIGEST_SIZE];
    relative_text origin;

    enum verdict on_deny;
    bool records;
    RELATIVE(const struct acl_entry) allows;
    size_t allow_count;
    size_t asset_count; // of allow rules that name a file
    RELATIVE(const struct acl_entry) denies;
    size_t deny_count;
    struct index allow_index;
    struct index deny_index;

    RELATIVE(const struct alarm_rule) alarms;
    size_t alarm_count;
    struct decoys decoys;

    RELATIVE(const struct privilege) privileges;
    size_t privilege_count;
    RELATIVE(const relative_text) warnings;
    size_t warning_count;
};

// A worker that starts after an upgrade must not misread an older control's image. Raise the first
// number with any change of layout.
#define POLICY_LAYOUT (UINT64_C(5) << 48 | sizeof(struct policy) << 16 | sizeof(struct acl_entry))

static inline const struct access *entry_access(const struct acl_entry *entry,
                                                const struct target *target)
{
    return target->kind == TARGET_PREFIX ? &entry->by_address : &entry->by_name;
}

static inline bool entry_reads_requests(const struct acl_entry *entry)
{
    return entry->filter.method_count > 0 || entry->filter.path_count > 0 ||
           entry->profile_count > 0;
}
