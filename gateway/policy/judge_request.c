// SPDX-License-Identifier: BSD-3-Clause
// Verdicts on what a sandbox sends inside an allowed flow: its ClientHello and its requests.
#include "policy/judge.h"

#include <ctype.h>
#include <strings.h>

#include "base/name.h"
#include "policy/judge_package.h"
#include "policy/match.h"
#include "policy/raw_services.h"

static bool parse_literal(const char *claim, size_t size, struct addr *out)
{
    char text[ADDR_TEXT_SIZE] = "";

    if (size > 2 && claim[0] == '[' && claim[size - 1] == ']') {
        claim++;
        size -= 2;
    }
    if (size >= sizeof(text) || memchr(claim, '\0', size))
        return false;
    memcpy(text, claim, size);
    return addr_parse(text, out);
}

// Holds an SNI or Host against what was dialled.
static enum reason check_host(const struct destination *to, const char *claim, size_t size)
{
    char name[NAME_SIZE];
    struct addr addr;

    if (name_canonical(claim, size, name))
        return to->name && strcmp(name, to->name) == 0 ? REASON_NONE : REASON_FRONTING;
    if (!parse_literal(claim, size, &addr))
        return REASON_NAME_MALFORMED;
    return !to->name && addr_equal(&addr, &to->addr) ? REASON_NONE : REASON_FRONTING;
}

struct ruling judge_hello(const struct policy *policy, const struct site *site,
                          const struct destination *to, const struct hello_facts *hello)
{
    struct ruling flow = judge_flow(policy, site, to);
    enum reason fault = REASON_NONE;

    if (flow.verdict != VERDICT_ALLOW || flow.mode == MODE_RAW)
        return flow;
    if (hello->sni)
        fault = check_host(to, hello->sni, hello->sni_size);
    else if (to->name)
        fault = REASON_NAME_MISSING;
    if (fault != REASON_NONE)
        return judge_refusal(policy, flow.rule, fault);
    // The inspector holds no ECH key, so where it ends TLS the outer name is the only one.
    // Elsewhere it is refused without blame, since browsers send a placeholder that looks the same.
    return hello->ech && flow.mode == MODE_SNI ? judge_fault(flow.rule, REASON_ECH) : flow;
}

static bool only_reads(const char *method)
{
    return strcasecmp(method, "GET") == 0 || strcasecmp(method, "HEAD") == 0 ||
           strcasecmp(method, "OPTIONS") == 0 || strcasecmp(method, "TRACE") == 0;
}

// A body on a reading method carries data out as a POST does.
static bool is_read_with_body(const struct request_facts *request)
{
    return request->has_body && !request->websocket && only_reads(request->method);
}

// Servers differ on an override that is not one plain word, so it could mean any method.
static bool overrides_to(const struct request_filter *filter, const char *override)
{
    for (const char *at = override; at && *at; at++)
        if (!isalpha((unsigned char)*at) && *at != '-')
            return true;
    return override && filter_has_method_by(filter, override, strcasecmp);
}

static bool denies(const struct acl_entry *entry, const struct request_facts *request,
                   const struct path *path)
{
    const struct request_filter *filter = &entry->filter;
    bool by_method = filter_has_method_by(filter, request->method, strcasecmp) ||
                     overrides_to(filter, request->method_override) ||
                     (is_read_with_body(request) && filter_has_method(filter, "POST"));

    for (size_t i = 0; request->websocket && i < filter->method_count; i++)
        by_method |= !only_reads(REL(REL(filter->methods)[i]));
    return by_method && (filter->path_count == 0 ||
                         path_may_match(path, REL(filter->paths), filter->path_count));
}

static enum reason check_filter(const struct request_filter *filter, const char *method,
                                const struct path *path)
{
    if (!filter_has_method(filter, method))
        return REASON_METHOD_NOT_ALLOWED;
    if (filter->path_count > 0 &&
        !path_surely_matches(path, REL(filter->paths), filter->path_count))
        return path->ambiguous ? REASON_PATH_AMBIGUOUS : REASON_PATH_NOT_ALLOWED;
    if (filter->query.offset &&
        (strcmp(REL(filter->query), path->query) != 0 || path_may_hide_query(path)))
        return REASON_PATH_NOT_ALLOWED;
    if (filter->ends_in_digest && !path_ends_in_digest(path))
        return REASON_PATH_NOT_ALLOWED;
    return REASON_NONE;
}

