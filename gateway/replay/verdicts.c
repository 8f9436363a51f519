// SPDX-License-Identifier: BSD-3-Clause
// Asks the judge about a captured flow, in the steps that the live gateway takes.
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "inspector/screen.h"
#include "policy/judge_head.h"
#include "replay/session.h"

static bool allows(const struct ruling *ruling)
{
    return ruling->verdict == VERDICT_ALLOW;
}

// Whether the gateway would look inside the flow.
static bool is_read(const struct session *session)
{
    return allows(&session->flow) && session->flow.mode != MODE_RAW;
}

static struct ruling refusal(const struct session *session, enum reason reason)
{
    return judge_refusal(session->replay->setup.policy, session->flow.rule, reason);
}

// With the floor on the address that the capture shows, which a synthetic one does not.
static struct ruling with_address(const struct session *session, struct ruling ruling)
{
    const struct replay_setup *setup = &session->replay->setup;
    const struct addr *address = &session->to.addr;

    if (!allows(&ruling) || !session->to.name)
        return ruling;
    if (ruling.rule->connect_port)
        address = &ruling.rule->connect_addr;
    else if (site_in_pool(setup->site, address))
        return ruling;
    return judge_resolved(setup->policy, setup->site, &session->to, &ruling, address);
}

// Adds to one of a rule's counters, unless that would pass the limit.
static bool spend(struct replay *replay, const struct rule *rule, const char *what, uint64_t amount,
                  uint64_t limit)
{
    char key[NAME_SIZE + 80];

    if (limit == 0)
        return true;
    snprintf(key, sizeof(key), "%s\n%s", rule->name, what);

    uint64_t spent = number_of(replay->spent, key);

    if (amount > limit - spent)
        return false;
    spent += amount;
    json_object_set_new(replay->spent, key, json_integer((json_int_t)spent));
    return true;
}

static bool spend_name(struct replay *replay, const struct rule *rule, const char *name)
{
    char key[NAME_SIZE + 80];

    snprintf(key, sizeof(key), "%s\n\n%s", rule->name, name);
    if (json_object_get(replay->spent, key))
        return true;
    if (!spend(replay, rule, "names", 1, rule->budget.names))
        return false;
    json_object_set_new(replay->spent, key, json_true());
    return true;
}

// The last checks before the inspector would dial for a request or a relay.
static struct ruling admit(struct session *session, struct ruling ruling)
{
    struct replay *replay = session->replay;

    ruling = with_address(session, ruling);
    session->paying = NULL;
    if (!allows(&ruling))
        return ruling;
    if (ruling.by_wildcard && !spend_name(replay, ruling.rule, session->to.name))
        return judge_refusal(replay->setup.policy, ruling.rule, REASON_BUDGET_NAMES);
    if (!spend(replay, ruling.rule, "requests", 1, ruling.rule->budget.requests))
        return judge_refusal(replay->setup.policy, ruling.rule, REASON_BUDGET_REQUESTS);
    session->paying = ruling.rule->budget.bytes_out ? ruling.rule : NULL;
    return ruling;
}

// Returns whether this is the flow's first denial.
static bool note_ruling(struct session *session, const struct ruling *ruling)
{
    struct replay_row *row = &session->row;

    if (!allows(&row->ruling) || (allows(ruling) && row_is_unknown(row)))
        return false;
    row->ruling = *ruling;
    return !allows(ruling);
}

static void leave_undecided(struct session *session, enum reason why)
{
    const struct budget *budget = is_read(session) ? &session->flow.rule->budget : NULL;

    if (budget && session->flow.mode == MODE_INSPECT && allows(&session->row.ruling) &&
        (budget->bytes_out || budget->requests ||
         judge_depends_on_request(session->replay->setup.policy, &session->to)))
        session->row.ruling.reason = why;
}

static void emit_relayed(struct session *session, struct ruling ruling)
{
    struct record record;

    note_ruling(session, &ruling);
    session_record(session, &record, EVENT_FLOW, session->replay->now, &ruling);
    record_text(&record, "flow.state", "relayed");
    replay_emit(session->replay, &record);
}

static struct ruling judge_as(struct session *session, const char *name)
{
    const struct replay_setup *setup = &session->replay->setup;
    const struct tuple *tuple = &session->row.tuple;

    session->row.judged_by_name = name != NULL;
    if (name)
        text_copy(session->row.name, NAME_SIZE, name);
    session->to = (struct destination){tuple->proto, tuple->dest_port, tuple->dest,
                                       name ? session->row.name : NULL};
    return with_address(session, judge_flow(setup->policy, setup->site, &session->to));
}

