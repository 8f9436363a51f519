// SPDX-License-Identifier: BSD-3-Clause
// The routes of a sandbox's life and of its oversight.
#include <stdlib.h>

#include "control/alarms/alarm.h"
#include "control/alarms/pause_kill.h"
#include "control/alarms/quarantine.h"
#include "control/alarms/release.h"
#include "control/api/routes.h"
#include "control/gather.h"
#include "control/log/spools.h"
#include "control/ports/port.h"
#include "control/sandboxes/lifecycle.h"

struct inquiry {
    struct sandbox *sandbox;
    struct reply reply;
};

// Without a fast path the sandbox is still described, but has no counters.
static void on_counters(void *context, const struct answer *answer)
{
    static const char *const keys[] = {"packets_in", "bytes_in",     "packets_out",
                                       "bytes_out",  "packets_lost", "housekeeping",
                                       "flows",      "flows_total"};
    struct inquiry *inquiry = context;

    spools_drain();
    json_t *json = sandbox_describe(inquiry->sandbox);

    json_object_set_new(json, "connected", json_boolean(flag_of(answer->reply, "connected")));
    if (!answer->refused && !answer->lost) {
        json_t *counters = json_object();

        for (size_t i = 0; i < COUNT_OF(keys); i++)
            json_set_number(counters, keys[i], number_of(answer->reply, keys[i]));
        json_object_set_new(json, "counters", counters);
    }
    reply_send(inquiry->reply, 200, json);
    sandbox_unref(inquiry->sandbox);
    free(inquiry);
}

static void inquire(struct sandbox *sandbox, struct reply reply)
{
    struct inquiry *inquiry = must_alloc(sizeof(*inquiry));
    struct order order = order_new("stats", sandbox_keys(sandbox));

    *inquiry = (struct inquiry){sandbox_ref(sandbox), reply};
    supervisor_ask(ROLE_FASTPATH, &order, on_counters, inquiry);
}

void api_get(const struct request_view *request)
{
    inquire(request->sandbox, request->reply);
}

// Adds a name in quarantine to the list, unless its sandbox is there already.
static bool list_detached(const char *name, void *list, struct error *error)
{
    json_t *detached = json_object_get(list, "detached");
    const struct sandbox *sandbox = sandbox_by_name(name);

    (void)error;
    if (sandbox && sandbox_is_live(sandbox))
        return true;
    json_integer_set(json_object_get(list, "detached_count"),
                     (json_int_t)number_of(list, "detached_count") + 1);
    struct quarantine *quarantine =
        json_array_size(detached) < LIMIT_LISTED_HOLDS ? quarantine_store_load(name) : NULL;

    if (quarantine)
        json_array_append_new(detached, json_pack("{soso}", "name", json_text(name), "quarantine",
                                                  quarantine_describe(quarantine)));
    free(quarantine);
    return true;
}

static void on_listed(void *context, int status, json_t *list)
{
    struct reply reply = *(struct reply *)context;
    struct error error;

    free(context);
    if (status == 200)
        json_object_update_new(list, json_pack("{s[]si}", "detached", "detached_count", 0));
    if (status != 200 || quarantine_store_each(list_detached, list, &error)) {
        reply_send(reply, status, list);
        return;
    }
    json_decref(list);
    reply_fail(reply, 500, "%s", error.text);
}

void api_list(const struct request_view *request)
{
    struct reply *reply = must_alloc(sizeof(*reply));
    struct gather *gather = gather_new((struct reply){on_listed, reply});

    *reply = request->reply;
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        if (sandbox_is_live(sandbox))
            inquire(sandbox, gather_add(gather));
    }
    gather_close(gather);
}

void api_attach(const struct request_view *request)
{
    struct fault fault;
    struct spec *spec = lifecycle_admit(request->body, &request->call->credentials, &fault);

    if (spec && request->loaded) {
        lifecycle_attach(spec, loaded_policy_ref(request->loaded), request->reply);
        return;
    }
    reply_fault(request->reply, spec ? &request->policy_fault : &fault);
    spec_free(spec);
}

void api_detach(const struct request_view *request)
{
    struct sandbox *sandbox = request->sandbox;

    if (!sandbox_is_live(sandbox))
        sandbox->reply = request->reply;
    else if (sandbox->kind == &strangers_port)
        reply_fail(request->reply, 409, "the inside link's strangers cannot be detached");
    else
        lifecycle_detach(sandbox, "request", request->reply);
}

void api_set_policy(const struct request_view *request)
{
    if (request->sandbox->kind == &strangers_port)
        reply_fail(request->reply, 409, "the inside link's strangers always have the empty policy");
    else if (request->loaded)
        lifecycle_set_policy(request->sandbox, loaded_policy_ref(request->loaded), request->reply);
    else
        reply_fault(request->reply, &request->policy_fault);
}

static struct halt halt_of(const struct request_view *request)
{
    return (struct halt){.cause = "halt",
                         .credentials = &request->call->credentials,
                         .reason = text_of(request->body, "reason"),
                         .actions = (uint32_t)flag_of(request->body, "pause") << ACTION_PAUSE |
                                    (uint32_t)flag_of(request->body, "kill") << ACTION_KILL};
}

// Anyone who is admitted may cut any sandbox off, but not signal another user's processes.
static bool may_signal(const struct request_view *request, struct fault *fault)
{
    const struct credentials *credentials = &request->call->credentials;

    return credentials_is_root(credentials) ||
           (request->sandbox && credentials_equal(credentials, &request->sandbox->owner)) ||
           fail_status(fault, 403, "only root and a sandbox's owner may pause or kill it");
}

void api_halt(const struct request_view *request)
{
    struct halt halt = halt_of(request);
    struct fault fault;

    if (halt.actions == 0 ||
        (may_signal(request, &fault) && pause_kill_suits(request->sandbox, halt.actions, &fault)))
        quarantine_begin(request->sandbox, &halt, request->reply);
    else
        reply_fault(request->reply, &fault);
}

void api_halt_all(const struct request_view *request)
{
    struct halt halt = halt_of(request);
    struct fault fault;

    if (halt.actions != 0 && !may_signal(request, &fault)) {
        reply_fault(request->reply, &fault);
        return;
    }
    struct gather *gather = gather_new(request->reply);

    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        struct halt its = halt;

        // One that is detaching still has flows in the workers that have yet to forget it. Its
        // processes are no longer the gateway's to signal, and may have ended.
        if (sandbox->state.life == LIFE_DETACHING)
            its.actions = 0;
        if (sandbox->state.life != LIFE_CLOSING)
            quarantine_begin(sandbox, &its, gather_add(gather));
    }
    gather_close(gather);
}

void api_release(const struct request_view *request)
{
    release_approve(request->name, &request->call->credentials, text_of(request->body, "reason"),
                    request->reply);
}

void api_alarm(const struct request_view *request)
{
    const char *kind = text_of(request->body, "kind");
    bool syscall = kind && alarm_parse(kind) == ALARM_SYSCALL;
    struct fault fault;

    if (syscall && !may_signal(request, &fault))
        reply_fault(request->reply, &fault);
    else
        alarms_post(request->sandbox, syscall ? REASON_FORBIDDEN_SYSCALL : REASON_EXTERNAL_ALARM,
                    text_of(request->body, "message"), text_of(request->body, "source"),
                    &request->call->credentials, request->reply);
}