static enum reason check_filters(const struct acl_entry *entry, const char *method,
                                 const struct path *path)
{
    enum reason fault = check_filter(&entry->filter, method, path);

    if (fault != REASON_NONE || entry->profile_count == 0)
        return fault;
    fault = REASON_METHOD_NOT_ALLOWED;
    for (size_t i = 0; i < entry->profile_count; i++) {
        const struct profile *profile = REL(REL(entry->profiles)[i]);

        for (size_t j = 0; j < profile->request_count && fault != REASON_NONE; j++) {
            enum reason here = check_filter(&REL(profile->requests)[j], method, path);

            if (here != REASON_METHOD_NOT_ALLOWED)
                fault = here;
        }
    }
    return fault;
}

static enum reason check_allow(const struct acl_entry *entry, const struct request_facts *request,
                               const struct path *path)
{
    enum reason fault = check_filters(entry, request->method, path);

    if (fault != REASON_NONE)
        return fault;
    if (request->method_override &&
        check_filters(entry, request->method_override, path) != REASON_NONE)
        return REASON_METHOD_NOT_ALLOWED;
    if (request->websocket && !entry->websocket)
        return REASON_WEBSOCKET_NOT_ALLOWED;
    if (is_read_with_body(request) && check_filters(entry, "POST", path) != REASON_NONE)
        return REASON_BODY_NOT_ALLOWED;
    return REASON_NONE;
}

// Whichever rule came closest, all refused requests to a host and port meet the same `on_deny`.
static struct ruling refusal_naming(const struct policy *policy, const struct ruling *flow,
                                    const struct acl_entry *closest, enum reason reason)
{
    struct ruling refusal = judge_refusal(policy, flow->rule, reason);

    refusal.rule = &closest->rule;
    return refusal;
}

static bool is_routine(const struct acl_entry *entry, const struct request_facts *request,
                       const struct path *path)
{
    for (size_t i = 0; i < entry->profile_count && !request->method_override; i++) {
        const struct profile *profile = REL(REL(entry->profiles)[i]);

        for (size_t j = 0; j < profile->routine_count; j++)
            if (check_filter(&REL(profile->routine)[j], request->method, path) == REASON_NONE)
                return true;
    }
    return false;
}

static bool is_lfs_batch(const struct acl_entry *entry, const struct path *path)
{
    for (size_t i = 0; i < entry->profile_count; i++) {
        const struct profile *profile = REL(REL(entry->profiles)[i]);

        for (size_t j = 0; j < profile->request_count; j++) {
            const struct request_filter *filter = &REL(profile->requests)[j];

            if (filter->lfs_batch && path_may_match(path, REL(filter->paths), filter->path_count))
                return true;
        }
    }
    return false;
}

bool judge_is_lfs_batch(const struct rule *rule, const char *target)
{
    const struct acl_entry *entry = CONTAINER_OF(rule, struct acl_entry, rule);
    struct path path;

    if (entry->profile_count == 0)
        return false;
    path_read(target, &path);
    return is_lfs_batch(entry, &path);
}

// Whether the entry's `packages` or `model` are meant for this path, though it may not allow the
// request.
static bool guards_path(const struct acl_entry *entry, const struct path *path)
{
    const struct request_filter *filter = &entry->filter;

    return (rule_packages(&entry->rule) || entry->rule.model.offset) &&
           (filter->path_count == 0 ||
            path_may_match(path, REL(filter->paths), filter->path_count));
}

// Its verdict is final, or a wider rule would allow what `packages` denies.
static struct ruling judge_packages(const struct policy *policy, const struct destination *to,
                                    const struct ruling *allowed,
                                    const struct request_facts *request)
{
    const struct package_rules *rules = rule_packages(allowed->rule);
    struct package package;
    enum reason fault =
        rules ? package_check(rules, to, request->target, request->redirected, &package)
              : REASON_NONE;

    return fault == REASON_NONE ? *allowed : judge_denial(policy, allowed->rule, fault);
}

