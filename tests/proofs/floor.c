// SPDX-License-Identifier: BSD-3-Clause
// Claim: no address of the floor passes, in any IPv6 embedding. Under a policy that allows
// everything, an address passes exactly when the floor of docs/policy.md lets it and every IPv4
// address that it embeds. That is shown of judge_flow() for what a sandbox dials, and of
// judge_resolved() for what the gateway dials. No metadata name passes. Two quicker parts compare
// site_floor() with the manual's table, and one address with the table at any site.
//
// Bounds: none on the address, protocol, port, mode, `private`, `connect_to` or the gateway's own
// ports. Each of a site's four lists has MOST_PREFIXES prefixes. In prove_floor_site() they and the
// pools are any prefixes, and elsewhere those of example_site(). A name has up to 27 bytes, which
// is one more than the longest metadata name.
//
// Assumptions: those of judging.h. The site's bitmap, by which site_floor() spares most IPv4
// addresses the table, is full here. tests/unit/test_floor.c checks each bit of a real one.
#define MOST_RULES 1
#include "judging.h"

#include "policy/site.c"

#include "plain_floor.h"

enum {
    LONGEST_NAME = 27
};

// clang-format off
static struct prefix metadata[] = {V4(203, 0, 113, 254, 32), V6(0x2001, 0xdb8, 0, 0, 0xfe, 128)};
static struct prefix corporate[] = {V6(0x2001, 0xdb8, 0xc, 0, 0, 48), V4(198, 51, 100, 128, 25)};
static struct prefix host[] = {V4(10, 77, 0, 1, 32), V6(0x2001, 0xdb8, 0, 0, 1, 128)};
static struct prefix sandboxes[] = {V4(10, 77, 0, 0, 16), V6(0xfd77, 0, 0, 0, 0, 64)};
// clang-format on

// It is defined nowhere, so it may hold anything.
extern struct site the_site;

static void example_site(void)
{
    the_site.pool4 = default_pool4;
    the_site.pool6 = default_pool6;
    the_site.metadata = (struct prefixes){metadata, MOST_PREFIXES};
    the_site.corporate = (struct prefixes){corporate, MOST_PREFIXES};
    the_site.host = (struct prefixes){host, MOST_PREFIXES};
    the_site.sandboxes = (struct prefixes){sandboxes, MOST_PREFIXES};
    __CPROVER_array_set(the_site.floored4, (uint8_t)UINT8_MAX);
}

static void any_prefixes(struct prefixes *list)
{
    list->items = NEW_ARRAY(struct prefix, MOST_PREFIXES);
    list->count = any_up_to(MOST_PREFIXES);
    for (size_t i = 0; i < MOST_PREFIXES; i++)
        list->items[i] = any_prefix();
}

static void any_site(void)
{
    the_site.pool4 = any_prefix();
    the_site.pool6 = any_prefix();
    ASSUME(plain_is_v4(&the_site.pool4.addr) && !plain_is_v4(&the_site.pool6.addr));
    any_prefixes(&the_site.metadata);
    any_prefixes(&the_site.corporate);
    any_prefixes(&the_site.host);
    any_prefixes(&the_site.sandboxes);
}

// The one allow rule matches everything, and there is no deny rule.
static unsigned matching(const struct index *index, const struct destination *to)
{
    return index == &the_policy.allow_index;
}

static const struct rule *allow_everything(void)
{
    any_policy();
    return &allow_rules[0]->rule;
}

// The rows of the floor in which an address stands, under all of its identities.
static unsigned rows_of(number addr)
{
    unsigned rows = 0;

    for (enum identity identity = 0; identity < IDENTITIES; identity++)
        if (has_identity(addr, identity))
            rows |= row_of(&the_site, identity_of(addr, identity));
    return rows;
}

static enum row row_of_reason(enum reason reason)
{
    switch (reason) {
    case REASON_NONE:
        return INTERNET;
    case REASON_PRIVATE_NETWORK:
        return PRIVATE;
    case REASON_LOOPBACK:
    case REASON_HOST_ADDRESS:
        return OWN;
    case REASON_METADATA:
        return METADATA;
    default:
        return SHUT;
    }
}

