// SPDX-License-Identifier: BSD-3-Clause
// A made-up machine of one sandbox's world. All of it is derived, so nothing is stored for a host.
#pragma once

#include "base/name.h"
#include "honeynet/core/sandbox.h"
#include "proto/host_role.h"

// An operating system, and the versions that its packages have.
struct host_system {
    const char *id, *version, *codename; // as in /etc/os-release: "ubuntu", "22.04", "jammy"
    const char *vendor;                  // "Ubuntu"
    const char *name;                    // "Ubuntu 22.04.4 LTS"
    const char *kernel, *kernel_build;   // `uname -r` and `uname -v`
    const char *ssh_banner;              // after "SSH-2.0-"
    const char *http_server, *ftp_server;
    const char *postgres_version, *postgres_package; // "14.11", "Ubuntu 14.11-0ubuntu0.22.04.1"
    const char *mysql_version, *redis_version;
};

struct host {
    char name[NAME_SIZE];         // canonical name or address: the key of all that is kept for it
    char hostname[64];            // what it calls itself
    char address[ADDR_TEXT_SIZE]; // on its own interface
    enum host_role role;
    bool role_is_evident; // from the policy or the name, and not from the seed
    const struct host_system *system;
    const char *login;    // the account that people use there, such as "deploy"
    const char *accounts; // those of its services, separated by spaces, such as "postgres"
};

// From a name or an address in any spelling. False if it is neither.
bool host_find(struct decoy_sandbox *sandbox, const char *text, struct host *out);

// What a TCP connection to it meets, by the judge's rules for decoys: `exist`, its role, and the
// ports that the policy names.
enum host_answer {
    HOST_IS_ABSENT,
    HOST_REFUSES,
    HOST_ACCEPTS
};

enum host_answer host_answer(const struct decoy_sandbox *sandbox, const struct host *host,
                             uint16_t port);

// One of the facts that host.c lists, which lives as long as `host`; or NULL. The text is as
// plain as the world's facts.
const char *host_fact(const struct host *host, const char *name);
