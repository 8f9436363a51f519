// SPDX-License-Identifier: BSD-3-Clause
// Finds a request's route, and checks its name, its body and its caller's right to it.
#include "control/api/routes.h"

#include <event2/buffer.h>
#include <stdlib.h>

#include "base/text.h"
#include "control/sandboxes/compile_queue.h"

#define SANDBOXES "/v1/sandboxes/"

enum need {
    NEED_NOTHING, // and the path is whole; for the rest it follows SANDBOXES and a name
    NEED_NAME,
    NEED_SANDBOX,
    NEED_OWNER,
};

enum {
    HALTERS = ACCESS_HARNESS | ACCESS_APPROVER,
    USERS = ACCESS_READER | HALTERS,
};

struct route {
    const char *method;
    const char *path;
    enum need need;
    api_handler *handle;
    unsigned remote; // the roles that may call it over TCP
    const struct schema *body;
    bool takes_query;
};

static const char *alarm_kind(const char *text)
{
    return strcmp(text, "external") == 0 || strcmp(text, "syscall") == 0 ? NULL
                                                                         : "external or syscall";
}

static const char *digest(const char *text)
{
    uint8_t bytes[DIGEST_SIZE];

    return hex_decode(bytes, sizeof(bytes), text) ? NULL : "a SHA-256 in hexadecimal";
}

static const struct schema no_body[] = {{0}};
static const struct schema policy_body[] = {
    {"policy", SCHEMA_BYTES, .required = true}, {.key = "policy_path", .kind = SCHEMA_PATH}, {0}};
static const struct schema join_body[] = {{"container", SCHEMA_TEXT, .required = true},
                                          {"netns", SCHEMA_PATH, .required = true},
                                          {"ifname", SCHEMA_TEXT, .test = schema_interface},
                                          {0}};
static const struct schema halt_body[] = {{.key = "reason", .kind = SCHEMA_TEXT},
                                          {.key = "pause", .kind = SCHEMA_FLAG},
                                          {.key = "kill", .kind = SCHEMA_FLAG},
                                          {0}};
static const struct schema release_body[] = {{"reason", SCHEMA_TEXT, .required = true}, {0}};
static const struct schema alarm_body[] = {{"kind", SCHEMA_TEXT, .test = alarm_kind},
                                           {"message", SCHEMA_TEXT, .required = true},
                                           {.key = "source", .kind = SCHEMA_TEXT},
                                           {0}};
static const struct schema verify_body[] = {{"policy_digest", SCHEMA_TEXT, .test = digest}, {0}};
static const struct schema connect_body[] = {
    {"port", SCHEMA_NUMBER, .required = true, .min = 1, .max = 65535},
    {"address", SCHEMA_TEXT, .test = schema_address},
    {0}};

