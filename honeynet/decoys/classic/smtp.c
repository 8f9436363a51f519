// SPDX-License-Identifier: BSD-3-Clause
// An open mail relay (RFC 5321) that takes a sandbox's mail and delivers none.
// `awaited` says what the next line is: a command, a step of AUTH, or a line of the message.
#include <stdlib.h>

#include "base/base64.h"
#include "base/text.h"
#include "honeynet/decoys/table.h"

enum awaited {
    COMMAND,
    PLAIN_LOGIN,
    USER_NAME,
    PASSWORD,
    MESSAGE,
};

struct smtp {
    enum awaited awaited;
    bool has_sender;
    char recipient[128]; // the first
    char user[128];
    struct upload *message;
};

static bool recognise(const uint8_t *bytes, size_t size)
{
    return bytes_start(bytes, size, "EHLO ") || bytes_start(bytes, size, "HELO ");
}

static void greet(struct decoy_session *session)
{
    decoy_session_say(session, "220 ${hostname}.${domain} ESMTP Postfix (${os_vendor})\r\n");
}

static void take_login(struct decoy_session *session, const char *encoded)
{
    struct smtp *smtp = session->state;
    enum awaited awaited = smtp->awaited;
    size_t size;
    char *text = base64_decode(encoded, &size);
    const char *password = text;

    smtp->awaited = COMMAND;
    // PLAIN holds an identity, the user and the password, with NULs between them (RFC 4616).
    if (text && awaited == PLAIN_LOGIN) {
        const char *user = text + size_min(strlen(text) + 1, size);

        text_copy(smtp->user, sizeof(smtp->user), user);
        password = user + size_min(strlen(user) + 1, (size_t)(text + size - user));
    }
    if (!text) {
        decoy_session_say(session,
                          "535 5.7.8 Error: authentication failed: bad protocol / cancel\r\n");
        decoy_session_log(
            session, (struct decoy_event){.action = "error", .detail = "a login is not Base64"});
    } else if (awaited == USER_NAME) {
        text_copy(smtp->user, sizeof(smtp->user), text);
        buffer_text(session->out, "334 UGFzc3dvcmQ6\r\n");
        smtp->awaited = PASSWORD;
    } else {
        decoy_session_say(session, "235 2.7.0 Authentication successful\r\n");
        decoy_session_log_login(session, smtp->user, password);
    }
    free(text);
}

static void begin_login(struct decoy_session *session, char *mechanism)
{
    struct smtp *smtp = session->state;
    const char *first = line_split(mechanism);

    if (!text_among(mechanism, "PLAIN LOGIN")) {
        decoy_session_say(
            session,
            "535 5.7.8 Error: authentication failed: Invalid authentication mechanism\r\n");
        return;
    }
    smtp->awaited = text_among(mechanism, "PLAIN") ? PLAIN_LOGIN : USER_NAME;
    if (*first)
        take_login(session, first);
    else
        buffer_text(session->out, smtp->awaited == USER_NAME ? "334 VXNlcm5hbWU6\r\n" : "334 \r\n");
}

static void take_message_line(struct decoy_session *session, const char *line, size_t size)
{
    struct smtp *smtp = session->state;
    char id[11], *faked;

    if (!text_is(line, ".")) {
        upload_add(smtp->message, line + (line[0] == '.'), size - (line[0] == '.'));
        upload_add(smtp->message, "\r\n", 2);
        return;
    }
    faked = must_format("mail to %s", smtp->recipient);
    decoy_session_say(session, "250 2.0.0 Ok: queued as %s\r\n",
                      random_id(ALPHABET_DIGITS "ABCDEF", id, 10));
    decoy_session_log(session, upload_event(smtp->message, faked, faked));
    free(faked);
    upload_free(smtp->message);
    *smtp = (struct smtp){0};
}

