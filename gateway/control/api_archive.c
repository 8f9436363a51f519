// SPDX-License-Identifier: BSD-3-Clause
// The routes that search the files of the past: one sandbox's lines, and its receipt. The reading
// is done off the loop.
#include <event2/buffer.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/event_json.h"
#include "control/api.h"
#include "control/background.h"
#include "control/journal.h"
#include "control/log_file.h"
#include "control/receipt.h"
#include "control/spools.h"

struct search {
    struct api_call *call;
    struct bufferevent *connection;
    char *name;
    char *needle;
    FILE **files; // the oldest first
    size_t count;
    char *found; // the last line with the needle
    FILE *out;
};

static size_t searches;

static void search_free(void *context)
{
    struct search *search = context;

    for (size_t i = 0; i < search->count; i++)
        fclose(search->files[i]);
    if (search->connection)
        server_hang_up(search->connection, false);
    free(search->files);
    free(search->name);
    free(search->needle);
    free(search->found);
    free(search);
    searches--;
}

static void find_last(void *context)
{
    struct search *search = context;
    char *line = NULL;
    size_t room = 0;

    for (size_t i = search->count; !search->found && i-- > 0;) {
        for (ssize_t size; (size = getline(&line, &room, search->files[i])) > 0;) {
            if (line[size - 1] == '\n' && strstr(line, search->needle)) {
                free(search->found);
                search->found = must_strdup(line);
            }
        }
    }
    free(line);
}

// Takes `needle`.
static void search_start(const struct request_view *request, const char *file, char *needle,
                         background_fn *done)
{
    if (searches == LIMIT_LOG_SEARCHES) {
        free(needle);
        reply_fail(request->reply, 429, "%d searches are running already", LIMIT_LOG_SEARCHES);
        return;
    }
    struct search *search = must_alloc(sizeof(*search));
    int *fds = log_file_open_all(file, &search->count);

    searches++;
    search->call = request->call;
    search->name = must_strdup(request->name);
    search->needle = needle;
    search->files = must_alloc((search->count + 1) * sizeof(FILE *));
    for (size_t i = 0; i < search->count; i++) {
        search->files[i] = fdopen(fds[i], "r");
        INVARIANT(search->files[i]);
    }
    free(fds);
    background_run(find_last, done, search);
}

static void on_receipt(void *context)
{
    struct search *search = context;

    if (search->found)
        api_call_send(search->call, 200, "application/json", search->found);
    else
        reply_fail(api_call_reply(search->call), 404, "there is no receipt for '%s'", search->name);
    search_free(search);
}

// Quotation marks in a value are escaped once more than these, so no label can match either needle.
void api_receipt(const struct request_view *request)
{
    search_start(request, RECEIPTS_FILE,
                 must_format("\"payload\":\"{\\\"sandbox\\\":\\\"%s\\\"", request->name),
                 on_receipt);
}

static void copy_lines(void *context)
{
    struct search *search = context;
    uint64_t id = ledger_line_id(search->found, strlen(search->found));
    char *line = NULL;
    size_t room = 0;

    for (size_t i = 0; i < search->count; i++) {
        rewind(search->files[i]);
        for (ssize_t size;
             !ferror(search->out) && (size = getline(&line, &room, search->files[i])) > 0;) {
            if (line[size - 1] == '\n' && ledger_line_id(line, (size_t)size) == id)
                fwrite(line, 1, (size_t)size, search->out);
        }
    }
    free(line);
    fclose(search->out);
}

static void on_last_line(void *context)
{
    struct search *search = context;
    struct timeval patience = {.tv_sec = LIMIT_API_IDLE_SECONDS};

    if (!search->found) {
        reply_fail(api_call_reply(search->call), 404, "the log has nothing about '%s'",
                   search->name);
        search_free(search);
        return;
    }
    search->connection = api_call_stream(search->call, "application/x-ndjson");
    bufferevent_disable(search->connection, EV_READ | EV_WRITE);
    struct evbuffer *head = bufferevent_get_output(search->connection);
    int fd = fcntl(bufferevent_getfd(search->connection), F_DUPFD_CLOEXEC, 0);

    search->out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!search->out) {
        fd_close(&fd);
        search_free(search);
        return;
    }
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    fwrite(evbuffer_pullup(head, -1), 1, evbuffer_get_length(head), search->out);
    background_run(copy_lines, search_free, search);
}

void api_export(const struct request_view *request)
{
    spools_drain();
    journal_flush();
    search_start(request, JOURNAL_FILE,
                 must_format(",\"sallyport\":{\"v\":%d,\"sandbox\":\"%s\"", EVENT_FORMAT_VERSION,
                             request->name),
                 on_last_line);
}