static const struct route routes[] = {
    {"GET", "/metrics", NEED_NOTHING, api_metrics, USERS | ACCESS_METRICS, .body = no_body},
    {"GET", "/v1/status", NEED_NOTHING, api_status, USERS, .body = no_body},
    {"GET", "/v1/ready", NEED_NOTHING, api_ready, USERS | ACCESS_METRICS, .body = no_body},
    {"GET", "/v1/openapi.json", NEED_NOTHING, api_openapi, USERS, .body = no_body},
    {"GET", "/v1/ca", NEED_NOTHING, api_ca, USERS, .body = no_body},
    {"GET", "/v1/receipt-key", NEED_NOTHING, api_receipt_key, USERS, .body = no_body},
    {"GET", "/v1/events", NEED_NOTHING, api_events, USERS, .body = no_body, .takes_query = true},
    {"POST", "/v1/halt", NEED_NOTHING, api_halt_all, HALTERS, .body = halt_body},
    {"GET", "/v1/sandboxes", NEED_NOTHING, api_list, USERS, .body = no_body},
    {"POST", "/v1/sandboxes", NEED_NOTHING, api_attach, ACCESS_HARNESS, .body = attach_schema},
    {"GET", "", NEED_SANDBOX, api_get, USERS, .body = no_body},
    {"DELETE", "", NEED_OWNER, api_detach, ACCESS_HARNESS, .body = no_body},
    {"POST", "/join", NEED_OWNER, api_join, ACCESS_HARNESS, .body = join_body},
    {"PUT", "/policy", NEED_OWNER, api_set_policy, ACCESS_HARNESS, .body = policy_body},
    {"POST", "/halt", NEED_SANDBOX, api_halt, HALTERS, .body = halt_body},
    {"POST", "/release", NEED_NAME, api_release, ACCESS_APPROVER, .body = release_body},
    {"POST", "/alarms", NEED_SANDBOX, api_alarm, ACCESS_HARNESS, .body = alarm_body},
    {"POST", "/verify", NEED_SANDBOX, api_verify, USERS, .body = verify_body},
    {"GET", "/capture", NEED_OWNER, api_capture, ACCESS_HARNESS, .body = no_body},
    {"POST", "/connect", NEED_OWNER, api_connect, ACCESS_HARNESS, .body = connect_body},
    {"GET", "/runs", NEED_NAME, api_runs, USERS, .body = no_body},
    {"GET", "/log", NEED_NAME, api_export, USERS, .body = no_body, .takes_query = true},
    {"GET", "/warc", NEED_NAME, api_warc, USERS, .body = no_body, .takes_query = true},
    {"GET", "/receipt", NEED_NAME, api_receipt, USERS, .body = no_body, .takes_query = true},
};

static const struct route *find_route(const struct api_call *call, const char *path, bool named,
                                      struct fault *fault)
{
    fail_status(fault, 404, "there is no route %s; /v1/openapi.json lists them", call->target);
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (named != (route->need != NEED_NOTHING) || strcmp(route->path, path) != 0)
            continue;
        if (strcmp(route->method, call->method) == 0)
            return route;
        fail_status(fault, 405, "%s does not take %s", call->target, call->method);
    }
    return NULL;
}

static bool check_role(const struct api_call *call, const struct route *route, struct fault *fault)
{
    const struct credentials *caller = &call->credentials;

    // A reload may have come since the connection was made.
    if (caller->name[0] && caller->access != config_access(control.config, caller->name))
        return fail_status(fault, 403, "%s no longer has that role", CREDENTIALS_TEXT(caller));
    return !caller->is_remote || caller->access & route->remote ||
           fail_status(fault, 403, "%s %s takes the role %s, which %s does not have", call->method,
                       call->target,
                       route->remote == ACCESS_HARNESS    ? "harness"
                       : route->remote == ACCESS_APPROVER ? "approver"
                                                          : "harness or approver",
                       CREDENTIALS_TEXT(caller));
}