// On a gateway's port every name has a pool address, and a name that the capture resolves to other
// addresses did not lead here.
static bool may_predate_capture(const struct session *session, const char *claim)
{
    const struct replay *replay = session->replay;
    const struct addr *dest = &session->row.tuple.dest;

    return !replay->setup.strict_pins && !answers_know(&replay->answers, claim, dest) &&
           (!replay->behind_gateway || site_in_pool(replay->setup.site, dest));
}

// The client dialled either the name that it claims, or the bare address. A rule that speaks of
// one of them tells which matters.
static struct ruling judge_unbacked(struct session *session, const char *claim)
{
    const struct site *site = session->replay->setup.site;
    struct ruling by_address = judge_as(session, NULL), by_name = judge_as(session, claim);
    enum reason floor = site_floor(site, &session->to.addr);
    bool name_has_rule = by_name.rule || by_name.reason == REASON_METADATA;

    if (!name_has_rule && (by_address.rule || (floor != REASON_NONE && floor != REASON_UNPINNED)))
        return judge_as(session, NULL);
    session->row.notes |= NOTE_NO_DNS;
    return by_name;
}

static struct ruling judge_session(struct session *session, const char *claim)
{
    if (claim && answers_pair(&session->replay->answers, claim, &session->row.tuple.dest))
        return judge_as(session, claim);
    if (session->pinned[0])
        return judge_as(session, session->pinned);
    if (!claim)
        return judge_as(session, NULL);
    text_copy(session->row.name, NAME_SIZE, claim);
    return may_predate_capture(session, claim) ? judge_unbacked(session, claim)
                                               : judge_as(session, NULL);
}

void session_settle(struct session *session, const char *claim)
{
    struct record record;

    if (session->settled)
        return;
    session->settled = true;
    if (session->kind == SESSION_JUDGED)
        session->row.ruling = judge_session(session, claim);
    session->flow = session->row.ruling;
    session_record(session, &record, EVENT_FLOW, session->row.time, &session->flow);
    record_text(&record, "flow.state", session->kind == SESSION_JUDGED ? "new" : "packet");
    if (allows(&session->flow))
        record_text(&record, "sallyport.mode", mode_name(session->flow.mode));
    replay_emit(session->replay, &record);
    if (allows(&session->flow) && session->flow.mode == MODE_RAW && session->flow.needs_inspector &&
        !session->flow.rule->app)
        emit_relayed(session, admit(session, session->flow));
}

bool session_on_first_bytes(struct session *session, const uint8_t *bytes, size_t size)
{
    const char *app = allows(&session->flow) ? session->flow.rule->app : NULL;
    struct label label;

    if (!app)
        return true;

    enum classify_result result =
        labeller_first_bytes(session->replay->labeller, &session->row.tuple, bytes, size, &label);

    if (result == CLASSIFY_NEED_MORE)
        return false;
    if (result != CLASSIFY_LABELLED || strcmp(label.app, app) != 0) {
        session->flow = refusal(session, result == CLASSIFY_LABELLED ? REASON_APP_MISMATCH
                                                                     : REASON_APP_UNKNOWN);
        emit_relayed(session, session->flow);
    } else if (session->flow.mode == MODE_RAW) {
        emit_relayed(session, admit(session, session->flow));
    }
    return true;
}

// Where the gateway would not have read the message, its event only tells more about the flow.
static void record_message(struct session *session, struct record *record, enum event_type type,
                           const struct ruling *ruling)
{
    session_record(session, record, type, session->replay->now, ruling);
    if (!is_read(session))
        record->head.flags |= EVENT_FOLLOW_UP;
}

void session_on_hello(struct session *session, const struct hello *hello)
{
    const struct replay_setup *setup = &session->replay->setup;
    struct hello_facts facts = {hello->name[0] ? hello->name : NULL, strlen(hello->name),
                                hello->ech};
    const char *sni = hello->name[0] ? hello->name : hello->sent_name;
    struct ruling ruling = session->flow;
    struct record record;

    if (is_read(session)) {
        ruling =
            hello->reason != REASON_NONE
                ? refusal(session, hello->reason)
                : admit(session, judge_hello(setup->policy, setup->site, &session->to, &facts));
        if (note_ruling(session, &ruling) && sni[0])
            snprintf(session->row.detail, sizeof(session->row.detail), "SNI %.90s", sni);
        // A budget counts what is inside, which is less.
        if (session->flow.mode == MODE_INSPECT)
            session->paying = NULL;
        leave_undecided(session, REASON_ENCRYPTED);
    }
    record_message(session, &record, EVENT_TLS, &ruling);
    record_text(&record, "app_proto", "tls");
    record_text(&record, "tls.sni", sni);
    replay_emit(session->replay, &record);
    if (!allows(&ruling))
        session->flow = ruling;
}

