// SPDX-License-Identifier: BSD-3-Clause
// What a simulated host has before a sandbox changes it: its files, accounts and services.
#pragma once

#include "honeynet/files/files.h"

// A program's file starts as an ELF file does, and has the name of a command at this offset.
enum {
    PROGRAM_NAME_AT = 32,
    PROGRAM_HEAD_SIZE = 128,
};

// The names of the programs in /usr/bin, between spaces.
extern const char contents_programs[];

struct host_service {
    uint16_t port;
    const char *unit, *program, *user, *home;
    const char *command; // it may name facts
};

// The service after `previous`, or the first after NULL, whose port is open on the flow's host.
const struct host_service *host_service_next(struct decoy_flow *flow,
                                             const struct host_service *previous);

// Begins a user's view of the flow's host, in their home folder. The host's tree is made at the
// first login, and so is the account of a user who has none.
void files_login(struct files *files, struct decoy_flow *flow, const char *user);
