// SPDX-License-Identifier: BSD-3-Clause
// Makes up sentences from a sandbox's seed and the host that it named.
#include "honeynet/decoys/web/prose.h"

#include <ctype.h>
#include <stdlib.h>

static const char *const trades[][PROSE_NOUNS] = {
    {"pipeline", "dashboard", "webhook", "release", "backup", "cluster", "queue", "plugin",
     "report", "schedule", "workspace", "template"},
    {"shipment", "pallet", "route", "depot", "carrier", "container", "label", "manifest", "trailer",
     "scanner", "parcel", "timetable"},
    {"planter", "greenhouse", "seedling", "hedge", "sprinkler", "trowel", "bulb", "fence", "pond",
     "terrace", "shrub", "lantern"},
    {"grinder", "kettle", "filter", "roast", "blend", "scale", "dripper", "cup", "tamper",
     "sampler", "brewer", "canister"},
    {"saddle", "frame", "helmet", "chain", "wheel", "pannier", "brake", "pedal", "tyre", "lamp",
     "pump", "jacket"},
    {"budget", "payment", "ledger", "forecast", "receipt", "contract", "statement", "refund",
     "card", "transfer", "quote", "balance"},
    {"course", "lesson", "workshop", "tutorial", "reader", "project", "lecture", "seminar",
     "notebook", "grade", "mentor", "certificate"},
};
static const char *const adjectives[] = {"compact",  "shared",  "standard", "seasonal",
                                         "portable", "modular", "custom",   "lightweight",
                                         "regional", "classic", "premium",  "basic"};
static const char *const first_names[] = {"ada",   "bruno", "carmen", "dev",  "erin",  "femi",
                                          "grace", "hugo",  "ines",   "joon", "karim", "lena",
                                          "mateo", "nadia", "owen",   "priya"};
static const char *const last_names[] = {"adler",   "baptiste", "costa", "dunn", "eze",
                                         "fischer", "gupta",    "holm",  "ito",  "jansen",
                                         "khan",    "lopez",    "meyer", "nolan"};
static const char *const cities[] = {"leeds",   "porto", "denver", "graz",    "utrecht",
                                     "halifax", "lyon",  "perth",  "tampere", "austin"};

static const char *const sentences[] = {
    "Most teams begin with a @a @t and add a @n once the first month has shown what they need.",
    "We changed how @ts are handled after @d customers wrote in about the same problem.",
    "@F @L, who runs our @C office, has looked after @ts since the early days of @B.",
    "A @a @t costs a little more at first, but it usually outlasts the @n that goes with it.",
    "If your @t is more than @d months old, check the @n before you change anything else.",
    "The trial in @C ran for @d weeks, and the results were better than we had planned for.",
    "Nothing changes for existing @ns, and you can keep your @t for as long as you like.",
    "People often ask whether one @t can serve several @ns. It can, within reason.",
    "Our advice is to keep notes on each @t, because small differences add up over a year.",
    "Last spring we compared @d @ts side by side, and the @a one came out ahead.",
    "There is no single right answer here, though a @a @n is a safe place to start.",
    "The support team can move a @t to a new account, which takes about @d working hours.",
    "Demand for @a @ns has grown steadily in @C, so we have taken on two more people there.",
    "Before you order, write down how many @ns you have and how often they are used.",
    "The most common mistake is to leave the @n until last, when it is hardest to put right.",
    "Thanks to @F @L for testing the @a @t and for sending such careful feedback.",
    "We expect to say more about @ns next quarter, once the @C figures are in.",
    "Each @t is checked twice, first on its own and then together with its @n.",
};

// SplitMix64. Nothing depends on its being hard to predict.
size_t prose_below(struct prose *prose, size_t count)
{
    uint64_t value = prose->state += UINT64_C(0x9e3779b97f4a7c15);

    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (size_t)((value ^ value >> 31) % count);
}

struct prose prose_turn_to(struct prose prose, const char *label, size_t number)
{
    prose.state = host_hash(prose.state + number, label, NULL);
    return prose;
}

// The label before the last names the owner. Addresses and inner names are the company's.
static const char *brand_of(struct call *call)
{
    const char *last = strrchr(call->host, '.'), *start;
    struct addr addr;

    if (addr_parse(call->host, &addr) || host_name_is_internal(call->host))
        return decoy_flow_fact(call->flow, "company");
    start = memrchr(call->host, '.', (size_t)(last - call->host));
    start = start ? start + 1 : call->host;
    return call_format(call, "%.*s", (int)(last - start), start);
}

struct prose prose_begin(struct call *call)
{
    struct prose prose = {.call = call,
                          .brand = brand_of(call),
                          .began = strtol(decoy_flow_fact(call->flow, "created_unix"), NULL, 10)};

    // A company keeps to one trade on all of its hosts.
    prose.nouns =
        trades[seed_number(&call->flow->sandbox->seed, call_format(call, "trade %s", prose.brand),
                           0, COUNT_OF(trades) - 1)];
    seed_bytes(&call->flow->sandbox->seed, call_format(call, "site %s", call->host), &prose.state,
               sizeof(prose.state));
    return prose;
}

static const char *word_for(struct prose *prose, int kind, const char *topic)
{
    switch (kind) {
    case 'n':
        return prose->nouns[prose_below(prose, PROSE_NOUNS)];
    case 'a':
        return PROSE_PICK(prose, adjectives);
    case 'f':
        return PROSE_PICK(prose, first_names);
    case 'l':
        return PROSE_PICK(prose, last_names);
    case 'c':
        return PROSE_PICK(prose, cities);
    case 'd':
        return call_format(prose->call, "%zu", 3 + prose_below(prose, 37));
    case 'b':
        return prose->brand;
    default:
        return topic;
    }
}

const char *prose_fill(struct prose *prose, const char *text, const char *topic)
{
    struct evbuffer *out = buffer_create();

    for (const char *at; (at = strchr(text, '@')); text = at + 2) {
        const char *word = word_for(prose, tolower(at[1]), topic);

        evbuffer_add_printf(out, "%.*s%c%s", (int)(at - text), text,
                            isupper(at[1]) ? toupper(*word) : *word, word + 1);
    }
    evbuffer_add(out, text, strlen(text) + 1);
    text = call_own(prose->call, must_strdup((const char *)buffer_bytes(out)));
    buffer_destroy(out);
    return text;
}

const char *prose_paragraph(struct prose *prose, const char *topic)
{
    size_t at = prose_below(prose, COUNT_OF(sentences)), step = 1 + prose_below(prose, 4);
    const char *text = prose_fill(prose, sentences[at], topic);

    for (size_t more = 1 + prose_below(prose, 3); more > 0; more--) {
        at = (at + step) % COUNT_OF(sentences);
        text = call_format(prose->call, "%s %s", text, prose_fill(prose, sentences[at], topic));
    }
    return text;
}

// Within a year of the world's beginning, so that a seed gives the same date on any day.
const char *prose_date(struct prose *prose, const char *format)
{
    return call_date(prose->call, prose->began + (time_t)prose_below(prose, (size_t)365 * 86400),
                     format);
}

const char *prose_slug(struct call *call, const char *text, char joint)
{
    char *slug = call_own(call, must_strdup(text)), *out = slug;

    for (; *text; text++) {
        if (isalnum(*text))
            *out++ = (char)tolower(*text);
        else if (*text == ' ')
            *out++ = joint;
    }
    *out = '\0';
    return slug;
}
