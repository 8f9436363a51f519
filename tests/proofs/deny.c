// SPDX-License-Identifier: BSD-3-Clause
// Claim: a deny always beats an allow. If a deny rule without `methods` and `paths` matches a flow
// by its name, by its address or by an IPv4 address in that, judge_flow() does not allow it. If one
// matches the address that is to be dialled, judge_resolved() does not. Further, a flow passes only
// by an allow rule that matches it, and only where the floor lets that rule through.
//
// Bounds: MOST_RULES allow rules and as many deny rules. None on what a rule matches, which may be
// any set of names, addresses, protocols and ports.
//
// Assumptions: those of judging.h. A deny rule has no profile, which the loader refuses.
// The floor may say anything of any address or name.
#define site_floor any_floor
#define name_is_metadata(name) nondet_name_is_metadata(name)
#include "judging.h"
#undef site_floor
#undef name_is_metadata

#include "policy/site.c"

static number the_address;
static enum reason its_floor;

enum reason any_floor(const struct site *site, const struct addr *addr)
{
    enum reason another = nondet_u8();

    return number_at(addr) == the_address ? its_floor : another;
}

static struct addr any_address(void)
{
    the_address = any_number();
    its_floor = nondet_u8();
    return addr_of(the_address);
}

// To CBMC this is any function at all: only equal arguments are sure to give equal results.
uint8_t __CPROVER_uninterpreted_rules(bool denies, bool by_name, uint8_t proto, uint16_t port,
                                      number addr);

// An index that is not in use matches nothing.
static unsigned matching(const struct index *index, const struct destination *to)
{
    unsigned rules =
        __CPROVER_uninterpreted_rules(index == &the_policy.deny_index, to->name != NULL, to->proto,
                                      to->port, to->name ? 0 : number_of(to->addr));

    return index->used > 0 ? rules & ((1U << MOST_RULES) - 1) : 0;
}

static void any_indexed_policy(void)
{
    any_policy();
    for (size_t i = 0; i < MOST_RULES; i++)
        deny_rules[i]->profile_count = 0;
    the_policy.allow_index.used = nondet_u64();
    the_policy.deny_index.used = nondet_u64();
}

static bool is_denied(const struct destination *to)
{
    unsigned rules = matching(&the_policy.deny_index, to);
    bool denied = false;

    for (size_t i = 0; i < MOST_RULES; i++)
        denied |= (rules >> i & 1) && deny_rules[i]->filter.method_count == 0 &&
                  deny_rules[i]->filter.path_count == 0;
    return denied;
}

static bool is_allowed_by(const struct rule *rule, const struct destination *to)
{
    unsigned rules = matching(&the_policy.allow_index, to);
    bool allowed = false;

    for (size_t i = 0; i < MOST_RULES; i++)
        allowed |= (rules >> i & 1) && rule == &allow_rules[i]->rule;
    return allowed;
}

// What is claimed of this one identity is claimed of each, since it is chosen freely.
static enum identity any_identity(void)
{
    enum identity identity = any_up_to(IDENTITIES - 1);

    ASSUME(has_identity(the_address, identity));
    return identity;
}

void prove_deny_name(void)
{
    struct destination to = {nondet_u8(), nondet_u16(), any_address(), "any.test"};

    any_indexed_policy();

    struct ruling ruling = judge_flow(&the_policy, NULL, &to);
    bool passes = ruling.verdict == VERDICT_ALLOW, denied = is_denied(&to);

    CLAIM(implies(denied, !passes), "a denied name does not pass");
    CLAIM(implies(passes, is_allowed_by(ruling.rule, &to)),
          "a name passes only by a rule that matches it");

    COVER(denied && is_allowed_by(&allow_rules[0]->rule, &to));
    COVER(passes && (matching(&the_policy.deny_index, &to) & 1));
}

void prove_deny_address(void)
{
    struct destination to = {nondet_u8(), nondet_u16(), any_address(), NULL};
    enum identity identity = any_identity();
    struct destination as = {to.proto, to.port, addr_of(identity_of(the_address, identity))};

    any_indexed_policy();

    struct ruling ruling = judge_flow(&the_policy, NULL, &to);
    bool passes = ruling.verdict == VERDICT_ALLOW, denied = is_denied(&as);

    CLAIM(implies(denied, !passes), "a denied address does not pass");
    if (passes) {
        CLAIM(is_allowed_by(ruling.rule, &to), "an address passes only by a rule that matches it");
        CLAIM(matching(&the_policy.allow_index, &as), "what it embeds has an allow rule too");
        CLAIM(its_floor == REASON_NONE ||
                  (its_floor == REASON_PRIVATE_NETWORK && ruling.rule->is_private),
              "no rule opens more of the floor than `private` does");
    }

    COVER(denied && identity == TEREDO_CLIENT && is_allowed_by(&allow_rules[0]->rule, &to));
    COVER(passes && identity == NAT64 && (matching(&the_policy.deny_index, &as) & 1));
    COVER(passes && its_floor == REASON_PRIVATE_NETWORK);
}

void prove_deny_resolved(void)
{
    struct addr address = any_address();
    enum identity identity = any_identity();
    struct destination to = {nondet_u8(), nondet_u16(), addr_of(any_number()),
                             nondet_bool() ? "any.test" : NULL};

    any_indexed_policy();

    const struct rule *rule = &allow_rules[0]->rule;
    struct ruling flow = {
        .rule = rule, .verdict = any_up_to(VERDICT_COUNT - 1), .by_wildcard = nondet_bool()};
    bool is_connect_to = rule->connect_port != 0 && the_address == number_of(rule->connect_addr);
    struct destination as = {to.proto, is_connect_to ? rule->connect_port : to.port,
                             addr_of(identity_of(the_address, identity))};
    bool passes = judge_resolved(&the_policy, NULL, &to, &flow, &address).verdict == VERDICT_ALLOW;
    bool denied = is_denied(&as);
    bool is_own = its_floor == REASON_LOOPBACK || its_floor == REASON_HOST_ADDRESS;

    CLAIM(implies(denied, !passes), "a denied address is not dialled");
    if (passes) {
        CLAIM(flow.verdict == VERDICT_ALLOW, "a denied flow is not dialled");
        CLAIM(its_floor == REASON_NONE || (is_own && is_connect_to) ||
                  (its_floor == REASON_PRIVATE_NETWORK && (rule->is_private || is_connect_to)),
              "no rule opens more of the floor than `private` and `connect_to` do");
    }

    COVER(denied && flow.verdict == VERDICT_ALLOW && is_connect_to && identity == SIX_TO_FOUR);
    COVER(passes && to.name && is_own);
}
