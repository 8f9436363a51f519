// SPDX-License-Identifier: BSD-3-Clause
// git over SSH: the commands git-upload-pack and git-receive-pack, over a sandbox's channel.
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#include "honeynet/decoys/table.h"
#include "honeynet/git/protocol.h"

enum {
    FATAL = 128
};

struct job {
    char path[GIT_NAME_SIZE];
    struct git_fetch fetch;
    struct git_push push;
    struct upload *upload; // all that a pushing client sends; NULL in a fetch
    size_t pack_at;
    EVP_MD_CTX *hash; // of the pack so far
    const char *not_kept;
};

static void fail_fatally(struct channel *channel, const char *cause)
{
    evbuffer_add_printf(channel->err, "fatal: %s\n", cause);
    channel->exited = true;
    channel->status = FATAL;
}

static bool begin(struct channel *channel)
{
    struct job *job = channel->state;
    char service[16], given[2 * GIT_NAME_SIZE];
    const struct repository *repository;

    if (sscanf(channel->command, "git%*1[- ]%15[a-z]-pack%*[ '\"]%399[^'\"]", service, given) !=
            2 ||
        !text_among(service, "upload receive"))
        return false;
    repository_path(given, job->path);
    channel->flow->service = "git";
    if (text_is(service, "receive")) {
        job->upload = upload_new(channel->flow->sandbox);
        job->hash = EVP_MD_CTX_new();
        INVARIANT(job->hash && EVP_DigestInit_ex(job->hash, EVP_sha1(), NULL));
    }
    repository = (job->upload ? repository_to_write : repository_to_read)(channel->flow, job->path);
    if (repository || job->upload)
        git_advertise(channel->flow->sandbox, repository ? repository : &(struct repository){0},
                      job->upload, channel->out);
    else
        fail_fatally(channel, "out of memory");
    return true;
}

static void consume(struct channel *channel, size_t size)
{
    struct job *job = channel->state;

    if (job->upload)
        upload_add(job->upload, buffer_bytes(channel->in), size);
    evbuffer_drain(channel->in, size);
}

static void take_lines(struct channel *channel)
{
    struct job *job = channel->state;

    while (!job->fetch.is_over && !job->push.has_commands && !channel_is_full(channel)) {
        size_t size = evbuffer_get_length(channel->in);
        struct cursor input = cursor_of(buffer_bytes(channel->in), size);
        char *line = packet_take(&input);

        if (!line) {
            if (!input.failed || channel->input_ended)
                fail_fatally(channel, input.failed ? "the remote end hung up unexpectedly"
                                                   : "protocol error: bad line length");
            return;
        }
        consume(channel, size - input.left);
        if (job->upload) {
            git_push_take(&job->push, line);
            job->pack_at = job->upload->size;
        } else {
            git_fetch_take(&job->fetch, channel->flow->sandbox, line, channel->out);
        }
        free(line);
    }
}

// A pack ends with the hash of all before, so its end can be found whatever its size. Those last
// bytes wait in the input until then.
static bool take_pack(struct channel *channel)
{
    struct job *job = channel->state;
    size_t size = evbuffer_get_length(channel->in);
    uint8_t checksum[ID_BYTES];
    EVP_MD_CTX *copy;

    if (size < ID_BYTES)
        return false;
    copy = EVP_MD_CTX_new();
    INVARIANT(copy && EVP_DigestUpdate(job->hash, buffer_bytes(channel->in), size - ID_BYTES) &&
              EVP_MD_CTX_copy_ex(copy, job->hash) && EVP_DigestFinal_ex(copy, checksum, NULL));
    EVP_MD_CTX_free(copy);
    consume(channel, size - ID_BYTES);
    if (memcmp(buffer_bytes(channel->in), checksum, ID_BYTES) != 0)
        return false;
    consume(channel, ID_BYTES);
    return true;
}

static void run(struct channel *channel)
{
    struct job *job = channel->state;

    take_lines(channel);
    channel->exited |= job->fetch.is_over || (job->push.has_commands && job->push.count == 0);
    if (channel->exited || !job->push.has_commands)
        return;
    if (!job->push.has_pack || take_pack(channel)) {
        struct cursor pack = cursor_of(job->upload->bytes, job->upload->kept);

        cursor_skip(&pack, upload_whole(job->upload) ? job->pack_at : SIZE_MAX);
        job->not_kept =
            git_push_finish(&job->push, channel->flow,
                            repository_to_write(channel->flow, job->path), pack, channel->out);
        channel->exited = true;
    } else if (channel->input_ended) {
        fail_fatally(channel, "early EOF");
    }
}

static void finish(struct channel *channel)
{
    struct job *job = channel->state;
    struct decoy_event event = {.action = "command"};
    char *name = NULL, *faked = NULL;

    if (job->push.count > 0) {
        consume(channel, evbuffer_get_length(channel->in));
        name = must_format("%s/%s %s", channel->flow->host, job->path, job->push.commands->ref);
        if (channel->exited && channel->status == 0)
            faked = must_format("git push to %s%s%s", name, job->not_kept ? NOT_KEPT : "",
                                job->not_kept ? job->not_kept : "");
        event = upload_event(job->upload, name, faked);
    } else if (job->fetch.sent_pack) {
        event.faked = faked = must_format("git clone of %s/%s", channel->flow->host, job->path);
    }
    event.request = channel->command;
    event.user = channel->user;
    decoy_flow_log(channel->flow, &event);
    git_fetch_clear(&job->fetch, channel->flow->sandbox);
    upload_free(job->upload);
    EVP_MD_CTX_free(job->hash);
    free(job->push.commands);
    free(name);
    free(faked);
}

const struct channel_decoy git_channel_decoy = {sizeof(struct job), begin, run, finish};
