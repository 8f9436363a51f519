// SPDX-License-Identifier: BSD-3-Clause
// What `run` and `vm` share: one sandbox, behind the daemon or a gateway of its own, with its
// events read from attach to detach.
#pragma once

#include <jansson.h>
#include <sys/signalfd.h>

#include "base/error.h"
#include "cli/command.h"
#include "policy/policy.h"
#include "report/summary.h"
#include "runner/strings.h"

enum {
    EXIT_HALTED = 123,
    EXIT_TIMED_OUT = 124,
    EXIT_OWN_FAILURE = 125,
};

// For a command's table of long options. Its own must not use these letters.
#define SESSION_OPTIONS                                                                      \
    {"policy", required_argument, NULL, 'P'}, {"events", required_argument, NULL, 'E'},      \
        {"name", required_argument, NULL, 'N'}, {"label", required_argument, NULL, 'L'},     \
        {"config", required_argument, NULL, 'C'}, {"timeout", required_argument, NULL, 'T'}, \
        {"warc", required_argument, NULL, 'W'}, {"server", no_argument, NULL, 'S'},          \
    {                                                                                        \
        "quiet", no_argument, NULL, 'Q'                                                      \
    }

#define SESSION_HELP                                                               \
    "  --policy F       What may be reached; without it, nothing\n"                \
    "  --events F       Append this sandbox's events to F\n"                       \
    "  --warc F         Write its recorded requests and replies to F\n"            \
    "  --name NAME      The sandbox's name in events and in `list`\n"              \
    "  --label K=V      A label on its events; may be repeated\n"                  \
    "  --timeout S      Kill it after S seconds, and exit 124\n"                   \
    "  --config F       The configuration of its own gateway, if no daemon runs\n" \
    "  --quiet          Print no summary at the end\n"

// What `--server` puts in the sandbox (base/ipc/server_wire.h).
struct server_files {
    char *hostname;
    char *init, *setup;
    size_t init_size, setup_size;
};

struct session {
    struct server_files *server; // NULL unless control started it, to hold a server
    const char *policy_path;
    const char *events_path;
    const char *warc_path;
    bool records; // the policy asks for WARC records
    const char *config_path;
    uint64_t timeout; // seconds, or 0
    bool quiet;
    json_t *request;              // the attach request, to which the command adds its port
    struct strings secrets;       // paths that the sandbox must not see
    struct strings state_folders; // the same, and no part of them may be handed to it

    char *persistent_state; // --state or its default, whether or not it is in use
    char *state;            // of the gateway in use
    pid_t gateway;          // if it is our own, else 0
    int signals;
    int stream; // events, or -1 once they have ended
    int logs[2];
    int warc;     // or -1
    int receipts; // the state folder's file of them, if the gateway's own is temporary; or -1
    char *line;
    size_t line_size;
    struct summary *summary;
    uint64_t deadline;
    bool attached;
    bool detached;
    bool halted;
    bool paused; // halted, but kept for a release
    bool timed_out;
    char cause[64]; // of the halt
    bool failed;
    struct error failure;
    bool evidence_lost; // an event or the receipt could not be written
    struct error loss;
};

// The sandbox's name will start with `kind`.
void session_init(struct session *session, const char *kind);

// Takes one of SESSION_OPTIONS.
bool session_option(struct session *session, int option, const char *value, struct error *error);

// --timeout and --env, which `exec` has too.
bool session_timeout_option(uint64_t *seconds, const char *value, struct error *error);
bool session_variable_option(struct strings *variables, const char *value, struct error *error);

// Blocks the signals that a sandbox is told of, and returns a signalfd for them; or -1.
int session_watch_signals(struct error *error);

// Checks the policy, finds or starts a gateway and opens the logs. An ordinary user who needs a
// gateway becomes root of a user namespace.
bool session_open(struct session *session, struct error *error);

// Attaches session->request, with pid as what an alarm may kill, and starts the time limit. From
// here on, signals arrive only through session_wait().
bool session_attach(struct session *session, pid_t pid, struct error *error);

enum session_wake {
    SESSION_READABLE, // fd
    SESSION_SIGNAL,   // *signal
    SESSION_OVER,     // end the sandbox; session_close() knows why
};

enum session_wake session_wait(struct session *session, int fd, struct signalfd_siginfo *signal);

// Raises the `syscall` alarm, which halts the sandbox.
void session_forbidden_call(struct session *session, const char *name);

// Records why the command exits 125. The first cause is the one shown.
void session_fail(struct session *session, const struct error *error);

// Once the sandbox is dead: detaches it, reads its last events and stops a gateway of our own.
// Prints the summary and frees everything. Returns `status`, unless something overrides it.
int session_close(struct session *session, int status);

// Between session.c, session_open.c and session_server.c.
bool session_take_orders(struct session *session, struct error *error);
bool session_link_server(struct session *session, struct error *error);
void session_free_server(struct session *session);
// Makes secrets of the policy's file, which may be NULL, and of those that it names.
void session_hide_policy(struct session *session, const struct policy *policy, const char *path);
void session_stop_gateway(struct session *session);

// A new path, to free, in a folder that sandboxes do not see and a reboot empties.
char *session_temporary_path(void);
