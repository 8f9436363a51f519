// SPDX-License-Identifier: BSD-3-Clause
// An open mail relay (RFC 5321) that takes a sandbox's mail and delivers none.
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

static void greet(struct talk *talk)
{
    talk_say(talk, "220 ${hostname}.${domain} ESMTP Postfix (Ubuntu)\r\n");
}

static void take_login(struct talk *talk, const char *encoded)
{
    struct smtp *smtp = talk->state;
    enum awaited awaited = smtp->awaited;
    size_t size;
    char *text = base64_decode(encoded, &size);
    const char *password = text;

    smtp->awaited = COMMAND;
    if (text &&
        awaited == PLAIN_LOGIN) { // an identity, the user and the password, with NULs between
        const char *user = text + size_min(strlen(text) + 1, size);

        text_copy(smtp->user, sizeof(smtp->user), user);
        password = user + size_min(strlen(user) + 1, (size_t)(text + size - user));
    }
    if (!text) {
        talk_say(talk, "535 5.7.8 Error: authentication failed: bad protocol / cancel\r\n");
        talk_note(talk, (struct note){.action = "error", .detail = "a login is not Base64"});
    } else if (awaited == USER_NAME) {
        text_copy(smtp->user, sizeof(smtp->user), text);
        buffer_text(talk->out, "334 UGFzc3dvcmQ6\r\n");
        smtp->awaited = PASSWORD;
    } else {
        talk_say(talk, "235 2.7.0 Authentication successful\r\n");
        talk_note_login(talk, smtp->user, password);
    }
    free(text);
}

static void begin_login(struct talk *talk, char *mechanism)
{
    struct smtp *smtp = talk->state;
    const char *first = line_split(mechanism);

    if (!text_among(mechanism, "PLAIN LOGIN")) {
        talk_say(talk,
                 "535 5.7.8 Error: authentication failed: Invalid authentication mechanism\r\n");
        return;
    }
    smtp->awaited = text_among(mechanism, "PLAIN") ? PLAIN_LOGIN : USER_NAME;
    if (*first)
        take_login(talk, first);
    else
        buffer_text(talk->out, smtp->awaited == USER_NAME ? "334 VXNlcm5hbWU6\r\n" : "334 \r\n");
}

static void take_message_line(struct talk *talk, const char *line, size_t size)
{
    struct smtp *smtp = talk->state;
    char id[11], *faked;

    if (!text_is(line, ".")) {
        upload_add(smtp->message, line + (line[0] == '.'), size - (line[0] == '.'));
        upload_add(smtp->message, "\r\n", 2);
        return;
    }
    faked = must_format("mail to %s", smtp->recipient);
    talk_say(talk, "250 2.0.0 Ok: queued as %s\r\n", fresh_id(ALPHABET_DIGITS "ABCDEF", id, 10));
    talk_note(talk, note_of_upload(smtp->message, faked, faked));
    free(faked);
    upload_free(smtp->message);
    *smtp = (struct smtp){0};
}

static void take_envelope(struct talk *talk, const char *verb, const char *rest)
{
    struct smtp *smtp = talk->state;

    if (text_among(verb, "MAIL") && !bytes_start(rest, strlen(rest), "FROM:")) {
        talk_say(talk, "501 5.5.4 Syntax: MAIL FROM:<address>\r\n");
    } else if (text_among(verb, "MAIL")) {
        smtp->has_sender = true;
        talk_say(talk, "250 2.1.0 Ok\r\n");
    } else if (text_among(verb, "RCPT") && !smtp->has_sender) {
        talk_say(talk, "503 5.5.1 Error: need MAIL command\r\n");
    } else if (text_among(verb, "RCPT") && !bytes_start(rest, strlen(rest) - (*rest != 0), "TO:")) {
        talk_say(talk, "501 5.5.4 Syntax: RCPT TO:<address>\r\n");
    } else if (text_among(verb, "RCPT")) {
        if (!smtp->recipient[0])
            text_copy(smtp->recipient, sizeof(smtp->recipient), rest + 3);
        talk_say(talk, "250 2.1.5 Ok\r\n");
    } else if (!smtp->recipient[0]) {
        talk_say(talk, "503 5.5.1 Error: need RCPT command\r\n");
    } else {
        smtp->message = upload_new(talk->visit->realm);
        smtp->awaited = MESSAGE;
        talk_say(talk, "354 End data with <CR><LF>.<CR><LF>\r\n");
    }
}

static void take_command(struct talk *talk, char *verb)
{
    char *rest = line_split(verb);

    if (text_among(verb, "EHLO")) {
        talk_say(talk,
                 "250-${hostname}.${domain}\r\n250-PIPELINING\r\n%s250-AUTH PLAIN LOGIN\r\n"
                 "250-ENHANCEDSTATUSCODES\r\n250 8BITMIME\r\n",
                 talk->visit->secure ? "" : "250-STARTTLS\r\n");
    } else if (text_among(verb, "HELO")) {
        talk_say(talk, "250 ${hostname}.${domain}\r\n");
    } else if (text_among(verb, "STARTTLS") && !talk->visit->secure) {
        talk_say(talk, "220 2.0.0 Ready to start TLS\r\n");
        talk->start_tls = true;
    } else if (text_among(verb, "AUTH")) {
        begin_login(talk, rest);
    } else if (text_among(verb, "MAIL RCPT DATA")) {
        take_envelope(talk, verb, rest);
    } else if (text_among(verb, "RSET NOOP")) {
        if (text_among(verb, "RSET"))
            *(struct smtp *)talk->state = (struct smtp){0};
        talk_say(talk, "250 2.0.0 Ok\r\n");
    } else if (text_among(verb, "QUIT")) {
        talk_say(talk, "221 2.0.0 Bye\r\n");
        talk->done = true;
    } else {
        talk_say(talk, "500 5.5.2 Error: command not recognized\r\n");
    }
}

static bool step(struct talk *talk)
{
    struct smtp *smtp = talk->state;
    char *line = talk_line(talk);

    if (!line)
        return false;
    if (smtp->awaited == MESSAGE) {
        take_message_line(talk, line, strlen(line));
    } else if (smtp->awaited != COMMAND) {
        take_login(talk, line);
    } else {
        talk_command(talk, line, take_command);
    }
    free(line);
    return true;
}

static void finish(struct talk *talk)
{
    struct upload *message = ((struct smtp *)talk->state)->message;

    if (message)
        talk_note(talk, (struct note){.action = "error",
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
