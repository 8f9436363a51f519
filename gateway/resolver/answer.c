// SPDX-License-Identifier: BSD-3-Clause
// Decides the reply to a sandbox's query. Nothing here can look a name up.
#include "resolver/answer.h"

#include <stdio.h>

#include "policy/judge_decoy.h"
#include "policy/query.h"
#include "proto/host_role.h"

enum {
    // A pin never changes, but a short life keeps a client's use of a name visible in the log.
    ANSWER_TTL = 60
};

struct outcome {
    struct ruling ruling;
    struct dns_reply reply;
    struct addr address;
    char pointer[NAME_SIZE];
};

// The code is never REFUSED, because musl takes that for a broken server and waits out its timeout.
static void refuse(struct outcome *out, enum reason reason, enum dns_rcode rcode)
{
    out->ruling = (struct ruling){.verdict = VERDICT_REJECT, .reason = reason};
    out->reply.rcode = rcode;
}

static void answer_fault(const struct dns_question *question, enum reason fault,
                         struct outcome *out)
{
    if (fault == REASON_DNS_BAD_NAME)
        refuse(out, fault, DNS_NXDOMAIN);
    else if (fault == REASON_DNS_UNSUPPORTED)
        refuse(out, fault, question->edns_version ? DNS_BADVERS : DNS_NOTIMP);
    else
        refuse(out, fault, DNS_FORMERR);
    // Answering a response could start a loop.
    if (!question->has_header || question->is_response)
        out->ruling.verdict = VERDICT_DROP;
}

static void answer_reverse(const struct resolver_sandbox *sandbox,
                           const struct dns_question *question, struct outcome *out)
{
    if (!dns_reverse_address(question->name, &out->address) ||
        !pins_name(sandbox->pins, &out->address, out->pointer)) {
        refuse(out, REASON_DNS_REVERSE, DNS_NXDOMAIN);
        return;
    }
    out->ruling = (struct ruling){.verdict = VERDICT_ALLOW, .reason = REASON_DNS_REVERSE};
    if (question->type == DNS_PTR)
        out->reply.pointer = out->pointer;
}

// Whether a made-up name could be a whole domain, and not a machine or a service in one.
static bool is_like_domain(const char *name)
{
    size_t dots = 0;

    for (const char *at = name; *at; at++)
        dots += *at == '.';
    return dots >= 1 && dots <= 2 && name[0] != '_' &&
           (dots == 1 || !host_kind_of(HOST_ROLES, name, 0).is_evident);
}

// What a made-up domain has besides addresses. It names only hosts that are decoys too.
static const char *word_for(const struct policy *policy, const struct site *site,
                            const struct dns_question *question)
{
    const char *label = question->type == DNS_MX                                ? "mail"
                        : question->type == DNS_NS || question->type == DNS_SOA ? "ns1"
                                                                                : NULL;
    char host[NAME_SIZE];

    if (!is_like_domain(question->name))
        return NULL;
    if (!label)
        return question->type == DNS_TXT ? "v=spf1 mx -all" : NULL;
    // Three labels and one of ours always fit.
    snprintf(host, sizeof(host), "%s.%.192s", label, question->name);
    return judge_dns(policy, site, host).verdict == VERDICT_DECOY ? label : NULL;
}

// A real host's records are not known, so for it any type but an address gets an empty answer. No
// name has an HTTPS record, which keeps clients from ECH.
static void answer_name(const struct resolver_sandbox *sandbox, const struct policy *policy,
                        const struct site *site, const struct dns_question *question,
                        struct outcome *out)
{
    bool wants_v4 = question->type == DNS_A || question->type == DNS_ANY;
    bool wants_v6 = question->type == DNS_AAAA && site_has_ipv6(site);
    const json_t *container = json_object_get(sandbox->containers, question->name);
    struct addr v4, v6;

    // Its address is on the sandbox's own bridge, so nothing that is sent there meets the policy.
    if (container) {
        const char *text = json_string_value(json_array_get(container, wants_v6));

        out->ruling = (struct ruling){.verdict = VERDICT_ALLOW, .reason = REASON_CONTAINER_LOOKUP};
        if ((wants_v4 || wants_v6) && text && addr_parse(text, &out->address))
            out->reply.address = &out->address;
        return;
    }
    out->ruling = judge_query(policy, site, question->name, question->type);
    if (!ruling_pins(&out->ruling)) {
        // `drop` answers too, since silence would stall a client for each name of its search list.
        out->reply.rcode = DNS_NXDOMAIN;
        return;
    }
    if (out->ruling.verdict == VERDICT_DECOY)
        out->reply.word = word_for(policy, site, question);
    if (!wants_v4 && !wants_v6)
        return;
    switch (pins_add(sandbox->pins, question->name, &v4, &v6)) {
    case PIN_FOUND:
    case PIN_ADDED:
        out->address = wants_v4 ? v4 : v6;
        out->reply.address = &out->address;
        break;
    case PIN_FULL:
        refuse(out, REASON_NAMES_FULL, DNS_SERVFAIL);
        break;
    case PIN_UNWRITABLE:
        refuse(out, REASON_PINS_UNWRITABLE, DNS_SERVFAIL);
        break;
    }
}

