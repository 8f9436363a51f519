// SPDX-License-Identifier: BSD-3-Clause
// `sallyport explain`: puts one imagined connection through the judge, step by step as the gateway
// would. It looks nothing up and sends nothing.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/json.h"
#include "base/os/file.h"
#include "cli/command.h"
#include "cli/offline.h"
#include "cli/warnings.h"
#include "policy/judge_decoy.h"
#include "policy/judge_package.h"
#include "policy/load/decoys/outline.h"
#include "policy/packages/index.h"
#include "policy/query.h"
#include "policy/url.h"
#include "proto/dns.h"
#include "screener/jobs.h"

struct question {
    const char *policy_path;
    const char *config_path;
    char *method;
    const char *host; // what SNI and Host claim, if not the target's
    char *body;       // NULL unless a file gives it
    size_t body_size;
    uint8_t proto;
    bool has_body;
    bool has_honeytoken;
    bool json;
    bool has_resolved;
    struct addr resolved;
    uint64_t published; // 0 unless it is given
    struct url url;
};

struct answer {
    struct {
        const char *name;
        struct ruling ruling;
    } steps[8];
    size_t step_count;
    struct ruling ruling; // the last step's
    bool also_honeytoken; // it is refused for another reason, and its token is still seen
    struct package package;
    const char *notes[10];
    size_t note_count;
    struct screener_answer screened;
    json_t *decoys; // the entries under `decoys` that may answer
};

// Returns whether the connection goes on.
static bool step(struct answer *answer, const char *name, struct ruling ruling)
{
    answer->steps[answer->step_count].name = name;
    answer->steps[answer->step_count++].ruling = answer->ruling = ruling;
    return ruling.verdict == VERDICT_ALLOW;
}

static void note(struct answer *answer, bool applies, const char *text)
{
    if (applies)
        answer->notes[answer->note_count++] = text;
}

// Names the package under a rule that has `packages`, and judges a file's date if that is given.
static bool ask_package(const struct policy *policy, const struct question *question,
                        const struct destination *to, const char *target, struct answer *answer)
{
    const struct ruling ruling = answer->ruling;
    const struct package_rules *rules = rule_packages(ruling.rule);
    bool allowed = ruling.verdict == VERDICT_ALLOW;

    if (!rules)
        return allowed;
    package_check(rules, to, target, NULL, &answer->package);
    note(answer, ruling.reason == REASON_PACKAGE_URL_UNKNOWN,
         "It passes if the mirror has just redirected an allowed request to it");
    note(answer, allowed && !rules->before && package_index_is_screened(rules, &answer->package),
         "The reply passes only if it is that package's document");
    if (!allowed || !rules->before)
        return allowed;
    note(answer, answer->package.part == PACKAGE_INDEX,
         "Releases that were not published before the rule's date are left out of the reply");
    if (answer->package.part != PACKAGE_FILE)
        return true;
    note(answer, !question->published,
         "The index must still list the file, from before the rule's date; try --published");
    if (!question->published)
        return true;

    enum reason fault = package_check_date(rules->before, question->published);

    return step(answer, "date", fault ? judge_denial(policy, ruling.rule, fault) : ruling);
}

// The request is taken to be well-formed JSON by its headers.
static bool ask_body(const struct policy *policy, const struct question *question,
                     const struct request_facts *request, struct answer *answer)
{
    struct http_head head = {
        .method = request->method, .target = request->target, .has_body = request->has_body};
    const struct ruling allowed = answer->ruling;
    struct body_job job;

    http_head_add(&head, "Content-Type", "application/json");

    enum reason reason = body_job_of(allowed.rule, &head, &job, &answer->screened);

    http_head_clear(&head);
    if (reason == REASON_ALLOWED) {
        if (job.kind == SCREENER_NO_JOB || !question->body) {
            note(answer, job.kind != SCREENER_NO_JOB, "The body must still pass; try --body-file");
            return true;
        }
        screener_run(&job, allowed.rule, question->body, question->body_size, &answer->screened);
        reason = answer->screened.reason;
    }
    note(answer, *answer->screened.detail, answer->screened.detail);
    return step(answer, "body", judge_screened(policy, &allowed, reason));
}

static char *target_of(const struct url *url)
{
    return must_format("%s%.*s", url->rest[0] == '/' ? "" : "/", (int)strcspn(url->rest, "#"),
                       url->rest);
}

static const char *method_of(const struct question *question)
{
    return question->method ? question->method : question->body ? "POST" : "GET";
}

