// SPDX-License-Identifier: BSD-3-Clause
// The command line, and the call of a container runtime. The input is words that end in NUL. One
// that starts with CNI_ or SALLYPORT_ is a variable, one that starts with '<' is standard input,
// and the others are arguments.
//
// Every command is parsed, and none is run. No file exists but a policy, the gateway takes a
// request and never answers, and a stand-in fails at the first other step of each command.
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "classifier/apps.h"
#include "cli/fleet/fleet.h"
#include "cli/offline.h"
#include "cli/session.h"
#include "control/serve.h"
#include "policy/mirrors.h"
#include "proto/http/http1_parse.h"
#include "report/selection.h"
#include "runner/exec.h"
#include "tests/fuzz/targets/fake_host.h"

REGISTRY_DECLARE(commands);

// Add a command here only when a stand-in stops it before anything that it would do.
static const char stopped_commands[] = " attach ca capture check cni detach events exec explain "
                                       "export forward guest halt init learn list policy release "
                                       "replay report run serve verify vm ";

static struct call {
    struct strings arguments, variables;
    const char *input;
    json_t *config; // the same as JSON, if a runtime calls
    int gateway;    // its end of the last connection, or -1
    int exit_status;
    jmp_buf *on_exit;
} * call;

// What a command exits from

__typeof__(exit) fake_exit FUZZ_REPLACES(exit);
FUZZ_REAL(exit);
void fake_exit(int status)
{
    if (!call)
        real_exit(status);
    INVARIANT(call && call->on_exit);
    call->exit_status = status;
    longjmp(*call->on_exit, 1);
}

// After an exit the command goes on as if it had no more options, so that it frees its memory.
#define RETURN_UNLESS_IT_EXITS(type, expression, otherwise) \
    jmp_buf on_exit;                                        \
    if (call->exit_status >= 0)                             \
        return otherwise;                                   \
    call->on_exit = &on_exit;                               \
    if (setjmp(on_exit) != 0) {                             \
        call->on_exit = NULL;                               \
        return otherwise;                                   \
    }                                                       \
    type result = expression;                               \
    call->on_exit = NULL;                                   \
    return result

__typeof__(command_option) read_option FUZZ_REPLACES(command_option);
FUZZ_REAL(command_option);
int read_option(int argc, char **argv, const char *letters, const struct option *options)
{
    RETURN_UNLESS_IT_EXITS(int, real_command_option(argc, argv, letters, options), -1);
}

__typeof__(command_url) read_url FUZZ_REPLACES(command_url);
FUZZ_REAL(command_url);
const char *read_url(void)
{
    RETURN_UNLESS_IT_EXITS(const char *, real_command_url(), NULL);
}

__typeof__(command_gateway) read_gateway FUZZ_REPLACES(command_gateway);
FUZZ_REAL(command_gateway);
const char *read_gateway(void)
{
    RETURN_UNLESS_IT_EXITS(const char *, real_command_gateway(), "");
}

__typeof__(command_gateways) read_gateways FUZZ_REPLACES(command_gateways);
FUZZ_REAL(command_gateways);
const json_t *read_gateways(void)
{
    RETURN_UNLESS_IT_EXITS(const json_t *, real_command_gateways(), NULL);
}

// Where commands stop

static bool stop(struct error *error)
{
    return fail(error, "the command is only parsed");
}

static int stop_with_status(void)
{
    diagnose("the command is only parsed");
    return EXIT_USAGE;
}

__typeof__(serve) stop_serve FUZZ_REPLACES(serve);
int stop_serve(const struct serve_options *options)
{
    (void)options;
    return stop_with_status();
}

__typeof__(fleet_ask) stop_fleet FUZZ_REPLACES(fleet_ask);
int stop_fleet(const struct fleet_call *request)
{
    json_decref(request->body);
    return stop_with_status();
}

// For check, explain, learn and replay.
__typeof__(offline_site) stop_offline FUZZ_REPLACES(offline_site);
struct site *stop_offline(const char *config_path, struct error *error)
{
    (void)config_path;
    stop(error);
    return NULL;
}

// `run` shares it before it reads its options.
__typeof__(view_share_directory) share_nothing FUZZ_REPLACES(view_share_directory);
bool share_nothing(struct view *view, struct error *error)
{
    (void)view, (void)error;
    return true;
}

