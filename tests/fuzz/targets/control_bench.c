// SPDX-License-Identifier: BSD-3-Clause
// Starts control as control/serve.c does, calls it, and empties it between inputs.
#include "tests/fuzz/targets/control_bench.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "control/alarms/alarm.h"
#include "control/alarms/alert.h"
#include "control/api/event_stream.h"
#include "control/api/refusals.h"
#include "control/api/remote.h"
#include "control/background.h"
#include "control/capacity.h"
#include "control/docker/driver.h"
#include "control/host.h"
#include "control/log/event_log.h"
#include "control/log/gateway_name.h"
#include "control/log/receipt.h"
#include "control/log/spools.h"
#include "control/sandboxes/lifecycle.h"
#include "control/state_folder.h"
#include "proto/http/http1_parse.h"

enum {
    DESCRIPTORS = 1 << 16,
    ANSWER_BYTES = 1 << 20,
};

// With no `listen`, no TCP socket is made. With a device, no interface is looked at.
static const char settings[] =
    "{\"max_sandboxes\": 4, \"shared_streams\": 8, \"inspectors\": 1, \"honeynets\": 1,"
    " \"log\": {\"max_megabytes\": 1, \"keep\": 1},"
    " \"inside\": {\"device\": \"none\", \"trusted_source\": true},"
    " \"remote\": {\"users\": ["
    "  {\"name\": \"ci\", \"role\": \"harness\", \"vlans\": [10]},"
    "  {\"name\": \"lab\", \"role\": \"harness\", \"prefixes\": [\"10.0.0.0/16\"]},"
    "  {\"name\": \"ann\", \"role\": \"approver\"}, {\"name\": \"bob\", \"role\": \"approver\"},"
    "  {\"name\": \"auditor\", \"role\": \"reader\"}]}}";

struct control_bench control_bench;
static struct fuzz_file policy_file, secret_file;
static int state_folder, former_folder;
static size_t open_fds;

// Control names its own files from the state folder, and a caller's from the root.
static const char *resolve(const char *path)
{
    bool is_policy = strcmp(path, BENCH_POLICY_FILE) == 0;

    if (path[0] != '/') {
        INVARIANT(!strstr(path, "../"));
        return path;
    }
    if (is_policy || strcmp(path, BENCH_SECRET_FILE) == 0) {
        control_bench.files_read++;
        return is_policy ? policy_file.path : secret_file.path;
    }
    // Control opens the root to count its free descriptors.
    return strcmp(path, "/") == 0 ? "/dev/null" : "";
}

// The driver finds Docker's folder for plugins there already.
static const char *resolve_at_start(const char *path)
{
    return text_after(path, "/run") ? "." : resolve(path);
}

static const struct fake_host host = {.resolve = resolve};

static void route(struct api_call *call)
{
    control_bench.route(call);
}

static void configure(void)
{
    struct error error;

    fake_host_enter(&host);
    control.config = config_load(NULL, &error);
    fake_host_leave();
    INVARIANT(control.config);

    json_t *all = control.config->all, *own = json_loads(settings, 0, NULL);

    INVARIANT(json_object_update_recursive(all, own) == 0);
    json_decref(own);
    control.config->inside = json_object_get(all, "inside");
    control.config->remote = json_object_get(all, "remote");
    roles_configure(all, false);
    INVARIANT(capacity_configure(all, DESCRIPTORS, &error));
}

// They are large, and a crash leaves the scratch folder behind.
static void unlink_spools(void)
{
    glob_t spools;

    INVARIANT(glob("spools/*", 0, NULL, &spools) == 0);
    for (size_t i = 0; i < spools.gl_pathc; i++)
        unlink(spools.gl_pathv[i]);
    globfree(&spools);
}

