// SPDX-License-Identifier: BSD-3-Clause
// A rule, as those who carry out a verdict see it. What it matches is the judge's business. Every
// pointer lives as long as the rule's policy.
#pragma once

#include "base/addr.h"
#include "base/name.h"
#include "base/reason.h"
#include "base/relative.h"

enum {
    PIN_SIZE = 32
};

// Per rule and sandbox; 0 is no limit. policy/budget.h counts against it.
struct budget {
    uint64_t bytes_out; // from the sandbox to upstream
    uint64_t requests;  // HTTP requests; connections under `sni` and `raw`
    uint64_t names;     // distinct names whose ruling has `by_wildcard`; never 0 on such a rule
    uint64_t tokens;    // that a model's replies report
};

// What the files that a rule names held. A policy's `assets` are a sealed file that begins with an
// array of these. They are kept out of the policy's image, since only the inspector may read
// secrets.
struct rule_asset {
    relative_text secret;      // the header's whole value, in printable ASCII
    relative_text authorities; // PEM
};

struct rule {
    unsigned line;
    bool is_deny;
    bool is_private;
    bool quiet;   // of a deny rule
    bool watched; // an alarm names it
    // What a deny rule's matches meet, or what an allow rule's hosts meet when it refuses them.
    enum verdict on_deny;
    // A request with a honeytoken passes, and its event names the token.
    bool records_honeytokens;
    bool records; // its requests and their replies are kept as WARC

    // The header that the inspector sets on verified TLS, but never on TRACE, or NULL. Its value
    // is in the rule's asset.
    relative_text secret_header;
    relative_text secret_prefix; // NULL for none
    relative_text secret_file;

    // If not NULL, upstream is verified against this CA alone. It is in the asset too.
    relative_text ca_file;

    size_t asset_index; // of its struct rule_asset; the first is empty

    // SHA-256 of a DER SubjectPublicKeyInfo. If there are any, one must be in the verified chain.
    RELATIVE(const uint8_t) pins;
    size_t pin_count;

    // If the port is not 0, this is dialled and the name is never looked up.
    struct addr connect_addr;
    uint16_t connect_port;

    // The label, in lower case, that the classifier must give before a byte is passed on, or NULL.
    relative_text app;

    struct budget budget;
    RELATIVE(const struct model_rules) model; // or NULL; see policy/model_api.h

    RELATIVE(const struct package_rules) packages; // or NULL; see policy/packages/package.h

    char name[RULE_NAME_SIZE]; // unique in its policy: as written, or its place such as "allow[2]"
};

static inline const char *rule_secret_header(const struct rule *rule)
{
    return REL_OR_NULL(rule->secret_header);
}

static inline const char *rule_ca_file(const struct rule *rule)
{
    return REL_OR_NULL(rule->ca_file);
}

static inline const char *rule_app(const struct rule *rule)
{
    return REL_OR_NULL(rule->app);
}

static inline const struct package_rules *rule_packages(const struct rule *rule)
{
    return rule ? REL_OR_NULL(rule->packages) : NULL;
}

static inline const uint8_t *rule_pin(const struct rule *rule, size_t index)
{
    return REL(rule->pins) + index * PIN_SIZE;
}
