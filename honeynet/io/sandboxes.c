// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's life in the decoy processes: its scenario, its open connections and its uploads. It
// reads no traffic.
#include "honeynet/io/sandboxes.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <string.h>
#include <sys/mman.h>

#include "base/os/file.h"
#include "base/stream.h"
#include "honeynet/core/warc_map.h"
#include "honeynet/core/work.h"
#include "proto/warc/recording.h"

enum {
    ASSURED_CONNECTIONS = 8, // what a sandbox may open however many the others have
    HANDOVERS_PER_SECOND = 8,
};

static int uploads_link = -1;
static size_t connections_of_all;
static void (*take_waiting)(void *context);
static void *waiting_context;

static bool is_crowded(int link)
{
    uint32_t memory[SK_MEMINFO_VARS];

    return getsockopt(link, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)}) == 0 &&
           memory[SK_MEMINFO_WMEM_ALLOC] > memory[SK_MEMINFO_SNDBUF] / 4;
}

bool decoy_hand_over(struct decoy_sandbox *sandbox, int link, const void *bytes, size_t size,
                     int fd)
{
    sandbox->handovers.burst = LIMIT_DECOY_HANDOVERS;
    sandbox->handovers.per_second = HANDOVERS_PER_SECOND;
    if (is_crowded(link) && !rate_take(&sandbox->handovers, clock_steady())) {
        errno = EAGAIN;
        return false;
    }
    return send_with_fds(link, bytes, size, &fd, 1) > 0;
}

static bool send_upload(struct decoy_sandbox *sandbox, const void *bytes, size_t size)
{
    struct error error;
    int fd = memfd_of(bytes, size, &error);
    bool sent = fd >= 0 && decoy_hand_over(sandbox, uploads_link, &sandbox->entry.id,
                                           sizeof(sandbox->entry.id), fd);

    fd_close(&fd);
    return sent;
}

void decoy_sandboxes_start(void (*take)(void *context), void *context)
{
    take_waiting = take;
    waiting_context = context;
}

void decoy_uploads_start(struct message *start)
{
    uploads_link = message_take_fd(start, "uploads");
}

bool open_connection_add(struct open_connection *open, struct decoy_sandbox *sandbox,
                         const struct ticket *ticket, size_t most)
{
    if (connections_of_all >= LIMIT_DECOY_CONNECTIONS_TOTAL)
        most = ASSURED_CONNECTIONS;
    if (sandbox->connection_count >= most) {
        struct decoy_flow flow;

        decoy_flow_begin(&flow, sandbox, ticket);
        decoy_flow_log(&flow,
                       &(struct decoy_event){.action = "error", .detail = "too many connections"});
        return false;
    }
    open->sandbox = sandbox;
    LIST_INSERT_HEAD(&sandbox->connections, open, link);
    sandbox->connection_count++;
    connections_of_all++;
    return true;
}

void open_connection_remove(struct open_connection *open)
{
    LIST_REMOVE(open, link);
    open->sandbox->connection_count--;
    connections_of_all--;
}

static void end_flows(void *context, enum reason reason)
{
    struct decoy_sandbox *sandbox = context;

    (void)reason;
    sandbox->is_being_cut = true;
    take_waiting(waiting_context);
    sandbox->is_being_cut = false;
    connections_end(sandbox, false);
    streams_abort_closing(sandbox->entry.id);
}

static void unmap_sites(struct decoy_sandbox *sandbox)
{
    if (sandbox->site_bytes)
        munmap(sandbox->site_bytes, sandbox->mapped_size);
}

static void release_archives(struct warc_map **archives)
{
    for (size_t i = 0; i < LIMIT_ARCHIVES; i++)
        warc_map_release(archives[i]);
}

static bool open_archives(const struct decoy_sandbox *sandbox, struct message *request,
                          struct warc_map **out, struct error *error)
{
    bool ok = true;
    int fd;

    for (size_t i = 0; ok && i < LIMIT_ARCHIVES && (fd = message_take_fd(request, "archive")) >= 0;
         i++) {
        ok = (out[i] = warc_map_open(fd, sandbox->archives, LIMIT_ARCHIVES, error));
        fd_close(&fd);
    }
    return ok;
}

// Only the document at the file's end is read, so large sites cost the loop nothing.
static bool load_scenario(void *context, struct message *request, struct error *error)
{
    struct decoy_sandbox *sandbox = context;
    struct seed seed;
    size_t size;

    if (!seed_parse(message_text(request, "seed"), &seed))
        return fail(error, "the request has no seed");
    work_complete(sandbox); // it may point into the old scenario
    int fd = message_take_fd(request, "decoys");
    char *file = fd_map_sealed(fd, &size, error);

    fd_close(&fd);
    if (!file)
        return false;
    const char *zero = memrchr(file, 0, size);
    json_t *scenario =
        zero ? json_loadb(zero + 1, size - (size_t)(zero + 1 - file), 0, NULL) : NULL;
    struct warc_map *archives[LIMIT_ARCHIVES] = {0};
    bool ok = open_archives(sandbox, request, archives, error) &&
              decoy_sandbox_set_scenario(sandbox, &seed, json_incref(scenario), error);

    json_decref(scenario);
    if (!ok) {
        release_archives(archives);
        munmap(file, size);
        return false;
    }
    unmap_sites(sandbox);
    release_archives(sandbox->archives);
    memcpy(sandbox->archives, archives, sizeof(archives));
    sandbox->site_bytes = file;
    sandbox->mapped_size = size;
    return true;
}

static bool attach(void *context, void *state, struct message *request, struct error *error)
{
    struct decoy_sandbox *sandbox = context;

    (void)state;
    if (message_text(request, "name") && message_text(request, "run")) {
        text_copy(sandbox->name, sizeof(sandbox->name), message_text(request, "name"));
        text_copy(sandbox->run, sizeof(sandbox->run), message_text(request, "run"));
    }
    sandbox->save_upload = send_upload;
    sandbox->warc = must_alloc(sizeof(*sandbox->warc));
    warc_file_open(sandbox->warc, request);
    return load_scenario(sandbox, request, error);
}

static void detach(void *context)
{
    struct decoy_sandbox *sandbox = context;

    connections_end(sandbox, true);
    streams_abort_closing(sandbox->entry.id);
    if (sandbox->leaves)
        leaf_cache_free(sandbox->leaves);
    warc_file_close(sandbox->warc);
    free(sandbox->warc);
    unmap_sites(sandbox);
    release_archives(sandbox->archives);
    decoy_sandbox_clear(sandbox);
}

const struct sandbox_hooks decoy_sandbox_hooks = {
    .size = sizeof(struct decoy_sandbox),
    .attach = attach,
    .set_policy = load_scenario,
    .end_flows = end_flows,
    .detach = detach,
};
