// SPDX-License-Identifier: BSD-3-Clause
// The start of a session (session.h): its options, its policy and its gateway.
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/limit.h"
#include "base/os/file.h"
#include "base/os/pathname.h"
#include "base/os/userns.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/session.h"
#include "control/schema.h"
#include "policy/load/compile.h"
#include "policy/policy.h"
#include "runner/streams.h"

enum {
    READY_FD = 3,
    STATE_FILE_MODE = 0640, // as a daemon makes them, whose group may read them later
    MAX_TIMEOUT = 365 * 24 * 3600,
};

static char *random_name(const char *prefix)
{
    uint8_t bytes[6];
    char digits[2 * sizeof(bytes) + 1];

    random_bytes(bytes, sizeof(bytes));
    hex_encode(digits, bytes, sizeof(bytes));
    return must_format("%s-%s", prefix, digits);
}

void session_init(struct session *session, const char *kind)
{
    char *name = random_name(kind);

    *session =
        (struct session){.signals = -1, .stream = -1, .logs = {-1, -1}, .receipts = -1, .warc = -1};
    session->request = json_pack("{s:s, s:b}", "name", name, "transient", true);
    session->summary = summary_new();
    free(name);
    streams_open_standard();
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
}

static bool set_name(struct session *session, const char *name, struct error *error)
{
    const char *wanted = schema_name(name);

    if (wanted)
        return fail(error, "--name takes %s, not \"%s\"", wanted, name);
    json_object_set_new(session->request, "name", json_string(name));
    return true;
}

bool session_timeout_option(uint64_t *seconds, const char *value, struct error *error)
{
    return (number_parse(value, MAX_TIMEOUT, seconds) && *seconds > 0) ||
           fail(error, "--timeout takes whole seconds from 1 to %d, not \"%s\"", MAX_TIMEOUT,
                value);
}

bool session_variable_option(struct strings *variables, const char *value, struct error *error)
{
    if (strcspn(value, "=") == 0)
        return fail(error, "--env takes NAME or NAME=VALUE, not \"%s\"", value);
    strings_set_variable(variables, value);
    return true;
}

bool session_option(struct session *session, int option, const char *value, struct error *error)
{
    switch (option) {
    case 'P':
        session->policy_path = value;
        return true;
    case 'E':
        session->events_path = value;
        return true;
    case 'W':
        session->warc_path = value;
        return true;
    case 'C':
        session->config_path = value;
        return true;
    case 'N':
        return set_name(session, value, error);
    case 'L':
        return client_add_label(session->request, value, error);
    case 'S':
        return session_take_orders(session, error);
    case 'T':
        return session_timeout_option(&session->timeout, value, error);
    default:
        INVARIANT(option == 'Q');
        session->quiet = true;
        return true;
    }
}

static void add_secret(struct session *session, const char *path)
{
    if (path)
        strings_add(&session->secrets, "%s", path);
}

void session_hide_policy(struct session *session, const struct policy *policy, const char *path)
{
    size_t count;
    const struct privilege *uses = policy_privileges(policy, &count);
    char *folder = path_folder(path ? path : "/");

    add_secret(session, path);
    for (size_t i = 0; i < count; i++) {
        const char *name = REL(uses[i].text);
        // An alarm's program may be one that the command needs too, such as /bin/sh.
        bool secret = uses[i].kind == PRIVILEGE_FILE || uses[i].kind == PRIVILEGE_FOLDER ||
                      (uses[i].kind == PRIVILEGE_PROGRAM && !path_within(name, "/usr") &&
                       !path_within(name, "/bin"));

        if (secret && name[0] == '/')
            add_secret(session, name);
        else if (secret)
            strings_add(&session->secrets, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, name);
    }
    free(folder);
}

// The gateway reads the policy too. Compiling it here gives errors early, and the files it names.
static bool read_policy(struct session *session, struct error *error)
{
    if (!session->policy_path)
        return true;
    if (!client_add_policy(session->request, session->policy_path, error))
        return false;
    const json_t *text = json_object_get(session->request, "policy");
    struct policy *policy = policy_compile(json_string_value(text), json_string_length(text),
                                           session->policy_path, error);

    if (!policy)
        return false;
    session->records = policy_records(policy);
    for (size_t i = 0; i < policy_outline(policy).allow_count; i++)
        session->records |= policy_allow_rule(policy, i)->records;
    session_hide_policy(session, policy, session->policy_path);
    policy_release(policy);
    return true;
}

static const char *temporary_folder(void)
{
    const char *folders[] = {"/run", getenv("XDG_RUNTIME_DIR"), "/dev/shm"};
    const char *folder = "/tmp";

    for (size_t i = COUNT_OF(folders); i-- > 0;)
        if (folders[i] && folders[i][0] == '/' && access(folders[i], W_OK) == 0)
            folder = folders[i];
    return folder;
}

char *session_temporary_path(void)
{
    char *name = random_name("sallyport");
    char *path = path_join(temporary_folder(), name);

    free(name);
    return path;
}