void answer_describe_question(const struct dns_question *question, struct record *record)
{
    char type[DNS_TYPE_TEXT_SIZE];

    record_text(record, "app_proto", "dns");
    if (!question || !question->has_question)
        return;
    record_text(record, "dns.type", "query");
    record_number(record, "dns.id", question->id);
    if (question->name[0] || question->spelling_size == 0)
        record_text(record, "dns.rrname", question->name[0] ? question->name : ".");
    else
        record_bytes(record, "dns.rrname", question->spelling, question->spelling_size);
    record_text(record, "dns.rrtype", dns_type_name(question->type, type));
}

static void describe(struct record *record, const struct ticket *ticket,
                     const struct dns_question *question)
{
    record_flow(record, ticket->flow_id, &ticket->tuple);
    ticket_record_server(ticket, record);
    answer_describe_question(question, record);
}

// An answer lets nothing out, so even an allowed one may be counted instead of written: a flood of
// queries must not take the room that other sandboxes' records need.
static void note_outcome(const struct resolver_sandbox *sandbox, const struct ticket *ticket,
                         const struct dns_question *question, const struct outcome *outcome,
                         bool replied, uint64_t time)
{
    const struct ruling *ruling = &outcome->ruling;
    char address[ADDR_TEXT_SIZE];
    struct record record;

    if (!recorder_admit(sandbox->entry.recorder, EVENT_DNS, ruling->verdict, ruling->reason,
                        rule_name_if_watched(ruling->rule), false, time))
        return;
    record_begin(&record, EVENT_DNS, time, ruling->verdict, ruling->reason);
    describe(&record, ticket, question);
    if (replied)
        record_text(&record, "dns.rcode", dns_rcode_name(outcome->reply.rcode));
    record_text(&record, "dns.rdata",
                outcome->reply.address ? addr_format(&outcome->address, address)
                                       : outcome->reply.pointer);
    record_text(&record, "sallyport.detail", missing_meaning(ruling->missing));
    record_rule(&record, ruling->rule);
    recorder_write(sandbox->entry.recorder, &record);
}

static void watch_for_tunnel(struct resolver_sandbox *sandbox, const struct ticket *ticket,
                             const struct dns_question *question, enum verdict verdict,
                             uint64_t time)
{
    struct tunnel_finding finding;
    struct record record;

    if (!tunnel_watch_query(&sandbox->tunnels, question, time, &finding))
        return;
    record_begin(&record, EVENT_DNS, time, verdict, REASON_DNS_TUNNEL);
    describe(&record, ticket, question);
    tunnel_describe(&finding, &record);
    recorder_note(sandbox->entry.recorder, &record);
}

const struct honeytoken *answer_find_honeytoken(struct honeytokens *tokens,
                                                const struct dns_question *question,
                                                const struct ruling *ruling)
{
    if (!tokens || (ruling->rule && ruling->rule->records_honeytokens))
        return NULL;
    if (question->name[0])
        return honeytoken_scan_name(tokens, question->name);
    return honeytoken_scan(tokens, NULL, question->spelling, question->spelling_size);
}

static void watch_for_honeytoken(struct resolver_sandbox *sandbox, const struct ticket *ticket,
                                 const struct dns_question *question, const struct ruling *ruling,
                                 uint64_t time)
{
    const struct honeytoken *token = answer_find_honeytoken(sandbox->honeytokens, question, ruling);
    struct record record;

    if (!token)
        return;
    record_begin(&record, EVENT_DNS, time, ruling->verdict, REASON_HONEYTOKEN);
    describe(&record, ticket, question);
    record_rule(&record, ruling->rule);
    honeytoken_describe(token, &record);
    recorder_note(sandbox->entry.recorder, &record);
}

size_t answer_query(struct resolver_sandbox *sandbox, const struct site *site,
                    const struct ticket *ticket, const void *query, size_t size, uint64_t time,
                    uint8_t out[DNS_REPLY_SIZE])
{
    const struct policy *policy =
        ticket->server[0] && sandbox->server_policy ? sandbox->server_policy : sandbox->policy;
    struct outcome outcome = {.reply.ttl = ANSWER_TTL};
    struct dns_question question;
    enum reason fault = dns_read_query(query, size, &question);
    bool replied = question.has_header && !question.is_response;

    if (size > LIMIT_DNS_QUERY_BYTES)
        fault = REASON_DNS_MALFORMED;
    if (fault != REASON_NONE)
        answer_fault(&question, fault, &outcome);
    else if (dns_is_reverse(question.name))
        answer_reverse(sandbox, &question, &outcome);
    else
        answer_name(sandbox, policy, site, &question, &outcome);
    note_outcome(sandbox, ticket, &question, &outcome, replied, time);
    watch_for_honeytoken(sandbox, ticket, &question, &outcome.ruling, time);
    watch_for_tunnel(sandbox, ticket, &question, outcome.ruling.verdict, time);
    return replied ? dns_write_reply(&question, &outcome.reply, out) : 0;
}

void answer_record_no_query(const struct resolver_sandbox *sandbox, const struct ticket *ticket,
                            const char *cause, uint64_t time)
{
    struct record record;

    record_begin(&record, EVENT_DNS, time, VERDICT_REJECT, REASON_DNS_MALFORMED);
    describe(&record, ticket, NULL);
    record_text(&record, "sallyport.detail", cause);
    recorder_note(sandbox->entry.recorder, &record);
}
