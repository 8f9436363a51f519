// SPDX-License-Identifier: BSD-3-Clause
// A URL or HOST:PORT as people type it, or as a package tool's settings hold it.
#pragma once

#include "base/addr.h"
#include "base/error.h"
#include "base/name.h"

struct url {
    bool has_scheme; // http, https, ws or wss; otherwise it was HOST:PORT
    bool tls;
    bool websocket;
    bool is_address;
    struct addr addr;
    char name[NAME_SIZE]; // canonical; "" for an address, or a host that is not well-formed
    uint16_t port;
    const char *rest; // what follows the port, in the text
};

// A user name and password are skipped, and are never quoted in the error.
bool url_parse(const char *text, struct url *out, struct error *error);
