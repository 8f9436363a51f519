// SPDX-License-Identifier: BSD-3-Clause
// A Redis server (RESP 2 and 3): reads a sandbox's commands, queues those of a MULTI, and records.
#include <stdlib.h>

#include "honeynet/decoys/database/redis_command.h"
#include "honeynet/decoys/table.h"

enum {
    WORDS_MAX = 1024
};

struct redis {
    int database;
    bool is_resp3;
    struct evbuffer *queue; // after MULTI: the commands, as arrays
    size_t queued;
    bool is_doomed; // one could not be queued
    bool is_executing;
};

static bool recognise(const uint8_t *bytes, size_t size)
{
    return (size >= 2 && bytes[0] == '*' && bytes[1] >= '1' && bytes[1] <= '9') ||
           bytes_start(bytes, size, "PING\r") || bytes_start(bytes, size, "PING\n");
}

// A marker, a number and CRLF. The cursor fails if they have not all come; -1 if they are wrong.
static long take_length(struct cursor *input, uint8_t marker)
{
    long length = 0;
    uint8_t byte = cursor_u8(input);

    if (byte != marker)
        return -1;
    while ((byte = cursor_u8(input)) >= '0' && byte <= '9' && length <= LIMIT_DECOY_MESSAGE_BYTES)
        length = length * 10 + (byte - '0');
    return byte == '\r' && cursor_u8(input) == '\n' ? length : -1;
}

// These two return the text that the words point into, to free; or NULL.
static char *take_array(struct decoy_session *session, struct evbuffer *from,
                        struct redis_words *words)
{
    const uint8_t *bytes = buffer_bytes(from);
    struct cursor input = cursor_of(bytes, evbuffer_get_length(from));
    long count = take_length(&input, '*'), size = count > WORDS_MAX ? -1 : count;
    char *text;

    for (long i = 0; size >= 0 && i < count && (size = take_length(&input, '$')) >= 0; i++)
        redis_insert(
            words, words->count,
            (struct redis_word){(const char *)cursor_take(&input, (size_t)size + 2), (size_t)size});
    if (input.failed)
        return NULL;
    if (size < 0) {
        decoy_session_say(session, "-ERR Protocol error: invalid multibulk length\r\n");
        decoy_session_fail(session, "a command is malformed, or too long");
        return NULL;
    }
    text = must_alloc((size_t)(input.at - bytes));
    for (struct redis_word *word = words->at; word && word < words->at + words->count; word++)
        word->bytes = memcpy(text + (word->bytes - (const char *)bytes), word->bytes, word->size);
    evbuffer_drain(from, (size_t)(input.at - bytes));
    return text;
}

static char *take_inline(struct decoy_session *session, struct redis_words *words)
{
    char *text = decoy_session_line(session);

    for (char *word = text, *next; word && *word && words->count < WORDS_MAX; word = next) {
        next = line_split(word);
        redis_insert(words, words->count, (struct redis_word){word, strlen(word)});
    }
    return text;
}

// NULL, after sending the error, if the command cannot be run.
static const struct redis_verb *find_verb(struct redis_command *command)
{
    const struct redis_verb *const tables[] = {redis_key_verbs, redis_collection_verbs,
                                               redis_server_verbs};
    const struct redis_verb *found = NULL;
    char name[132], *error;

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct redis_verb *verb = tables[i]; verb->names && !found; verb++)
            if (redis_is(command, verb->names))
                found = verb;
    if (found && command->words.count > found->arguments)
        return found;
    text_printable(name, sizeof(name), command->words.at->bytes, command->words.at->size);
    error = must_format(found ? "ERR wrong number of arguments for '%s' command"
                              : "ERR unknown command '%s', with args beginning with: ",
                        name);
    redis_say_error(command, error);
    free(error);
    return NULL;
}

static void run_verb(struct redis_command *command, const struct redis_verb *verb)
{
    struct redis_value *value = &command->value;

    if (verb->type)
        redis_load(command, redis_argument(command, 1), value);
    if (value->type && value->type != verb->type) {
        redis_say_error(command,
                        "WRONGTYPE Operation against a key holding the wrong kind of value");
    } else {
        if (value->type)
            command->faked = "the value of a Redis key";
        if (verb->type > REDIS_STRING)
            value->type = verb->type;
        verb->run(command);
    }
    redis_value_free(value);
}

static void end_queue(struct decoy_session *session)
{
    struct redis *redis = session->state;

    if (redis->queue)
        decoy_sandbox_release(session->flow->sandbox, LIMIT_REDIS_VALUE_BYTES);
    buffer_destroy(redis->queue);
    *redis = (struct redis){.database = redis->database, .is_resp3 = redis->is_resp3};
}