__typeof__(filter_build) stop_run FUZZ_REPLACES(filter_build);
bool stop_run(struct filter *filter, const char *profile_path, struct error *error)
{
    (void)filter, (void)profile_path;
    return stop(error);
}

__typeof__(session_open) stop_session FUZZ_REPLACES(session_open);
bool stop_session(struct session *session, struct error *error)
{
    (void)session;
    return stop(error);
}

__typeof__(session_take_orders) stop_server FUZZ_REPLACES(session_take_orders);
bool stop_server(struct session *session, struct error *error)
{
    (void)session;
    return stop(error);
}

__typeof__(exec_send) stop_exec FUZZ_REPLACES(exec_send);
bool stop_exec(struct exec *exec, const struct exec_address *address, struct error *error)
{
    INVARIANT(address->name && exec->argv[0]);
    return stop(error);
}

// It has a library open the guest's description.
bool stop_vm(const char *folder, struct error *error) FUZZ_REPLACES(guest_check);
bool stop_vm(const char *folder, struct error *error)
{
    (void)folder;
    return stop(error);
}

// For `ca` and `guest`.
char *stop_authority(const char *state, struct error *error) FUZZ_REPLACES(authority_certificates);
char *stop_authority(const char *state, struct error *error)
{
    (void)state;
    stop(error);
    return NULL;
}

// For `events` and `report`.
__typeof__(selection_read) stop_reading FUZZ_REPLACES(selection_read);
FUZZ_REAL(selection_read);
bool stop_reading(const struct selection *selection, struct merge *logs, entry_visitor *visit,
                  void *context, uint64_t *unreadable, struct error *error)
{
    return call ? stop(error)
                : real_selection_read(selection, logs, visit, context, unreadable, error);
}

// `init` makes no file, and finds no mirror to look up.
__typeof__(freopen) stop_init FUZZ_REPLACES(freopen);
FILE *stop_init(const char *path, const char *mode, FILE *stream)
{
    (void)path, (void)mode, (void)stream;
    return NULL;
}

__typeof__(mirrors_find) find_no_mirror FUZZ_REPLACES(mirrors_find);
FUZZ_REAL(mirrors_find);
struct mirror *find_no_mirror(const char *root, size_t *count)
{
    *count = 0;
    return call ? NULL : real_mirrors_find(root, count);
}

// With no context, no remote gateway is looked up or dialled.
__typeof__(tls_mutual_context) stop_tls FUZZ_REPLACES(tls_mutual_context);
FUZZ_REAL(tls_mutual_context);
SSL_CTX *stop_tls(bool is_server, const struct tls_files *files, struct error *error)
{
    if (is_server)
        return real_tls_mutual_context(is_server, files, error);
    stop(error);
    return NULL;
}

// The list is made by a program of the build, and only policies are held to it.
const char *const known_apps[] = {NULL};

// What commands read and send

// Whoever starts a container chooses only among the files that are in the network's folder.
static void check_policy_path(const char *path)
{
    const char *usual = text_of(call->config, "policy");
    const char *folder = text_of(call->config, "policyDir");
    const char *name = folder ? text_after(path, folder) : NULL;

    INVARIANT((usual && strcmp(path, usual) == 0) || (name && !strchr(name + (*name == '/'), '/')));
}

__typeof__(file_read) read_policy FUZZ_REPLACES(file_read);
FUZZ_REAL(file_read);
char *read_policy(const char *path, size_t max, size_t *size, struct error *error)
{
    static const char policy[] = "version = 1;";

    if (!call)
        return real_file_read(path, max, size, error);
    if (call->config)
        check_policy_path(path);
    *size = strlen(policy);
    return must_strdup(policy);
}

__typeof__(fd_read) read_input FUZZ_REPLACES(fd_read);
FUZZ_REAL(fd_read);
char *read_input(int fd, size_t max, size_t *size, struct error *error)
{
    if (!call)
        return real_fd_read(fd, max, size, error);
    INVARIANT(fd == STDIN_FILENO && !call->config);
    call->config = json_loads(call->input, 0, NULL);
    *size = strlen(call->input);
    return must_strdup(call->input);
}

// The node's labels win over those that a container's arguments give.
static void check_labels(const json_t *labels)
{
    const json_t *network = json_object_get(call->config, "name");
    const char *key;
    json_t *value;

    INVARIANT(json_equal(json_object_get(labels, "cni_network"), network));
    json_object_foreach (json_object_get(call->config, "labels"), key, value)
        INVARIANT(!strcmp(key, "cni_network") || json_equal(json_object_get(labels, key), value));
}