static struct ruling find_request_allow(const struct policy *policy, const struct destination *to,
                                        const struct ruling *flow,
                                        const struct request_facts *request,
                                        const struct path *path)
{
    struct ruling refusal = judge_refusal(policy, flow->rule, REASON_METHOD_NOT_ALLOWED);
    struct matches matches = matches_begin(&policy->allow_index, to);
    struct ruling routine = {.verdict = VERDICT_REJECT, .reason = REASON_ROUTINE_REQUEST};
    struct ruling download = {0};
    const struct target *guarded = NULL;

    for (const struct acl_entry *entry; (entry = matches_next(&matches));) {
        // No label was awaited for a rule that did not decide the flow.
        if (rule_app(&entry->rule) && &entry->rule != flow->rule)
            continue;
        // A mirror may serve a package to a POST, and a provider has other ways to its tools. So no
        // wider pattern allows what such a rule does not.
        if (guarded && matches.target != guarded)
            break;
        if (guards_path(entry, path))
            guarded = matches.target;

        enum reason fault = check_allow(entry, request, path);

        if (fault == REASON_NONE && entry->rule.pin_count > 0 && !request->tls)
            return refusal_naming(policy, flow, entry, REASON_TLS_REQUIRED);
        if (fault == REASON_NONE) {
            struct ruling ruling = ruling_of_allow(entry, matches.target);

            ruling.mode = flow->mode;
            ruling.needs_inspector = true;
            if (!request->has_body || !is_lfs_batch(entry, path))
                return judge_packages(policy, to, &ruling, request);
            // Another rule may allow the batch whatever it asks for.
            if (!download.rule)
                download = ruling;
            continue;
        }
        if (!routine.rule && is_routine(entry, request, path))
            routine.rule = &entry->rule;
        // Name the first rule that at least had the method.
        if (refusal.reason == REASON_METHOD_NOT_ALLOWED && fault != refusal.reason)
            refusal = refusal_naming(policy, flow, entry, fault);
    }
    return download.rule ? download : routine.rule ? routine : refusal;
}

struct ruling judge_request(const struct policy *policy, const struct site *site,
                            const struct destination *to, const struct request_facts *request)
{
    struct ruling flow = judge_flow(policy, site, to);

    if (flow.verdict != VERDICT_ALLOW || flow.mode == MODE_RAW)
        return flow;

    enum reason fault = request->host && *request->host
                            ? check_host(to, request->host, strlen(request->host))
                            : REASON_NAME_MISSING;

    if (fault == REASON_NONE && request->host_port && request->host_port != to->port)
        fault = REASON_PORT_MISMATCH;
    if (fault != REASON_NONE)
        return judge_refusal(policy, flow.rule, fault);

    struct matches matches = matches_begin(&policy->deny_index, to);
    struct path path;

    path_read(request->target, &path);
    for (const struct acl_entry *entry; (entry = matches_next(&matches));) {
        if (!denies(entry, request, &path))
            continue;

        struct ruling ruling = ruling_of_deny(entry);

        if (path.ambiguous && entry->filter.path_count > 0)
            ruling.reason = REASON_PATH_AMBIGUOUS;
        return ruling;
    }
    return find_request_allow(policy, to, &flow, request, &path);
}

struct ruling judge_dial(const struct policy *policy, const struct site *site,
                         const struct destination *to, const char *rule)
{
    struct ruling flow = judge_flow(policy, site, to);

    if (flow.verdict != VERDICT_ALLOW || strcmp(flow.rule->name, rule) == 0)
        return flow;

    struct matches matches = matches_begin(&policy->allow_index, to);

    // Only a request can bring another rule than the flow's, and a raw flow has none.
    for (const struct acl_entry *entry; flow.mode != MODE_RAW && (entry = matches_next(&matches));)
        if (!rule_app(&entry->rule) && strcmp(entry->rule.name, rule) == 0)
            return ruling_of_allow(entry, matches.target);
    return judge_refusal(policy, NULL, REASON_NO_RULE);
}

struct ruling judge_honeytoken(const struct policy *policy, const struct ruling *allowed)
{
    if (allowed->rule->records_honeytokens)
        return *allowed;
    return judge_refusal(policy, allowed->rule, REASON_HONEYTOKEN);
}

struct ruling judge_malformed(const struct policy *policy, const struct rule *rule,
                              enum reason fault)
{
    struct ruling refusal = judge_refusal(policy, rule, fault);

    if (refusal.verdict == VERDICT_DECOY)
        refusal.verdict = VERDICT_REJECT;
    return refusal;
}

struct ruling judge_not_http(const struct policy *policy, const struct destination *to,
                             const struct rule *rule)
{
    const struct acl_entry *entry = CONTAINER_OF(rule, struct acl_entry, rule);
    const struct service *service = &(to->name ? &entry->by_name : &entry->by_address)->service;

    for (size_t i = 0; i < service->range_count; i++)
        if (REL(service->ranges)[i].first == to->port && REL(service->ranges)[i].last == to->port &&
            raw_service_on(to->port))
            return judge_fault(rule, REASON_NEEDS_RAW_MODE);
    return judge_refusal(policy, rule, REASON_NOT_HTTP);
}

bool judge_depends_on_request(const struct policy *policy, const struct destination *to)
{
    struct matches matches = matches_begin(&policy->deny_index, to);

    if (matches_next(&matches))
        return true;
    matches = matches_begin(&policy->allow_index, to);
    for (const struct acl_entry *entry; (entry = matches_next(&matches));)
        if (!entry_reads_requests(entry))
            return false;
    return true;
}
