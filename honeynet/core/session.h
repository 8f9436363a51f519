// SPDX-License-Identifier: BSD-3-Clause
// A client's session with a decoy that speaks over a stream. It does no I/O: bytes come from one
// buffer and go to another.
//
// The caller adds input and calls decoy_session_run(), which repeats the decoy's step() until it
// needs more. A decoy asks for anything else by a flag, which stops the run until the caller has
// acted on it: `done`, `start_tls` or `data.done`.
#pragma once

#include "honeynet/core/flow.h"

struct decoy_session;

struct stream_decoy {
    const char *name;
    uint16_t ports[4];     // where it is chosen if the first bytes do not decide
    size_t state_size;     // of session->state, which starts as zeroes
    unsigned idle_seconds; // seconds of silence before it hangs up; 0 for LIMIT_DECOY_IDLE_SECONDS
    // Optional: whether these first bytes are of its protocol.
    bool (*recognise)(const uint8_t *bytes, size_t size);
    // Optional, for a server that speaks first.
    void (*greet)(struct decoy_session *session);
    // Takes one message from the input and answers it; false if it must wait. A decoy with no step
    // is served by the `sshd` process.
    bool (*step)(struct decoy_session *session);
    // Optional: record what is unfinished, and free what the state owns.
    void (*finish)(struct decoy_session *session);
};

// A second connection that belongs to a session, as in FTP.
struct data_connection {
    uint16_t port; // set by the decoy: the next connection to it is joined to the session
    struct evbuffer *in, *out; // NULL until then
    bool ended;                // its client has finished sending
    bool done;                 // set by the decoy: close it
};

struct decoy_session {
    const struct stream_decoy *decoy;
    struct decoy_flow *flow;
    struct evbuffer *in, *out;
    void *state;
    struct data_connection data;
    bool done;          // set by the decoy: close after the output
    bool start_tls;     // set by the decoy: a TLS handshake comes next
    bool takes_turns;   // set by a caller that looks at `cut_short`
    bool cut_short;     // the last run ended with its sandbox's turn, and has more to do
    char response[120]; // the first line said since the last note
    struct honeytoken_scan scan;
    size_t scanned; // bytes of the input that have been searched for honeytokens
};

// The buffers stay the caller's. Does not greet.
struct decoy_session *decoy_session_new(const struct stream_decoy *decoy, struct decoy_flow *flow,
                                        struct evbuffer *in, struct evbuffer *out);
void decoy_session_free(struct decoy_session *session);

// Runs the decoy until it must wait, wants something of the caller, or has said enough for now.
// True in that last case: call again when the output has drained.
bool decoy_session_run(struct decoy_session *session);

// For decoys. The next line without its end, to free; or NULL.
char *decoy_session_line(struct decoy_session *session);
// Gives `take` a copy of a command line to cut up, and records the line with the answer, unless
// `take` gave none or recorded it itself.
void decoy_session_command(struct decoy_session *session, const char *line,
                           void (*take)(struct decoy_session *session, char *line));
// Ends the first word of a line, and returns what follows it.
char *line_split(char *line);
// As decoy_flow_print(), to the client.
void decoy_session_say(struct decoy_session *session, const char *format, ...) PRINTF_LIKE(2, 3);
// As decoy_flow_log(), where the response defaults to what was said.
void decoy_session_log(struct decoy_session *session, struct decoy_event event);
// Records a login that was let in.
void decoy_session_log_login(struct decoy_session *session, const char *user, const char *password);
// Records the cause and ends the session.
void decoy_session_fail(struct decoy_session *session, const char *detail);