static bool ask_request(const struct policy *policy, const struct site *site,
                        const struct question *question, const struct destination *to,
                        struct answer *answer)
{
    const struct url *url = &question->url;
    const char *claim = question->host ? question->host : to->name;
    struct hello_facts hello = {claim, claim ? strlen(claim) : 0, false};
    char literal[ADDR_TEXT_SIZE];

    if (url->tls && !step(answer, "tls", judge_hello(policy, site, to, &hello)))
        return false;
    if (url->tls && answer->ruling.mode == MODE_SNI)
        return true;

    char *target = target_of(url);
    struct request_facts request = {.host = claim ? claim : addr_format(&to->addr, literal),
                                    .method = method_of(question),
                                    .target = target,
                                    .tls = url->tls,
                                    .websocket = url->websocket,
                                    .has_body = question->has_body};

    step(answer, "request", judge_request(policy, site, to, &request));

    bool allowed = ask_package(policy, question, to, target, answer);

    allowed = allowed && ask_body(policy, question, &request, answer);
    free(target);
    if (!question->has_honeytoken)
        return allowed;
    answer->also_honeytoken = !allowed;
    allowed = allowed && step(answer, "token", judge_honeytoken(policy, &answer->ruling));
    note(answer, allowed, "The event names the honeytoken, and no alarm is raised");
    return allowed;
}

static void ask(const struct policy *policy, const struct site *site,
                const struct question *question, struct answer *answer)
{
    const struct url *url = &question->url;
    struct destination to = {question->proto, url->port, url->addr, NULL};

    if (!url->is_address && !url->name[0]) {
        step(answer, "dns",
             (struct ruling){.verdict = VERDICT_REJECT, .reason = REASON_NAME_MALFORMED});
        return;
    }
    if (!url->is_address) {
        to.name = url->name;
        step(answer, "dns", judge_query(policy, site, to.name, DNS_A));
        note(answer, answer->ruling.missing, missing_meaning(answer->ruling.missing));
        note(answer, !ruling_pins(&answer->ruling), "The look-up gets NXDOMAIN");
        if (!ruling_pins(&answer->ruling))
            return;
    }
    if (to.port == DNS_PORT && to.proto != IPPROTO_ICMP) {
        step(answer, "flow", (struct ruling){.verdict = VERDICT_REJECT, .reason = REASON_NO_RULE});
        note(answer, true, "Nothing leaves for port 53: the gateway answers all DNS itself");
        return;
    }
    if (!step(answer, "flow", judge_flow(policy, site, &to))) {
        note(answer, answer->ruling.missing, missing_meaning(answer->ruling.missing));
        answer->also_honeytoken =
            question->has_honeytoken && answer->ruling.verdict == VERDICT_DECOY;
        return;
    }
    note(answer,
         question->has_honeytoken && answer->ruling.mode != MODE_INSPECT &&
             (url->tls || answer->ruling.mode == MODE_RAW),
         "The gateway does not read this flow, so it sees no honeytoken");
    if (url->has_scheme && answer->ruling.mode != MODE_RAW &&
        !ask_request(policy, site, question, &to, answer))
        return;

    struct ruling allowed = answer->ruling;
    const struct rule *rule = allowed.rule;

    if (rule->connect_port || question->has_resolved) {
        const struct addr *address = rule->connect_port ? &rule->connect_addr : &question->resolved;

        if (!step(answer, "address", judge_resolved(policy, site, &to, &allowed, address)))
            return;
    }
    note(answer, to.name && !rule->connect_port && !question->has_resolved,
         "What the name resolves to must still pass the floor; try --resolves-to");
    note(answer, !url->has_scheme && allowed.mode == MODE_INSPECT,
         "Only HTTP passes, and each request is judged; try a URL");
    note(answer, rule_app(rule) != NULL, "The first bytes must be those of the rule's app");
    note(answer, url->tls && rule_secret_header(rule),
         "The gateway adds the rule's secret, and masks it in the reply");
    note(answer, allowed.mode == MODE_INSPECT && rule->records,
         "The request and its reply are recorded as WARC");
}

static json_t *ask_decoys(const struct policy *policy, const struct question *question)
{
    const struct url *url = &question->url;
    struct destination to = {question->proto, url->port, url->addr,
                             url->is_address ? NULL : url->name};
    char *target = url->has_scheme ? target_of(url) : NULL;
    json_t *rows = decoys_outline_at(policy, &to, method_of(question), target);

    free(target);
    return rows;
}

static uint32_t alarms_of(const struct answer *answer)
{
    return reason_alarms(answer->ruling.reason, answer->ruling.verdict) |
           (answer->also_honeytoken ? reason_alarms(REASON_HONEYTOKEN, answer->ruling.verdict) : 0);
}

