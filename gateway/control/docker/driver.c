// SPDX-License-Identifier: BSD-3-Clause
// Answers the calls of libnetwork's remote driver protocol. They come from dockerd, and hold
// nothing that a container has sent.
//
// CreateNetwork attaches a sandbox and DeleteNetwork detaches it. Join adds a leg to its bridge,
// whose other end Docker then moves into the container, and DeleteEndpoint removes the leg. Docker
// sends no call again after a restart of either side, and none needs to be: the sandbox is in the
// state folder, and the legs are in the kernel.
#include "control/docker/driver.h"

#include <event2/buffer.h>
#include <stdlib.h>

#include "base/os/file.h"
#include "base/os/netns.h"
#include "base/text.h"
#include "control/api/server.h"
#include "control/docker/engine.h"
#include "control/docker/network.h"
#include "control/ports/bridge_port.h"
#include "control/sandboxes/compile_queue.h"
#include "control/sandboxes/lifecycle.h"

#define PLUGINS_FOLDER "/run/docker/plugins"

enum {
    ID_BYTES = 32
};

// The part of a call that is done on another thread.
struct job {
    struct reply reply;
    int engine; // its program, which is open until the reply
    bool done;
    struct fault fault;

    json_t *request;
    json_t *grants; // a reload may replace the configuration meanwhile
    uid_t owner;
    struct loaded_policy *loaded;

    uint64_t sandbox; // a reference would make a detach wait
    struct bridge *bridge;
    char leg[IF_NAMESIZE];
};

struct method {
    const char *path;
    void (*handle)(struct job *job, const json_t *body); // takes the job
    const char *answer;                                  // if there is nothing to do
};

static void job_free(struct job *job)
{
    json_decref(job->request);
    json_decref(job->grants);
    loaded_policy_release(job->loaded);
    bridge_close(job->bridge);
    free(job);
}

static void refuse(void *context)
{
    struct job *job = context;

    reply_fail(job->reply, 500, "%s", job->fault.error.text);
    job_free(job);
}

static bool has_id(const json_t *body, const char *key, struct error *error)
{
    uint8_t bytes[ID_BYTES];

    return (text_of(body, key) && hex_decode(bytes, sizeof(bytes), text_of(body, key))) ||
           fail(error, "'%s' must be %d hexadecimal digits", key, 2 * ID_BYTES);
}

// Networks

static struct sandbox *find_network(const char *network)
{
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        if (sandbox_is_live(sandbox) && sandbox->spec->docker_network &&
            strcmp(sandbox->spec->docker_network, network) == 0)
            return sandbox;
    }
    return NULL;
}

static void load_policy(void *context)
{
    struct job *job = context;
    struct credentials owner = credentials_of_user(job->owner);

    job->done = (job->loaded || (docker_engine_check(job->engine, &job->fault.error) &&
                                 loaded_policy_read_file(job->request, &owner, &job->fault))) &&
                loaded_policy_build(&job->loaded, job->request, &owner, job->grants, &job->fault);
    if (job->done && !control.temporary)
        loaded_policy_write_draft(job->loaded);
}

static void on_policy_loaded(void *context)
{
    struct job *job = context;

    if (control.stopping)
        job->done = fail(&job->fault.error, "the gateway is stopping");
    struct spec *spec =
        job->done ? lifecycle_admit(job->request, &job->loaded->sender, &job->fault) : NULL;

    if (!spec) {
        refuse(job);
        return;
    }
    lifecycle_attach(spec, loaded_policy_ref(job->loaded), job->reply);
    job_free(job);
}

static void create_network(struct job *job, const json_t *body)
{
    job->request = docker_network_request(body, &job->owner, &job->fault.error);
    job->grants = json_deep_copy(control.config->grants);
    if (job->request)
        compile_queue_run(0, true, load_policy, on_policy_loaded, job);
    else
        refuse(job);
}

// The sandbox may have been detached through the API.
static void delete_network(struct job *job, const json_t *body)
{
    struct sandbox *sandbox = find_network(text_of(body, "NetworkID"));

    if (sandbox)
        lifecycle_detach(sandbox, "network_removed", job->reply);
    else
        reply_send(job->reply, 200, json_object());
    job_free(job);
}

// Containers

// In quarantine this also keeps a restart policy from undoing a kill.
static bool takes_containers(const struct sandbox *sandbox, struct error *error)
{
    if (!sandbox || !sandbox_is_live(sandbox))
        return fail(error, "this network's sandbox is no longer attached; make the network anew");
    return !sandbox_is_cut(sandbox) || fail(error, "'%s' is in quarantine", sandbox->name);
}

static bool choose_leg(struct job *job, const struct sandbox *sandbox, const json_t *body)
{
    if (!has_id(body, "EndpointID", &job->fault.error))
        return false;
    snprintf(job->leg, sizeof(job->leg), LEG_PREFIX "%.13s", text_of(body, "EndpointID"));
    job->sandbox = sandbox->id;
    job->bridge = bridge_copy(bridge_port_bridge(sandbox), &job->fault.error);
    return job->bridge != NULL;
}

