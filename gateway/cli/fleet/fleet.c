// SPDX-License-Identifier: BSD-3-Clause
// Calls several gateways. Each call is a child process, so a gateway that hangs delays no other,
// and an alarm ends the wait wherever it is: in the resolver, the handshake or the reply.
#include "cli/fleet/fleet.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/client.h"
#include "cli/command.h"

struct child {
    pid_t pid;
    int fd;         // its answer comes from here
    json_t *answer; // if it could not be started
};

static json_t *failure(int status, const struct error *error)
{
    return json_pack("{siso}", "status", status, "error", json_text(error->text));
}

static _Noreturn void run_child(const struct fleet_call *call, const char *gateway, int fd)
{
    const char *path = call->sandbox ? client_sandbox_path(call->sandbox, call->path) : call->path;
    struct error error;
    sigset_t none;
    int status;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(command_timeout());
    json_t *reply = client_call(gateway, call->method, path, call->body, &status, &error);

    // The parent may be waiting for another, and read this only later.
    alarm(0);
    json_dumpfd(reply ? json_pack("{siso}", "status", status, "reply", reply)
                      : failure(status, &error),
                fd, JSON_COMPACT);
    _exit(EXIT_SUCCESS);
}

static struct child start_child(const struct fleet_call *call, const char *gateway)
{
    int ends[2] = {-1, -1};
    struct error error;

    if (!text_after(gateway, "https://") || client_prepare_tls(&error)) {
        pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;

        if (pid < 0)
            fail_errno(&error, "cannot start the call");
        if (pid != 0)
            fd_close(&ends[1]);
        if (pid > 0)
            return (struct child){pid, ends[0], NULL};
        fd_close(&ends[0]);
        if (pid == 0)
            run_child(call, gateway, ends[1]);
    }
    return (struct child){.answer = failure(0, &error)};
}

static json_t *finish_child(const struct child *child)
{
    if (child->answer)
        return child->answer;
    FILE *stream = fdopen(child->fd, "r");
    struct error error;
    int status = 0;

    INVARIANT(stream);
    json_t *answer = json_loadf(stream, 0, NULL);

    fclose(stream);
    waitpid(child->pid, &status, 0);
    if (answer)
        return answer;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        fail(&error, "nothing came in %u seconds; it may yet act on the request",
             command_timeout());
    else
        fail(&error, "the call was cut short");
    return failure(0, &error);
}

static json_t *ask_all(const struct fleet_call *call, const json_t *gateways)
{
    size_t count = json_array_size(gateways);
    struct child *children = must_alloc(count * sizeof(*children));
    json_t *answers = json_array();
    struct rlimit files;

    // Each takes a descriptor, and a cluster can have more nodes than the usual soft limit.
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (size_t i = 0; i < count; i++)
        children[i] = start_child(call, json_string_value(json_array_get(gateways, i)));
    for (size_t i = 0; i < count; i++) {
        json_t *answer =
            json_pack("{so}", "gateway", json_text(json_string_value(json_array_get(gateways, i))));

        json_object_update_new(answer, finish_child(&children[i]));
        json_array_append_new(answers, answer);
    }
    free(children);
    return answers;
}

static bool lacks_sandbox(const json_t *answer)
{
    return number_of(answer, "status") == 404 ||
           (number_of(answer, "status") == 409 &&
            text_ends(text_of(answer, "error"), "is not in quarantine"));
}

// Adds the answers with a reply to `done`.
static int judge(const json_t *answers, const char *sandbox, json_t *done)
{
    size_t failed = 0, i;
    json_t *answer;

    json_array_foreach (answers, i, answer) {
        if (json_object_get(answer, "reply"))
            json_array_append(done, answer);
    }
    json_array_foreach (answers, i, answer) {
        if (json_object_get(answer, "reply"))
            continue;
        bool is_elsewhere = sandbox && lacks_sandbox(answer);

        failed += !is_elsewhere;
        if (!is_elsewhere || json_array_size(done) == 0)
            diagnose("%s %s: %s", text_of(answer, "gateway"),
                     number_of(answer, "status") >= 400 ? "refused" : "did not answer",
                     text_of(answer, "error"));
    }
    if (failed > 0)
        diagnose("%zu of %zu gateways failed", failed, json_array_size(answers));
    return failed > 0 ? EXIT_DENIED : json_array_size(done) > 0 ? EXIT_SUCCESS : EXIT_USAGE;
}

bool fleet_is_named(void)
{
    return json_array_size(command_gateways()) > 1;
}

int fleet_ask(const struct fleet_call *call)
{
    json_t *answers = ask_all(call, command_gateways());
    json_t *done = json_array();
    int status = judge(answers, call->sandbox, done);
    json_t *all = json_pack("{sbso}", "ok", status == EXIT_SUCCESS, "gateways", answers);

    if (call->json)
        client_print(all);
    else
        call->print(done, call->sandbox);
    json_decref(all);
    json_decref(done);
    json_decref(call->body);
    return status;
}
