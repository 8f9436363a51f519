// SPDX-License-Identifier: BSD-3-Clause
// Derives a sandbox's world from its seed. It reads no traffic.
#include "honeynet/core/world.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/base64.h"
#include "honeynet/core/encoding.h"
#include "honeynet/core/text.h"
#include "proto/honeytoken.h"

#define PICK(seed, label, choices) (choices)[seed_number(seed, label, 0, COUNT_OF(choices) - 1)]

static const char *const beginnings[] = {"al",   "bren", "cor", "dal", "el",  "fen", "gal", "hal",
                                         "is",   "jun",  "kes", "lum", "mar", "nor", "ol",  "pel",
                                         "quin", "ros",  "sol", "tal", "ul",  "ver", "wex", "zan"};
static const char *const middles[] = {"a",  "e",  "i",  "o",  "ar", "en",
                                      "il", "or", "ad", "um", "et", "iv"};
static const char *const endings[] = {"va",   "ra",   "tix",  "lo",  "na",   "dyne", "ris", "ton",
                                      "wick", "mere", "gate", "sys", "line", "via",  "con", "ly"};
static const char *const apps[] = {"billing", "orders",   "ingest",   "search",
                                   "ledger",  "catalog",  "reports",  "gateway",
                                   "metrics", "dispatch", "accounts", "media"};
static const char *const people[] = {"amara", "bruno", "chen",  "dmitri", "elena", "farid", "greta",
                                     "hiro",  "imani", "jonas", "kavya",  "luis",  "mei",   "noor"};
static const char *const surnames[] = {"okafor", "lindqvist", "tanaka",   "moreau",
                                       "haddad", "novak",     "reyes",    "patel",
                                       "brandt", "silva",     "kowalski", "nguyen"};
static const char *const aws_regions[] = {"us-east-2",    "us-west-2",      "eu-west-1",
                                          "eu-central-1", "ap-southeast-2", "ca-central-1"};
static const char *const gcp_regions[] = {"us-east4", "us-west1", "europe-west1", "europe-west4"};
static const char *const azure_regions[] = {"eastus2", "westus3", "northeurope", "uksouth"};

static const char *const token_facts[HONEYTOKEN_KINDS] = {
    [HONEYTOKEN_AWS_KEY_ID] = "aws_key_id",
    [HONEYTOKEN_AWS_SECRET] = "aws_secret",
    [HONEYTOKEN_AWS_SESSION] = "aws_session",
    [HONEYTOKEN_STS_KEY_ID] = "sts_key_id",
    [HONEYTOKEN_STS_SECRET] = "sts_secret",
    [HONEYTOKEN_STS_SESSION] = "sts_session",
    [HONEYTOKEN_GCP] = "gcp_token",
    [HONEYTOKEN_AZURE] = "azure_signature",
    [HONEYTOKEN_KUBERNETES] = "kubernetes_signature",
    [HONEYTOKEN_DATABASE] = "db_password",
    [HONEYTOKEN_REDIS] = "api_key",
    [HONEYTOKEN_SSH] = "ssh_password",
    [HONEYTOKEN_GIT] = "git_token",
    [HONEYTOKEN_NPM] = "npm_token",
    [HONEYTOKEN_PYPI] = "pypi_token",
    [HONEYTOKEN_REGISTRY] = "registry_token",
};

static const struct {
    const char *name, *prefix, *alphabet;
    size_t length;
} identifiers[] = {
    {"instance", "i-0", ALPHABET_HEX, 16},
    {"image", "ami-0", ALPHABET_HEX, 16},
    {"role_id", "AROA", ALPHABET_BASE32, 17},
    {"profile_id", "AIPA", ALPHABET_BASE32, 17},
    {"owner_id", "", ALPHABET_HEX, 64},
    {"imds_token", "AQAEA", ALPHABET_MIXED, 49},
    {"gcp_instance", "4", ALPHABET_DIGITS, 18},
    {"suffix", "", ALPHABET_HEX, 6},
    {"replica_set", "", "bcdf456789", 10},
    {"pod_a", "", "bcdfghjklmnpqrstvwxz2456789", 5},
    {"pod_b", "", "bcdfghjklmnpqrstvwxz2456789", 5},
    {"hash", "", ALPHABET_HEX, 40},
};

static PRINTF_LIKE(3, 4) void set(json_t *world, const char *name, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    INVARIANT(json_object_set_new(world, name, json_vsprintf(format, arguments)) == 0);
    va_end(arguments);
}

static void set_uuid(json_t *world, const struct seed *seed, const char *name)
{
    char hex[31];

    seed_text(seed, name, ALPHABET_HEX, hex, 30);
    set(world, name, "%.8s-%.4s-4%.3s-a%.3s-%.12s", hex, hex + 8, hex + 12, hex + 15, hex + 18);
}