static bool read_body(struct request_view *request, const struct route *route, struct fault *fault)
{
    struct evbuffer *bytes = request->call->body;
    size_t size = evbuffer_get_length(bytes);
    json_error_t problem;

    request->body = size == 0 ? json_object()
                              : json_loadb((char *)evbuffer_pullup(bytes, -1), size,
                                           JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (!request->body)
        return fail_status(fault, 400, "the body is not JSON: %s", problem.text);
    if (!json_is_object(request->body))
        return fail_status(fault, 400, "the body must be a JSON object");
    fault->status = 400;
    return schema_check(request->body, route->body, &fault->error);
}

static bool find_sandbox(struct request_view *request, const struct route *route,
                         struct fault *fault)
{
    const struct credentials *credentials = &request->call->credentials;

    if (route->need >= NEED_NAME && schema_name(request->name))
        return fail_status(fault, 400, "a sandbox's name must be %s", schema_name(request->name));
    if (route->need < NEED_SANDBOX)
        return true;
    struct sandbox *sandbox = sandbox_by_name(request->name);
    // A detach that began by itself can still be waited for.
    bool joins = sandbox && route->handle == api_detach && sandbox->state.life & LIFE_ENDING &&
                 !sandbox->reply.send && !sandbox->failure;

    if (!sandbox || (!sandbox_is_live(sandbox) && !joins))
        return fail_status(fault, 404, "no sandbox named '%s' is attached", request->name);
    request->sandbox = sandbox;
    // An alarm sets off the actions of the owner's policy, which may run programs on this host.
    bool needs_owner =
        route->need == NEED_OWNER || (credentials->is_remote && route->handle == api_alarm);

    return !needs_owner || credentials_is_root(credentials) ||
           credentials_equal(credentials, &sandbox->owner) ||
           fail_status(fault, 403, "only root and %s, who attached '%s', may do that",
                       CREDENTIALS_TEXT(&sandbox->owner), sandbox->name);
}

static void handle_now(struct request_view *request, const struct route *route)
{
    struct fault fault;

    if (read_body(request, route, &fault))
        route->handle(request);
    else
        reply_fault(request->reply, &fault);
}

// A request that holds a policy. Its body is parsed, and its policy compiled and written out, on
// another thread. Its handler runs afterwards, and so judges it by the state of that moment.
struct policy_request {
    struct request_view request;
    const struct route *route;
    uint64_t sandbox; // or 0; a reference would make a detach wait
    json_t *grants;   // a reload may replace the configuration meanwhile
    bool has_body;
    bool is_loaded;
    struct fault fault;
};

static void load_policy(void *context)
{
    struct policy_request *job = context;
    struct request_view *request = &job->request;

    job->has_body = job->has_body || read_body(request, job->route, &job->fault);
    job->is_loaded = job->has_body && loaded_policy_build(&request->loaded, request->body,
                                                          &request->call->credentials, job->grants,
                                                          &request->policy_fault);
    if (job->is_loaded && !control.temporary)
        loaded_policy_write_draft(request->loaded);
}

static void on_policy_loaded(void *context)
{
    struct policy_request *job = context;
    struct request_view *request = &job->request;
    struct loaded_policy *loaded = request->loaded;

    if (!job->is_loaded)
        request->loaded = NULL;
    request->sandbox = job->sandbox ? sandbox_by_id(job->sandbox) : NULL;
    if (control.stopping)
        reply_fail(request->reply, 503, "the gateway is stopping");
    else if (job->sandbox && !(request->sandbox && sandbox_is_live(request->sandbox)))
        reply_fail(request->reply, 404,
                   "the sandbox was detached before it could take this policy");
    else if (job->has_body && check_role(request->call, job->route, &job->fault))
        job->route->handle(request);
    else
        reply_fault(request->reply, &job->fault);
    loaded_policy_release(loaded);
    json_decref(request->body);
    json_decref(job->grants);
    free(job);
}

static void queue_policy(const struct request_view *request, const struct route *route)
{
    struct policy_request *job = must_alloc(sizeof(*job));

    *job = (struct policy_request){.request = {.call = request->call, .reply = request->reply},
                                   .route = route,
                                   .sandbox = request->sandbox ? request->sandbox->id : 0,
                                   .grants = json_deep_copy(control.config->grants)};
    compile_queue_run(job->sandbox, true, load_policy, on_policy_loaded, job);
}

void api_route(struct api_call *call)
{
    struct request_view request = {.call = call, .reply = api_call_reply(call)};
    char *target = must_strdup(call->target);
    char *query = target;
    const char *path = strsep(&query, "?");
    char *name = NULL;
    struct fault fault;

    if (strncmp(path, SANDBOXES, strlen(SANDBOXES)) == 0) {
        path += strlen(SANDBOXES);
        name = must_format("%.*s", (int)strcspn(path, "/"), path);
        path += strlen(name);
    }
    request.name = name;
    request.query = query && *query ? query : NULL;
    const struct route *route = find_route(call, path, name != NULL, &fault);

    if (control.stopping)
        reply_fail(request.reply, 503, "the gateway is stopping");
    else if (route && request.query && !route->takes_query)
        reply_fail(request.reply, 400, "this route takes no query");
    else if (!route || !check_role(call, route, &fault) || !find_sandbox(&request, route, &fault))
        reply_fault(request.reply, &fault);
    else if (route->handle == api_attach || route->handle == api_set_policy)
        queue_policy(&request, route);
    else
        handle_now(&request, route);
    json_decref(request.body);
    free(name);
    free(target);
}