// Whatever a name holds, it makes one request, and cannot choose another route.
static void check_request(const char *bytes, size_t size)
{
    static const char routes[] = "  /capture /halt /policy /release /runs /verify ";
    struct http_head head = {0};
    size_t used = 0;

    INVARIANT(http1_parse_request(bytes, size, &head, &used) == REASON_NONE);
    INVARIANT(used > 0 && used + head.length == size);

    const char *name = text_after(head.target, "/v1/sandboxes/");
    char *route = must_format(" %s ", name ? name + strcspn(name, "/?") : "");
    json_t *body = json_loadb(bytes + used, size - used, JSON_ALLOW_NUL, NULL);

    INVARIANT(strstr(routes, route) && (body || used == size));
    if (call->config && body && !name)
        check_labels(json_object_get(body, "labels"));
    json_decref(body);
    free(route);
    http_head_clear(&head);
}

static void end_connection(void)
{
    static char request[1 << 17];
    ssize_t size = call->gateway < 0 ? 0 : read(call->gateway, request, sizeof(request));

    if (size > 0)
        check_request(request, (size_t)size);
    fd_close(&call->gateway);
}

static int connect_to_gateway(void)
{
    int ends[2];

    end_connection();
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    shutdown(ends[1], SHUT_WR);
    call->gateway = ends[1];
    return ends[0];
}

// The target

static void check_commands_are_stopped(void)
{
    const struct command *command;

    REGISTRY_FOREACH (commands, command) {
        char word[32];

        snprintf(word, sizeof(word), " %s ", command->name);
        INVARIANT(strstr(stopped_commands, word) && !command->program);
    }
}

static void read_words(const char *word, const char *end)
{
    strings_add(&call->arguments, "sallyport");
    // Any other variable could make a library load a file.
    strings_add(&call->variables, "HOME=/");
    for (; word < end; word += strlen(word) + 1) {
        if (*word == '<')
            call->input = word + 1;
        else if (text_after(word, "CNI_") || text_after(word, "SALLYPORT_"))
            strings_add(&call->variables, "%s", word);
        else
            strings_add(&call->arguments, "%s", word);
    }
}

// Returns the exit status. Both streams go to `printed`.
static int dispatch(int printed)
{
    FILE *streams[] = {stdout, stderr};
    char **variables = environ;

    stdout = stderr = fdopen(dup(printed), "w");
    environ = call->variables.items;
    optind = 0;

    int status = command_dispatch((int)call->arguments.count, call->arguments.items);

    environ = variables;
    fclose(stdout);
    stdout = streams[0];
    stderr = streams[1];
    return call->exit_status >= 0 ? call->exit_status : status;
}

// A runtime reads one JSON object, which after a failure has a code and a message.
static void check_cni_result(int printed, int status)
{
    json_t *result = lseek(printed, 0, SEEK_SET) == 0 ? json_loadfd(printed, 0, NULL) : NULL;

    INVARIANT(status == 0 || (number_of(result, "code") > 0 && text_of(result, "msg") &&
                              text_of(result, "cniVersion")));
    json_decref(result);
}

static void run_command_line(const void *subject, const uint8_t *bytes, size_t size)
{
    static const struct fake_host host = {.connect = connect_to_gateway};
    struct call made = {.input = "", .gateway = -1, .exit_status = -1};
    char *words = fuzz_copy(bytes, size, 1);
    int printed = memfd_create("printed", 0);

    (void)subject;
    check_commands_are_stopped();
    call = &made;
    read_words(words, words + size);
    fake_host_enter(&host);

    int status = dispatch(printed);

    end_connection();
    call = NULL;

    // A failure has a message, and a status that the manual gives.
    size_t messages = fake_host_leave();

    INVARIANT(status == 0 || messages > 0 || lseek(printed, 0, SEEK_END) > 0);
    INVARIANT(status <= EXIT_USAGE || status == EXIT_OWN_FAILURE);
    if (made.config)
        check_cni_result(printed, status);
    json_decref(made.config);
    strings_clear(&made.arguments);
    strings_clear(&made.variables);
    close(printed);
    free(words);
}
FUZZ_TARGET(command_line, .run = run_command_line);
