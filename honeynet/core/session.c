// SPDX-License-Identifier: BSD-3-Clause
// Drives a stream decoy over a sandbox's bytes, within bounds, and searches them for honeytokens.
#include "honeynet/core/session.h"

#include <stdlib.h>

#include "base/turns.h"

enum {
    OUTPUT_ENOUGH = 32768
};

struct decoy_session *decoy_session_new(const struct stream_decoy *decoy, struct decoy_flow *flow,
                                        struct evbuffer *in, struct evbuffer *out)
{
    struct decoy_session *session = must_alloc(sizeof(*session));

    *session = (struct decoy_session){.decoy = decoy, .flow = flow, .in = in, .out = out};
    session->state = must_alloc(decoy->state_size + 1);
    flow->service = decoy->name;
    if (decoy->recognise || decoy->greet)
        flow->app_proto = decoy->name;
    return session;
}

void decoy_session_free(struct decoy_session *session)
{
    if (!session)
        return;
    if (session->decoy->finish)
        session->decoy->finish(session);
    if (!session->done && evbuffer_get_length(session->in) > 0)
        decoy_session_fail(session, "the client left in the middle of a message");
    free(session->state);
    free(session);
}

static bool output_full(const struct decoy_session *session)
{
    return evbuffer_get_length(session->out) > OUTPUT_ENOUGH ||
           (session->data.out && evbuffer_get_length(session->data.out) > OUTPUT_ENOUGH);
}

bool decoy_session_run(struct decoy_session *session)
{
    size_t size = evbuffer_get_length(session->in);
    bool output_is_full = false;

    session->cut_short = false;
    if (size > session->scanned)
        decoy_flow_scan(session->flow, &session->scan, buffer_bytes(session->in) + session->scanned,
                        size - session->scanned, NULL);
    while (!session->done && !session->start_tls && !session->data.done && !session->cut_short &&
           !(output_is_full = output_full(session))) {
        if (session->decoy->step(session)) {
            session->cut_short = session->takes_turns && turn_is_over();
            continue;
        }
        if (!session->done && evbuffer_get_length(session->in) > LIMIT_DECOY_MESSAGE_BYTES)
            decoy_session_fail(session, "a message is too long");
        break;
    }
    session->scanned = session->start_tls ? 0 : evbuffer_get_length(session->in);
    return output_is_full;
}

char *decoy_session_line(struct decoy_session *session)
{
    size_t size;
    char *line = evbuffer_readln(session->in, &size, EVBUFFER_EOL_CRLF);

    // A NUL would hide the rest of the line from the record.
    for (size_t i = 0; line && i < size; i++)
        if (line[i] == '\0')
            line[i] = '?';
    return line;
}

void decoy_session_command(struct decoy_session *session, const char *line,
                           void (*take)(struct decoy_session *session, char *line))
{
    char *copy = must_strdup(line);

    take(session, copy);
    // In SMTP and FTP, a reply that begins with 4 or 5 is an error.
    if (session->response[0])
        decoy_session_log(session, (struct decoy_event){.action = "command",
                                                        .request = line,
                                                        .failed = session->response[0] == '4' ||
                                                                  session->response[0] == '5'});
    free(copy);
}

char *line_split(char *line)
{
    char *rest = line + strcspn(line, " ");

    if (*rest)
        *rest++ = '\0';
    return rest + strspn(rest, " ");
}

void decoy_session_say(struct decoy_session *session, const char *format, ...)
{
    struct evbuffer *said = buffer_create();
    va_list arguments;

    va_start(arguments, format);
    decoy_flow_vprint(session->flow, said, format, arguments);
    va_end(arguments);
    if (!session->response[0]) {
        memset(session->response, 0, sizeof(session->response));
        evbuffer_copyout(said, session->response, sizeof(session->response) - 1);
        session->response[strcspn(session->response, "\r\n")] = '\0';
    }
    evbuffer_add(session->out, buffer_bytes(said), evbuffer_get_length(said));
    buffer_destroy(said);
}

void decoy_session_log(struct decoy_session *session, struct decoy_event event)
{
    if (!event.response)
        event.response = session->response;
    decoy_flow_log(session->flow, &event);
    session->response[0] = '\0';
}

void decoy_session_log_login(struct decoy_session *session, const char *user, const char *password)
{
    char *login = must_format("login as %.64s", user);

    decoy_session_log(session, (struct decoy_event){.action = "login",
                                                    .request = login,
                                                    .faked = login,
                                                    .user = user,
                                                    .password = password});
    free(login);
}

void decoy_session_fail(struct decoy_session *session, const char *detail)
{
    decoy_session_log(session, (struct decoy_event){.action = "error",
                                                    .detail = detail,
                                                    .input = buffer_bytes(session->in),
                                                    .input_size = evbuffer_get_length(session->in),
                                                    .bytes = evbuffer_get_length(session->in)});
    session->done = true;
}
