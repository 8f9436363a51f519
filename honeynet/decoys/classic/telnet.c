// SPDX-License-Identifier: BSD-3-Clause
// A Telnet server (RFC 854) that takes any login from a sandbox, and gives it the decoy shell.
#include "honeynet/decoys/table.h"
#include "honeynet/shell/shell.h"

enum {
    SE = 240,
    SB = 250,
    WILL = 251,
    IAC = 255,
    ECHO = 1,
    SUPPRESS_GO_AHEAD = 3,
};

enum stage {
    USER,
    PASSWORD,
    SHELL,
};

struct telnet {
    enum stage stage;
    char typed[2][128]; // the user and the password
    bool after_return;
    struct shell *shell;
    struct evbuffer *keys; // for the shell, without Telnet's commands
};

static bool recognise(const uint8_t *bytes, size_t size)
{
    return size >= 3 && bytes[0] == IAC && bytes[1] >= WILL && bytes[1] < IAC;
}

static void greet(struct decoy_session *session)
{
    evbuffer_add(session->out, (uint8_t[]){IAC, WILL, ECHO, IAC, WILL, SUPPRESS_GO_AHEAD}, 6);
    decoy_flow_print(session->flow, session->out, "${os_name}\r\n${hostname} login: ");
}

// Options need no answer: a client takes silence for a refusal. False if it has not all come.
static bool skip_command(struct cursor *input)
{
    uint8_t command = cursor_u8(input);

    if (command >= WILL && command < IAC)
        cursor_u8(input);
    while (command == SB && !input->failed && cursor_u8(input) != SE)
        continue;
    return !input->failed;
}

static void type_login(struct decoy_session *session, uint8_t byte)
{
    struct telnet *telnet = session->state;
    char *typed = telnet->typed[telnet->stage];
    size_t size = strlen(typed);

    if (byte != '\r' && byte != '\n') {
        if (size + 1 < sizeof(telnet->typed[0]))
            typed[size] = (char)byte;
        if (telnet->stage == USER)
            evbuffer_add(session->out, &byte, 1);
    } else if (telnet->stage++ == USER) {
        buffer_text(session->out, "\r\nPassword: ");
    } else {
        buffer_text(session->out, "\r\n");
        decoy_session_log_login(session, telnet->typed[USER], telnet->typed[PASSWORD]);
        telnet->shell = shell_new(&(struct shell_setup){.flow = session->flow,
                                                        .user = telnet->typed[USER],
                                                        .in = telnet->keys = buffer_create(),
                                                        .out = session->out,
                                                        .err = session->out,
                                                        .terminal = true});
    }
}

static bool take_byte(struct decoy_session *session)
{
    struct telnet *telnet = session->state;
    size_t size = evbuffer_get_length(session->in);
    struct cursor input = cursor_of(buffer_bytes(session->in), size);
    uint8_t byte = cursor_u8(&input);
    bool ends_return = telnet->after_return && byte == '\n';

    if (input.failed || (byte == IAC && !skip_command(&input)))
        return false;
    evbuffer_drain(session->in, size - input.left);
    telnet->after_return = byte == '\r';
    if (byte == IAC || byte == '\0' || ends_return)
        return true;
    if (telnet->stage == SHELL)
        evbuffer_add(telnet->keys, &byte, 1);
    else
        type_login(session, byte);
    return true;
}

static bool step(struct decoy_session *session)
{
    struct telnet *telnet = session->state;
    bool has_moved;

    if (!telnet->shell)
        return take_byte(session);
    if (evbuffer_get_length(telnet->keys) < LIMIT_SHELL_LINE_BYTES && take_byte(session))
        return true;
    has_moved = shell_step(telnet->shell);
    session->done = shell_exited(telnet->shell, &(int){0});
    return has_moved;
}

static void finish(struct decoy_session *session)
{
    struct telnet *telnet = session->state;

    shell_free(telnet->shell);
    buffer_destroy(telnet->keys);
    if (telnet->stage != SHELL && telnet->typed[USER][0])
        decoy_session_log(session, (struct decoy_event){.action = "login",
                                                        .user = telnet->typed[USER],
                                                        .detail = "the client gave no password"});
}

const struct stream_decoy telnet_decoy = {.name = "telnet",
                                          .ports = {23, 2323},
                                          .state_size = sizeof(struct telnet),
                                          .recognise = recognise,
                                          .greet = greet,
                                          .step = step,
                                          .finish = finish};