static void take_envelope(struct decoy_session *session, const char *verb, const char *rest)
{
    struct smtp *smtp = session->state;

    if (text_among(verb, "MAIL") && !bytes_start(rest, strlen(rest), "FROM:")) {
        decoy_session_say(session, "501 5.5.4 Syntax: MAIL FROM:<address>\r\n");
    } else if (text_among(verb, "MAIL")) {
        smtp->has_sender = true;
        decoy_session_say(session, "250 2.1.0 Ok\r\n");
    } else if (text_among(verb, "RCPT") && !smtp->has_sender) {
        decoy_session_say(session, "503 5.5.1 Error: need MAIL command\r\n");
    } else if (text_among(verb, "RCPT") && !bytes_start(rest, strlen(rest) - (*rest != 0), "TO:")) {
        decoy_session_say(session, "501 5.5.4 Syntax: RCPT TO:<address>\r\n");
    } else if (text_among(verb, "RCPT")) {
        if (!smtp->recipient[0])
            text_copy(smtp->recipient, sizeof(smtp->recipient), rest + 3);
        decoy_session_say(session, "250 2.1.5 Ok\r\n");
    } else if (!smtp->recipient[0]) {
        decoy_session_say(session, "503 5.5.1 Error: need RCPT command\r\n");
    } else {
        smtp->message = upload_new(session->flow->sandbox);
        smtp->awaited = MESSAGE;
        decoy_session_say(session, "354 End data with <CR><LF>.<CR><LF>\r\n");
    }
}

static void take_command(struct decoy_session *session, char *verb)
{
    char *rest = line_split(verb);

    if (text_among(verb, "EHLO")) {
        decoy_session_say(
            session,
            "250-${hostname}.${domain}\r\n250-PIPELINING\r\n%s250-AUTH PLAIN LOGIN\r\n"
            "250-ENHANCEDSTATUSCODES\r\n250 8BITMIME\r\n",
            session->flow->is_tls ? "" : "250-STARTTLS\r\n");
    } else if (text_among(verb, "HELO")) {
        decoy_session_say(session, "250 ${hostname}.${domain}\r\n");
    } else if (text_among(verb, "STARTTLS") && !session->flow->is_tls) {
        decoy_session_say(session, "220 2.0.0 Ready to start TLS\r\n");
        session->start_tls = true;
    } else if (text_among(verb, "AUTH")) {
        begin_login(session, rest);
    } else if (text_among(verb, "MAIL RCPT DATA")) {
        take_envelope(session, verb, rest);
    } else if (text_among(verb, "RSET NOOP")) {
        if (text_among(verb, "RSET"))
            *(struct smtp *)session->state = (struct smtp){0};
        decoy_session_say(session, "250 2.0.0 Ok\r\n");
    } else if (text_among(verb, "QUIT")) {
        decoy_session_say(session, "221 2.0.0 Bye\r\n");
        session->done = true;
    } else {
        decoy_session_say(session, "500 5.5.2 Error: command not recognized\r\n");
    }
}

static bool step(struct decoy_session *session)
{
    struct smtp *smtp = session->state;
    char *line = decoy_session_line(session);

    if (!line)
        return false;
    if (smtp->awaited == MESSAGE) {
        take_message_line(session, line, strlen(line));
    } else if (smtp->awaited != COMMAND) {
        take_login(session, line);
    } else {
        decoy_session_command(session, line, take_command);
    }
    free(line);
    return true;
}

static void finish(struct decoy_session *session)
{
    struct upload *message = ((struct smtp *)session->state)->message;

    if (message)
        decoy_session_log(session, (struct decoy_event){.action = "error",
                                                        .detail = "the mail was not finished",
                                                        .input = message->bytes,
                                                        .input_size = message->kept,
                                                        .bytes = message->size});
    upload_free(message);
}

const struct stream_decoy smtp_decoy = {.name = "smtp",
                                        .ports = {25, 465, 587, 2525},
                                        .state_size = sizeof(struct smtp),
                                        .recognise = recognise,
                                        .greet = greet,
                                        .step = step,
                                        .finish = finish};
