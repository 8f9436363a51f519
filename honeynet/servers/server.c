// SPDX-License-Identifier: BSD-3-Clause
// Reads the `servers` of the `decoys` document, and checks a sandbox's logins against them.
#include "honeynet/servers/server.h"

#include "base/ipc/server_wire.h"
#include "base/json.h"
#include "honeynet/core/scenario.h"

static const json_t *find(const struct decoy_flow *flow, bool for_ssh)
{
    uint16_t port = flow->ticket.tuple.dest_port;

    if (port == 0 || (port == SERVER_SSH_PORT) != for_ssh)
        return NULL;
    return scenario_find(flow->sandbox->scenario, "servers", flow->host, port);
}

static json_t *ask_for(const struct decoy_flow *flow, const json_t *entry)
{
    return entry ? json_pack("{ss ss si}", "kind", "server", "name", text_of(entry, "name"), "port",
                             flow->ticket.tuple.dest_port)
                 : NULL;
}

json_t *server_for_bytes(const struct decoy_flow *flow)
{
    return ask_for(flow, find(flow, false));
}

json_t *server_for_channel(const struct decoy_flow *flow)
{
    return ask_for(flow, find(flow, true));
}

bool server_takes_bytes(const struct decoy_flow *flow)
{
    return find(flow, false) != NULL;
}

static bool is_honeytoken(const json_t *scenario, const char *name, const char *password)
{
    json_t *token;
    size_t index;

    json_array_foreach (json_object_get(scenario, "honeytokens"), index, token)
        if (text_is(text_of(token, "name"), name) && text_is(text_of(token, "value"), password))
            return true;
    return false;
}

bool server_admits(const struct decoy_flow *flow, const char *user, const char *password)
{
    json_t *logins = json_object_get(find(flow, true), "logins"), *login;
    size_t index;

    json_array_foreach (logins, index, login) {
        const char *needs = text_of(login, "needs");

        if (text_is(text_of(login, "user"), user) &&
            (!needs || (password && is_honeytoken(flow->sandbox->scenario, needs, password))))
            return true;
    }
    return json_array_size(logins) == 0;
}