static json_t *ruling_json(const struct ruling *ruling)
{
    return json_pack("{ss ss ss?}", "verdict", verdict_name(ruling->verdict), "reason",
                     reason_name(ruling->reason), "rule", rule_name(ruling->rule));
}

static void print_json(const struct answer *answer)
{
    const struct ruling *ruling = &answer->ruling;
    const struct package *package = &answer->package;
    json_t *document = ruling_json(ruling);
    json_t *steps = json_array(), *alarms = json_array(), *notes = json_array();

    for (size_t i = 0; i < answer->step_count; i++) {
        json_t *one = ruling_json(&answer->steps[i].ruling);

        json_object_set_new(one, "step", json_string(answer->steps[i].name));
        json_array_append_new(steps, one);
    }
    for (int alarm = 0; alarm < ALARM_COUNT; alarm++)
        if (alarms_of(answer) & 1U << alarm)
            json_array_append_new(alarms, json_string(alarm_name((enum alarm)alarm)));
    for (size_t i = 0; i < answer->note_count; i++)
        json_array_append_new(notes, json_string(answer->notes[i]));
    json_object_update_new(
        document, json_pack("{ss? so so so}", "mode",
                            ruling->verdict == VERDICT_ALLOW ? mode_name(ruling->mode) : NULL,
                            "alarms", alarms, "steps", steps, "notes", notes));
    json_object_set(document, "decoys", answer->decoys);
    if (*package->name)
        json_object_set_new(document, "package",
                            json_pack("{ss ss ss*}", "ecosystem",
                                      ecosystem_name(package->ecosystem), "name", package->name,
                                      "version", *package->version ? package->version : NULL));
    offline_print(document);
}

static void print_text(const struct answer *answer)
{
    const struct ruling *last = &answer->ruling;
    const struct package *package = &answer->package;

    printf("%s (%s): %s\n", verdict_name(last->verdict), reason_name(last->reason),
           reason_meaning(last->reason));
    for (size_t i = 0; i < answer->step_count; i++) {
        const struct ruling *ruling = &answer->steps[i].ruling;

        printf("  %-8s %-7s %s", answer->steps[i].name, verdict_name(ruling->verdict),
               reason_name(ruling->reason));
        if (ruling->rule)
            printf(", rule \"%s\" on line %u", ruling->rule->name, ruling->rule->line);
        if (ruling->verdict == VERDICT_ALLOW && strcmp(answer->steps[i].name, "flow") == 0)
            printf(", mode %s", mode_name(ruling->mode));
        putchar('\n');
    }
    for (size_t i = 0; i < json_array_size(answer->decoys); i++) {
        const json_t *row = json_array_get(answer->decoys, i);

        printf("  %-8s %s, line %d\n", i ? "or" : "answer", text_of(row, "list"),
               (int)number_of(row, "line"));
    }
    if (*package->name)
        printf("It asks for the %s package %s%s%s.\n", ecosystem_name(package->ecosystem),
               package->name, *package->version ? " " : "", package->version);
    for (int alarm = 0; alarm < ALARM_COUNT; alarm++)
        if (alarms_of(answer) & 1U << alarm)
            printf("Raises the alarm \"%s\".\n", alarm_name((enum alarm)alarm));
    for (size_t i = 0; i < answer->note_count; i++)
        printf("%s.\n", answer->notes[i]);
}