static void enqueue(struct redis_command *command)
{
    struct redis *redis = command->session->state;

    if (!redis->is_doomed) {
        evbuffer_add_printf(redis->queue, "*%zu\r\n", command->words.count);
        for (size_t i = 0; i < command->words.count; i++) {
            evbuffer_add_printf(redis->queue, "$%zu\r\n", command->words.at[i].size);
            evbuffer_add(redis->queue, command->words.at[i].bytes, command->words.at[i].size);
            buffer_text(redis->queue, "\r\n");
        }
    }
    redis->queued++;
    if (evbuffer_get_length(redis->queue) > LIMIT_REDIS_VALUE_BYTES)
        redis_say_error(command, REDIS_OUT_OF_MEMORY);
    else
        decoy_session_say(command->session, "+QUEUED\r\n");
}

static void run_transaction_verb(struct redis_command *command)
{
    struct decoy_session *session = command->session;
    struct redis *redis = session->state;

    if (redis_is(command, "MULTI")) {
        if (redis->queue ||
            !decoy_sandbox_reserve(session->flow->sandbox, LIMIT_REDIS_VALUE_BYTES)) {
            redis_say_error(command, redis->queue ? "ERR MULTI calls can not be nested"
                                                  : REDIS_OUT_OF_MEMORY);
            return;
        }
        redis->queue = buffer_create();
        redis_say_ok(command);
    } else if (!redis->queue) {
        redis_say_error(command, redis_is(command, "EXEC") ? "ERR EXEC without MULTI"
                                                           : "ERR DISCARD without MULTI");
    } else if (redis_is(command, "DISCARD")) {
        end_queue(session);
        redis_say_ok(command);
    } else if (redis->is_doomed) {
        end_queue(session);
        redis_say_error(command, "EXECABORT Transaction discarded because of previous errors.");
    } else {
        redis_say_count(command, '*', redis->queued);
        redis->is_executing = true;
        command->faked = "a Redis transaction";
    }
}

static void record(const struct redis_command *command)
{
    size_t count = command->words.count,
           auth = redis_is(command, "HELLO") ? redis_option(command, 2, "AUTH") : 0;
    struct evbuffer *line;

    if (auth || (redis_is(command, "AUTH") && count > 1)) {
        decoy_session_log_login(command->session,
                                auth        ? redis_argument(command, auth)
                                : count > 2 ? redis_argument(command, 1)
                                            : "default",
                                redis_argument(command, auth ? auth + 1 : count - 1));
        return;
    }
    line = buffer_create();
    for (size_t i = 0; i < count; i++)
        evbuffer_add_printf(line, "%s%s", i ? " " : "", redis_argument(command, i));
    evbuffer_add(line, "", 1);
    decoy_session_log(command->session,
                      (struct decoy_event){.action = "command",
                                           .request = (const char *)buffer_bytes(line),
                                           .faked = command->failed ? NULL : command->faked,
                                           .failed = command->failed});
    buffer_destroy(line);
}

static void run(struct redis_command *command)
{
    struct redis *redis = command->session->state;
    bool was_queued = redis->is_executing;
    const struct redis_verb *verb;

    if (redis_is(command, "MULTI EXEC DISCARD")) {
        run_transaction_verb(command);
    } else {
        if ((verb = find_verb(command)) && redis->queue && !was_queued)
            enqueue(command);
        else if (verb)
            run_verb(command, verb);
        redis->is_doomed |= redis->queue && command->failed;
    }
    redis->database = command->database;
    redis->is_resp3 = command->is_resp3;
    // A queued command was recorded when it came, and is again only if it fails.
    if (!was_queued || command->failed)
        record(command);
    command->session->response[0] = '\0';
}

static bool step(struct decoy_session *session)
{
    struct redis *redis = session->state;
    struct redis_command command = {
        .session = session, .database = redis->database, .is_resp3 = redis->is_resp3};
    char *text;

    if (redis->is_executing && evbuffer_get_length(redis->queue) == 0)
        end_queue(session);
    if (redis->is_executing || *buffer_bytes(session->in) == '*')
        text =
            take_array(session, redis->is_executing ? redis->queue : session->in, &command.words);
    else
        text = take_inline(session, &command.words);
    bool took = text;

    if (took && command.words.count > 0)
        run(&command);
    free(command.words.at);
    free(text);
    return took;
}

const struct stream_decoy redis_decoy = {.name = "redis",
                                         .ports = {6379, 6380},
                                         .state_size = sizeof(struct redis),
                                         .recognise = recognise,
                                         .step = step,
                                         .finish = end_queue};