static void start(void)
{
    static const char policy[] = "allow = ({ hosts = [\"a.test\"]; });";
    static const char secret[] = "a-long-enough-secret";
    static char here[] = ".";
    char *folder = fuzz_scratch_path("state");
    struct record record;
    struct error error;

    configure();
    signal(SIGPIPE, SIG_IGN);
    policy_file = fuzz_file_of(policy, strlen(policy));
    secret_file = fuzz_file_of(secret, strlen(secret));
    former_folder = open(".", O_PATH);
    control.base = event_base_new();
    INVARIANT(state_folder_enter(folder, NULL, NULL, &error));
    control.ca_folder = control.evidence_folder = here;
    state_folder = open(".", O_PATH);
    fake_host_enter(&(struct fake_host){.resolve = resolve_at_start});
    INVARIANT(background_start(&error) && gateway_name_load(&error) && remote_listen(&error) &&
              host_start(&error) && receipts_start(&error) &&
              spools_start(alerts_recover, alarms_see, &error) && server_start(route, &error) &&
              docker_driver_start("fuzz", &error));
    remote_serve(route);
    // The first line opens the log's index, which would otherwise look like a leak.
    event_log_begin(&record, "start");
    event_log_append(NULL, &record);
    unlink_spools();
    control_bench_run();
    fake_host_leave();
    free(folder);
}

void control_bench_open(void (*handle)(struct api_call *call))
{
    if (!control.base)
        start();
    INVARIANT(fchdir(state_folder) == 0);
    control_bench = (struct control_bench){.route = handle};
    event_log_set_listener(event_stream_send);
    open_fds = fuzz_count_fds();
    fake_host_enter(&host);
}

static bool end_quarantine(const char *name, void *context, struct error *error)
{
    (void)context;
    return quarantine_store_erase(name, error);
}

void control_bench_close(void)
{
    struct error error;
    struct stat log;

    control_bench_settle();
    for (struct sandbox *sandbox; (sandbox = sandbox_next(NULL));) {
        INVARIANT(sandbox_is_live(sandbox));
        lifecycle_detach(sandbox, "request", (struct reply){0});
        control_bench_settle();
    }
    refusals_flush();
    INVARIANT(quarantine_store_each(end_quarantine, NULL, &error));
    INVARIANT(server_idle() && background_idle() && event_log_flush());
    // The next input's searches begin with an empty log, as after logrotate.
    if (stat(EVENT_LOG_FILE, &log) == 0 && log.st_size > 0) {
        INVARIANT(rename(EVENT_LOG_FILE, "former.jsonl") == 0);
        event_log_reopen();
    }
    fake_host_leave();
    INVARIANT(fchdir(former_folder) == 0 && fuzz_count_fds() <= open_fds);
}

void control_bench_run(void)
{
    event_base_loop(control.base, EVLOOP_NONBLOCK);
}

void control_bench_settle(void)
{
    do
        control_bench_run();
    while (control_bench_workers_answer(false));
}

int control_bench_connect(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int ends[2];

    if (control_bench.caller.is_remote) {
        INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
        server_adopt(ends[1], &control_bench.caller, "192.0.2.9:4000", route);
        return ends[0];
    }
    text_copy(address.sun_path, sizeof(address.sun_path), name);
    ends[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    INVARIANT(connect(ends[0], (struct sockaddr *)&address, sizeof(address)) == 0);
    return ends[0];
}

int control_bench_call(const char *socket, struct cursor request)
{
    struct cursor method = fuzz_take_until(&request, ' ');
    struct cursor target = fuzz_take_until(&request, ' ');
    int connection = control_bench_connect(socket);
    struct fuzz_output output;

    fprintf(fuzz_output_begin(&output), "%.*s %.*s HTTP/1.1\r\nHost: a\r\n", (int)method.left,
            method.left ? (const char *)method.at : "", (int)target.left,
            target.left ? (const char *)target.at : "");
    fprintf(output.out, "Content-Length: %zu\r\n\r\n", request.left);
    if (request.left > 0)
        fwrite(request.at, 1, request.left, output.out);
    fuzz_output_end(&output);
    // A stranger is refused, and hung up on, before anything is read.
    (void)fd_write(connection, output.text, output.size);
    free(output.text);
    control_bench_run();
    return connection;
}

unsigned control_bench_answer(int connection, json_t **body)
{
    static char answer[ANSWER_BYTES];
    ssize_t size = read(connection, answer, sizeof(answer));
    struct http_head head = {0};
    size_t used = 0;
    bool chunked;

    INVARIANT(size > 0);
    http1_parse_response(answer, (size_t)size, false, &head, &chunked, &used);
    INVARIANT(used > 0);

    unsigned status = head.status;

    *body = json_loadb(answer + used, (size_t)size - used, JSON_REJECT_DUPLICATES, NULL);
    INVARIANT(status < 300 || json_string_length(json_object_get(*body, "error")) > 0);
    http_head_clear(&head);
    close(connection);
    return status;
}