static bool read_option(int option, struct question *question, struct error *error)
{
    switch (option) {
    case 'p':
        question->policy_path = optarg;
        return true;
    case 'c':
        question->config_path = optarg;
        return true;
    case 'h':
        question->host = optarg;
        return true;
    case 'm':
        question->method = optarg;
        for (char *at = optarg; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        if (strcmp(optarg, "CONNECT") == 0)
            return fail(error, "the gateway refuses every CONNECT, whatever the policy says");
        return (*optarg && !optarg[strspn(optarg, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")]) ||
               fail(error, "--method takes an HTTP method, such as POST");
    case 'B':
        free(question->body);
        question->body = file_read(optarg, LIMIT_SCREENER_BODY_BYTES, &question->body_size, error);
        question->has_body = true;
        return question->body;
    case 'r':
        question->has_resolved = true;
        return addr_parse(optarg, &question->resolved) ||
               fail(error, "--resolves-to takes an IPv4 or IPv6 address");
    case 'd':
        question->published = package_typed_date(optarg);
        return question->published || fail(error, "--published takes a day, such as 2025-06-01");
    case 'P':
        question->proto = strcasecmp(optarg, "tcp") == 0    ? IPPROTO_TCP
                          : strcasecmp(optarg, "udp") == 0  ? IPPROTO_UDP
                          : strcasecmp(optarg, "icmp") == 0 ? IPPROTO_ICMP
                                                            : 0;
        return question->proto || fail(error, "--protocol takes tcp, udp or icmp");
    default:
        question->has_body |= option == 'b';
        question->has_honeytoken |= option == 't';
        question->json |= option == 'j';
        return true;
    }
}

static bool read_target(const char *target, struct question *question, struct error *error)
{
    const struct url *url = &question->url;
    // A ping has no port to give.
    char *text = must_format(question->proto == IPPROTO_ICMP ? "%s:1" : "%s", target);
    bool ok = url_parse(question->proto == IPPROTO_ICMP ? text : target, &question->url, error);

    free(text);
    if (!ok)
        return false;
    if (url->has_scheme && question->proto != IPPROTO_TCP)
        return fail(error, "--protocol goes with HOST:PORT, not with a URL");
    if (!url->has_scheme && (question->method || question->host || question->has_body))
        return fail(error, "--method, --host and --body go with a URL");
    if (!url->has_scheme && question->has_honeytoken)
        return fail(error, "--honeytoken goes with a URL");
    if (!url->has_scheme && question->published)
        return fail(error, "--published goes with a URL");
    if (url->is_address && question->has_resolved)
        return fail(error, "--resolves-to goes with a name, and the target is an address");
    return true;
}

static bool read_question(int argc, char **argv, struct question *question, struct error *error)
{
    static const struct option options[] = {{"policy", required_argument, NULL, 'p'},
                                            {"config", required_argument, NULL, 'c'},
                                            {"method", required_argument, NULL, 'm'},
                                            {"resolves-to", required_argument, NULL, 'r'},
                                            {"protocol", required_argument, NULL, 'P'},
                                            {"host", required_argument, NULL, 'h'},
                                            {"body", no_argument, NULL, 'b'},
                                            {"honeytoken", no_argument, NULL, 't'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"published", required_argument, NULL, 'd'},
                                            {"body-file", required_argument, NULL, 'B'},
                                            {0}};

    for (int option; (option = command_option(argc, argv, "", options)) != -1;)
        if (!read_option(option, question, error))
            return false;
    if (argc - optind != 1)
        return fail(error, "name one target: a URL, or HOST:PORT");
    return read_target(argv[optind], question, error);
}

static int run_explain(int argc, char **argv)
{
    struct question question = {.proto = IPPROTO_TCP};
    struct answer answer = {0};
    struct error error;

    if (!read_question(argc, argv, &question, &error)) {
        free(question.body);
        return usage_error("%s", error.text);
    }

    struct site *site = offline_site(question.config_path, &error);
    struct policy *policy =
        site ? policy_from_file_with_warnings(question.policy_path, &error) : NULL;
    int status = EXIT_USAGE;

    if (policy) {
        ask(policy, site, &question, &answer);
        answer.decoys =
            answer.ruling.verdict == VERDICT_DECOY ? ask_decoys(policy, &question) : json_array();
        (question.json ? print_json : print_text)(&answer);
        status =
            offline_finish(answer.ruling.verdict == VERDICT_ALLOW ? EXIT_SUCCESS : EXIT_DENIED);
    } else {
        diagnose("%s", error.text);
    }
    json_decref(answer.decoys);
    policy_release(policy);
    site_free(site);
    free(question.body);
    return status;
}

static const struct command explain_command = {
    .name = "explain",
    .summary = "Say what a policy does with one URL or HOST:PORT, and why",
    .usage = "[OPTION...] TARGET",
    .help = "Exits 0 if the target is allowed and 1 if it is denied. Nothing is looked up.\n"
            "\n"
            "Options:\n"
            "  --policy FILE          The policy (default: the empty one)\n"
            "  --config FILE          The gateway's configuration, for its floor and pools\n"
            "  --method METHOD        The request's method (default: GET)\n"
            "  --body                 The request has a body\n"
            "  --body-file FILE       The request is a POST of this JSON, as to a model API\n"
            "  --honeytoken           The request holds a honeytoken\n"
            "  --host NAME            SNI and Host claim this name, and not the target's\n"
            "  --protocol PROTOCOL    tcp (default), udp, or icmp with a bare HOST\n"
            "  --published DATE       Suppose that the package's file was published then\n"
            "  --resolves-to ADDRESS  Suppose that the name resolves to this address\n"
            "  --json                 Print one JSON object\n"
            "\n"
            "Examples:\n"
            "  sallyport explain --policy p.conf --method PUT https://mirror.example.org/a\n"
            "  sallyport explain --policy p.conf --resolves-to 10.0.0.5 git.example.com:22\n",
    .run = run_explain,
};
COMMAND(explain_command);