void prove_floor_site(void)
{
    number addr = any_number();
    struct addr address = addr_of(addr);

    any_site();

    enum row row = row_of_reason(floor_of(&the_site, &address));

    CLAIM(row == row_of(&the_site, addr), "an address stands in its row at any site");

    COVER(row == INTERNET && the_site.host.count == MOST_PREFIXES);
    COVER(row == METADATA && !is_metadata(addr));
    COVER(row == OWN && !is_loopback(addr));
    COVER(row == PRIVATE && !is_private_network(addr));
}

void prove_floor(void)
{
    number addr = any_number();
    struct addr address = addr_of(addr);

    example_site();

    unsigned rows = rows_of(addr);
    enum row row = row_of_reason(site_floor(&the_site, &address));

    CLAIM(row == (rows & -rows), "an address stands in the strictest row of all its identities");

    COVER(row == INTERNET && IS_IPV4(addr));
    COVER(row == INTERNET && has_identity(addr, NAT64));
    COVER(rows == (METADATA | OWN | PRIVATE));
    COVER(row == SHUT);
}

void prove_floor_dialled(void)
{
    number addr = any_number();
    struct destination to = {nondet_u8(), nondet_u16(), addr_of(addr), NULL};
    const struct rule *rule = allow_everything();

    example_site();

    unsigned rows = rows_of(addr), opened = rule->is_private ? PRIVATE : 0;
    bool passes = judge_flow(&the_policy, &the_site, &to).verdict == VERDICT_ALLOW;

    CLAIM(implies(rows & ~opened, !passes), "no address of the floor passes");
    CLAIM(implies(!(rows & ~opened), passes), "every other address passes");

    COVER(passes && IS_IPV4(addr) && rows == INTERNET);
    COVER(passes && has_identity(addr, TEREDO_CLIENT) && has_identity(addr, ISATAP));
    COVER(!passes && rows == PRIVATE);
    COVER(!passes && rows == METADATA && has_identity(addr, NAT64));
}

static bool is_metadata_name(const char *name)
{
    return strcmp(name, "metadata") == 0 || strcmp(name, "metadata.google.internal") == 0 ||
           strcmp(name, "metadata.goog") == 0 || strcmp(name, "instance-data") == 0 ||
           strcmp(name, "instance-data.ec2.internal") == 0;
}

void prove_floor_resolved(void)
{
    char name[LONGEST_NAME + 1];
    number addr = any_number();
    struct addr address = addr_of(addr);
    struct destination to = {nondet_u8(), nondet_u16(), addr_of(any_number()), name};
    const struct rule *rule = allow_everything();

    any_text(name, LONGEST_NAME);
    example_site();

    struct ruling flow = judge_flow(&the_policy, &the_site, &to);

    CLAIM((flow.verdict == VERDICT_ALLOW) == !is_metadata_name(name),
          "every name passes but those of metadata");
    CLAIM(flow.verdict != VERDICT_ALLOW || flow.rule == rule, "an allow names its rule");

    // The dialer also asks about a flow that has no name.
    if (nondet_bool())
        to.name = NULL;
    flow.by_wildcard = nondet_bool();

    struct ruling ruling = judge_resolved(&the_policy, &the_site, &to, &flow, &address);
    bool passes = ruling.verdict == VERDICT_ALLOW;
    bool is_connect_to = rule->connect_port != 0 && addr == number_of(rule->connect_addr);
    bool is_own_port = to.proto == IPPROTO_TCP && (rule->connect_port == the_site.ports[0] ||
                                                   rule->connect_port == the_site.ports[1]);
    unsigned rows = rows_of(addr);
    unsigned opened = (rule->is_private || is_connect_to ? PRIVATE : 0) |
                      (is_connect_to && !is_own_port ? OWN : 0);

    CLAIM(implies(rows & ~opened, !passes), "no address of the floor passes");
    CLAIM(passes == (flow.verdict == VERDICT_ALLOW && !(rows & ~opened)),
          "every other address passes, if its flow did");
    if (flow.verdict == VERDICT_ALLOW)
        CLAIM((ruling.reason == REASON_METADATA) == ((rows & METADATA) != 0),
              "a metadata address is reported as one");

    COVER(flow.verdict != VERDICT_ALLOW);
    COVER(passes && rows == INTERNET && !to.name);
    COVER(passes && rows == PRIVATE && !is_connect_to);
    COVER(passes && rows == OWN);
    COVER(!passes && rows == OWN && is_connect_to && flow.verdict == VERDICT_ALLOW);
    COVER(ruling.reason == REASON_METADATA && is_connect_to && has_identity(addr, SIX_TO_FOUR));
}