static void describe_denial(struct replay_row *row, const struct http_head *head)
{
    char text[2 * sizeof(row->detail)];

    if (row->ruling.reason == REASON_FRONTING)
        snprintf(text, sizeof(text), "Host %s", head->authority);
    else
        snprintf(text, sizeof(text), "%s %s", head->method, head->target);
    text_printable(row->detail, sizeof(row->detail), text, strlen(text));
}

void session_on_request(struct session *session, const struct http_head *head, enum reason fault)
{
    const struct replay_setup *setup = &session->replay->setup;
    struct ruling ruling = session->flow;
    struct record record;

    if (is_read(session)) {
        ruling =
            fault != REASON_NONE
                ? refusal(session, fault)
                : admit(session, judge_head(setup->policy, setup->site, &session->to, head, false));
        if (note_ruling(session, &ruling) && head)
            describe_denial(&session->row, head);
    }
    record_message(session, &record, EVENT_HTTP, &ruling);
    if (fault != REASON_NONE && !is_read(session))
        record_text(&record, "replay.fault", reason_name(fault));
    if (head && head->has_body)
        record_flag(&record, "replay.has_body", !head->has_length || head->length > 0);
    if (head)
        screen_describe(head, &record);
    replay_emit(session->replay, &record);
}

void session_on_other(struct session *session)
{
    if (is_read(session))
        emit_relayed(session, refusal(session, REASON_NOT_HTTP));
}

void session_on_unreadable(struct session *session)
{
    leave_undecided(session, REASON_NOT_CAPTURED);
}

void session_on_payload(struct session *session, size_t size)
{
    const struct rule *rule = session->paying;
    uint64_t due = session->unpaid + size;

    // Until the first message is whole, there is no rule to charge.
    session->unpaid = session->settled ? 0 : due;
    if (!rule || spend(session->replay, rule, "bytes", due, rule->budget.bytes_out))
        return;
    session->paying = NULL;
    emit_relayed(session, judge_refusal(session->replay->setup.policy, rule, REASON_BUDGET_BYTES));
}

static void emit_label(struct session *session)
{
    struct ruling ruling = session->flow;
    struct record record;

    ruling.reason = session->label.tunnel;
    session_record(session, &record, EVENT_FLOW, session->replay->now, &ruling);
    record_text(&record, "flow.state", "labelled");
    label_record(&session->label, &record);
    replay_emit(session->replay, &record);
}

void session_conclude(struct session *session, const struct flow *flow)
{
    struct replay_row *row = &session->row;
    struct record record;

    session_settle(session, NULL);
    if ((row->notes & (NOTE_MID_STREAM | NOTE_GAPS)) && !row_is_unknown(row)) {
        session_on_unreadable(session);
        if (allows(&row->ruling) && row->ruling.rule->app && !session->opening)
            row->ruling.reason = REASON_NOT_CAPTURED;
    }
    if (session->label.tunnel != REASON_NONE)
        emit_label(session);
    if (!session->label.app[0] && session->opening && strcmp(session->opening, "other") != 0)
        text_copy(session->label.app, sizeof(session->label.app), session->opening);
    text_copy(row->app, sizeof(row->app), session->label.app);
    session_record(session, &record, EVENT_FLOW, session->last_seen, &session->flow);
    record.head.flags |= EVENT_FOLLOW_UP;
    record_text(&record, "flow.state", "closed");
    record_number(&record, "flow.age", (session->last_seen - row->time) / SECOND);
    record_number(&record, "flow.pkts_toserver", flow->packets[FROM_SANDBOX]);
    record_number(&record, "flow.pkts_toclient", flow->packets[TO_SANDBOX]);
    record_number(&record, "flow.bytes_toserver", flow->bytes[FROM_SANDBOX]);
    record_number(&record, "flow.bytes_toclient", flow->bytes[TO_SANDBOX]);
    record_text(&record, "replay.opening", session->opening);
    label_record(&session->label, &record);
    replay_emit(session->replay, &record);
    replay_emit_row(session->replay, row);
}