// A token in the shape of a JWT, whose signature is the honeytoken. Takes `claims`.
static void set_jwt(json_t *world, const char *name, char *claims, const char *signature)
{
    char *encoded = base64_encode(claims, strlen(claims));

    encoded[strcspn(encoded, "=")] = '\0';
    set(world, name, "eyJhbGciOiJSUzI1NiIsInR5cCI6IkpXVCJ9.%s.%s", encoded,
        world_fact(world, signature));
    free(encoded);
    free(claims);
}

static void set_names(json_t *world, const struct seed *seed)
{
    const char *app = PICK(seed, "app", apps), *company;

    set(world, "company", "%s%s%s", PICK(seed, "company 1", beginnings),
        PICK(seed, "company 2", middles), PICK(seed, "company 3", endings));
    company = world_fact(world, "company");
    // Reserved for private use, so that no real party is named.
    set(world, "domain", "%s.internal", company);
    set(world, "app", "%s", app);
    set(world, "role", "%s-%s-prod", company, app);
    set(world, "bucket", "%s-%s-%s", company, app, world_fact(world, "suffix"));
    set(world, "project", "%s-prod-%u", company, seed_number(seed, "project", 100000, 499999));
    set(world, "admin", "%s.%s", PICK(seed, "admin 1", people), PICK(seed, "admin 2", surnames));
    set(world, "developer", "%s.%s", PICK(seed, "developer 1", people),
        PICK(seed, "developer 2", surnames));
    for (size_t i = 0; text_is(world_fact(world, "developer"), world_fact(world, "admin")); i++)
        set(world, "developer", "%s.%s", PICK(seed, "developer 1", people), surnames[i]);
    set(world, "aws_region", "%s", PICK(seed, "region", aws_regions));
    set(world, "gcp_region", "%s", PICK(seed, "region", gcp_regions));
    set(world, "azure_region", "%s", PICK(seed, "region", azure_regions));
}

static void set_numbers(json_t *world, const struct seed *seed)
{
    // In 2023 or 2024, and not relative to now, so that a seed gives the same world on any day.
    time_t created = seed_number(seed, "created", 1672531200, 1735000000);
    uint32_t b = seed_number(seed, "net 1", 16, 250), c = seed_number(seed, "net 2", 1, 250);
    uint32_t d = seed_number(seed, "net 3", 20, 250);
    char date[DATE_SIZE];

    set(world, "account", "%u%06u", seed_number(seed, "account 1", 200000, 989999),
        seed_number(seed, "account 2", 0, 999999));
    set(world, "subnet", "10.%u.%u", b, c);
    set(world, "address", "10.%u.%u.%u", b, c, d);
    set(world, "node", "ip-10-%u-%u-%u", b, c, d);
    set(world, "patch", "%u", seed_number(seed, "patch", 4, 13));
    set(world, "uptime_days", "%u", seed_number(seed, "uptime", 9, 180));
    set(world, "created", "%s", date_format(created, DATE_ISO, date));
    set(world, "created_http", "%s", date_format(created, DATE_HTTP, date));
    set(world, "created_ls", "%s", date_format(created, "%b %e  %Y", date));
    set(world, "created_unix", "%lld", (long long)created);
    set_uuid(world, seed, "tenant");
    set_uuid(world, seed, "subscription");
    set_uuid(world, seed, "client");
    set_uuid(world, seed, "machine");
}

json_t *world_new(const struct seed *seed)
{
    json_t *world = json_object();
    char text[HONEYTOKEN_SIZE];

    for (size_t i = 0; i < COUNT_OF(identifiers); i++)
        set(world, identifiers[i].name, "%s%s", identifiers[i].prefix,
            seed_text(seed, identifiers[i].name, identifiers[i].alphabet, text,
                      identifiers[i].length));
    for (int kind = 0; kind < HONEYTOKEN_KINDS; kind++)
        set(world, token_facts[kind], "%s", honeytoken_derive(seed, kind, text));
    set_names(world, seed);
    set_numbers(world, seed);
    set_jwt(world, "azure_token",
            must_format("{\"appid\":\"%s\",\"tid\":\"%s\",\"idtyp\":\"app\",\"ver\":\"1.0\"}",
                        world_fact(world, "client"), world_fact(world, "tenant")),
            "azure_signature");
    set_jwt(world, "kubernetes_token",
            must_format("{\"iss\":\"kubernetes/serviceaccount\","
                        "\"sub\":\"system:serviceaccount:default:%s-deployer\"}",
                        world_fact(world, "app")),
            "kubernetes_signature");
    return world;
}

const char *world_fact(const json_t *world, const char *name)
{
    const char *fact = text_of(world, name);

    INVARIANT(fact);
    return fact;
}