static bool spawn_gateway(struct session *session, char **argv, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int ready[2];
    char answer;

    if (pipe2(ready, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ready[1], READY_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, READY_FD + 1);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    // A session of its own keeps the keyboard's signals from the gateway.
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int cause =
        posix_spawn(&session->gateway, "/proc/self/exe", &actions, &attributes, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(ready[1]);
    bool ok = cause == 0 && read(ready[0], &answer, 1) == 1;

    close(ready[0]);
    if (cause != 0)
        return fail(error, "cannot start a gateway: %s", strerror(cause));
    return ok || fail(error, "the gateway did not start");
}

// Its state folder is temporary, so that any number can run at once. `kept` is the folder that the
// caller named, if any, from which it takes its keys and in which it stores uploads.
static bool start_gateway(struct session *session, const char *kept, struct error *error)
{
    struct strings argv = {0};

    if (access("/dev/net/tun", R_OK | W_OK) != 0)
        return fail(error, "cannot use /dev/net/tun: %m. As root, run `modprobe tun` and `chmod "
                           "0666 /dev/net/tun`; give a container --device /dev/net/tun");
    if (!userns_become_root(error))
        return false;
    session->state = session_temporary_path();
    strings_add_all(&argv, "sallyport", "serve", "--temporary", "--die-with-parent", "--quiet",
                    NULL);
    strings_add(&argv, "--ready-fd=%d", READY_FD);
    strings_add(&argv, "--state=%s", session->state);
    if (kept) {
        strings_add(&argv, "--ca-folder=%s", kept);
        strings_add(&argv, "--evidence-folder=%s", kept);
    } else {
        strings_add(&argv, "--no-uploads");
        if (session->records && !session->warc_path)
            diagnose(
                "what the policy records will not be kept; give --warc FILE or --state FOLDER");
    }
    if (session->config_path)
        strings_add(&argv, "--config=%s", session->config_path);
    strings_add(&session->state_folders, "%s", session->state);
    add_secret(session, session->config_path);
    bool ok = spawn_gateway(session, argv.items, error);

    strings_clear(&argv);
    return ok;
}

void session_stop_gateway(struct session *session)
{
    int status = 0;
    struct error error;

    if (session->gateway <= 0)
        return;
    kill(session->gateway, SIGTERM);
    if (waitpid(session->gateway, &status, 0) > 0 && status != 0) {
        fail(&error, "the gateway ended badly");
        session_fail(session, &error);
    }
    session->gateway = 0;
}

static bool join_daemon(struct session *session, const char *state, struct error *error)
{
    if (session->config_path)
        return fail(error, "--config is for a gateway of its own, but a daemon runs at %s", state);
    session->state = must_strdup(state);
    return true;
}

static bool learn_gateway_secrets(struct session *session, struct error *error)
{
    json_t *status = client_call(session->state, "GET", "/v1/status", NULL, NULL, error);
    const json_t *paths = json_object_get(status, "private_paths");

    if (!status)
        return false;
    for (size_t i = 0; i < json_array_size(paths); i++)
        add_secret(session, json_string_value(json_array_get(paths, i)));
    json_decref(status);
    return true;
}

static bool open_log(struct session *session, const char *path, mode_t mode, int *fd,
                     struct error *error)
{
    *fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, mode);
    add_secret(session, path);
    return *fd >= 0 || fail_errno(error, "cannot open %s", path);
}

// The file is emptied at the end, which would lose any events that it shared.
static bool open_warc(struct session *session, struct error *error)
{
    struct stat warc, events;

    if (!open_log(session, session->warc_path, 0600, &session->warc, error))
        return false;
    if (fstat(session->warc, &warc) == 0 && fstat(session->logs[0], &events) == 0 &&
        S_ISREG(warc.st_mode) && file_is_same(&warc, &events))
        return fail(error, "--warc and --events name the same file; give each its own");
    return true;
}

static bool start_with_state(struct session *session, const char *state, struct error *error)
{
    char *log = path_join(state, "events.jsonl");
    char *receipts = path_join(state, "receipts.jsonl");
    bool ok = folder_make(state, 0700, error) &&
              open_log(session, log, STATE_FILE_MODE, &session->logs[1], error) &&
              open_log(session, receipts, STATE_FILE_MODE, &session->receipts, error) &&
              start_gateway(session, state, error);

    free(receipts);
    free(log);
    return ok;
}

bool session_open(struct session *session, struct error *error)
{
    // The path is copied now, since the default changes if we become root.
    const char *state = session->persistent_state = path_absolute(command_state());
    bool ok = read_policy(session, error) &&
              (!session->events_path ||
               open_log(session, session->events_path, 0600, &session->logs[0], error)) &&
              (!session->warc_path || open_warc(session, error));

    strings_add_all(&session->state_folders, state, "/var/lib/sallyport", NULL);
    if (ok && (session->server || client_reachable(state)))
        ok = join_daemon(session, state, error);
    else if (ok && command_state_named())
        ok = start_with_state(session, state, error);
    else if (ok)
        ok = start_gateway(session, NULL, error);
    return ok && learn_gateway_secrets(session, error);
}