// The engine is checked again, since a network outlasts a change of engine.
static void add_leg(void *context)
{
    struct job *job = context;
    int host = netns_open("/proc/thread-self/ns/net", &job->fault.error);

    // The container's end waits, down, in the host's namespace, from which Docker takes it.
    job->done = host >= 0 && docker_engine_check(job->engine, &job->fault.error) &&
                bridge_add_leg(job->bridge, job->leg, job->leg, host, &job->fault.error);
    fd_close(&host);
}

static void on_leg_added(void *context)
{
    struct job *job = context;
    const struct sandbox *sandbox = sandbox_by_id(job->sandbox);

    if (!job->done || !takes_containers(sandbox, &job->fault.error)) {
        refuse(job);
        return;
    }
    reply_send(job->reply, 200, docker_network_join_answer(sandbox->spec, job->leg));
    job_free(job);
}

static void join(struct job *job, const json_t *body)
{
    const struct sandbox *sandbox = find_network(text_of(body, "NetworkID"));

    if (takes_containers(sandbox, &job->fault.error) && choose_leg(job, sandbox, body))
        background_run(add_leg, on_leg_added, job);
    else
        refuse(job);
}

static void remove_leg(void *context)
{
    struct job *job = context;

    bridge_remove_leg(job->bridge, job->leg);
}

static void on_leg_removed(void *job)
{
    job_free(job);
}

// Removing a link takes the kernel tens of milliseconds, for which Docker need not wait.
static void delete_endpoint(struct job *job, const json_t *body)
{
    const struct sandbox *sandbox = find_network(text_of(body, "NetworkID"));

    if (sandbox && !choose_leg(job, sandbox, body)) {
        refuse(job);
        return;
    }
    reply_send(job->reply, 200, json_object());
    if (sandbox)
        background_run(remove_leg, on_leg_removed, job);
    else
        job_free(job);
}

// The protocol

static const struct method methods[] = {
    {"/Plugin.Activate", .answer = "{\"Implements\": [\"NetworkDriver\"]}"},
    {"/NetworkDriver.GetCapabilities", .answer = "{\"Scope\": \"local\"}"},
    {"/NetworkDriver.CreateNetwork", .handle = create_network},
    {"/NetworkDriver.DeleteNetwork", .handle = delete_network},
    {"/NetworkDriver.CreateEndpoint", .answer = "{}"},
    {"/NetworkDriver.DeleteEndpoint", .handle = delete_endpoint},
    {"/NetworkDriver.EndpointOperInfo", .answer = "{}"},
    {"/NetworkDriver.Join", .handle = join},
    {"/NetworkDriver.Leave", .answer = "{}"},
    {"/NetworkDriver.ProgramExternalConnectivity", .answer = "{}"},
    {"/NetworkDriver.RevokeExternalConnectivity", .answer = "{}"},
    {"/NetworkDriver.DiscoverNew", .answer = "{}"},
    {"/NetworkDriver.DiscoverDelete", .answer = "{}"},
};

// Docker takes any status but 200 as a failure, and finds the cause in "Err".
static void send_answer(void *call, int status, json_t *body)
{
    if (status >= 300)
        json_object_set(body, "Err", json_object_get(body, "error"));
    reply_send(api_call_reply(call), status < 300 ? 200 : status, body);
}

static void begin_job(const struct method *method, struct api_call *call, struct reply reply)
{
    struct job *job = must_alloc(sizeof(*job));
    size_t size = evbuffer_get_length(call->body);
    json_t *body = json_loadb((char *)evbuffer_pullup(call->body, -1), size, 0, NULL);

    job->reply = reply;
    job->engine = call->program;
    if (has_id(body, "NetworkID", &job->fault.error))
        method->handle(job, body);
    else
        refuse(job);
    json_decref(body);
}

static void route(struct api_call *call)
{
    struct reply reply = {send_answer, call};
    const struct method *method = methods;

    while (method < methods + COUNT_OF(methods) && strcmp(method->path, call->target) != 0)
        method++;
    if (!credentials_is_root(&call->credentials))
        reply_fail(reply, 403, "only root may call the driver");
    else if (method == methods + COUNT_OF(methods))
        reply_fail(reply, 404, "the driver has no such call");
    else if (control.stopping)
        reply_fail(reply, 503, "the gateway is stopping");
    else if (method->handle)
        begin_job(method, call, reply);
    else
        api_call_send(call, 200, "application/json", method->answer);
}

static void check_engine(void *context)
{
    struct job *job = context;

    docker_engine_check(job->engine, &job->fault.error);
}

// Old engines send a Host field that is not valid. Their age is what the user needs to hear.
static void explain_refusal(struct api_call *call, enum reason reason)
{
    struct job *job = must_alloc(sizeof(*job));

    job->reply = (struct reply){send_answer, call};
    job->engine = call->program;
    fail(&job->fault.error, "%s", reason_meaning(reason));
    if (credentials_is_root(&call->credentials))
        background_run(check_engine, refuse, job);
    else
        refuse(job);
}

bool docker_driver_start(const char *name, struct error *error)
{
    static char *path;

    if (!name)
        name = text_of(control.config->all, "docker_driver");
    if (!name)
        return true;
    control.docker_driver = must_strdup(name);
    path = must_format(PLUGINS_FOLDER "/%s.sock", name);
    return folder_make(PLUGINS_FOLDER, 0700, error) &&
           server_listen(path, route, explain_refusal, error);
}
