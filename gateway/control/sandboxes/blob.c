// SPDX-License-Identifier: BSD-3-Clause
// Keeps sealed files in memory by the digest of what they were made from.
#include "control/sandboxes/blob.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/limit.h"
#include "base/os/file.h"
#include "control/background.h"
#include "control/sandboxes/compile_queue.h"
#include "policy/load/compile.h"
#include "policy/load/indexer.h"

enum {
    // The last close frees the pages, which for more than this takes longer than starting a thread.
    SLOW_CLOSE_BYTES = 256 << 10,
    BUCKETS = 1024,
    // So that a policy with no new archive always finds a thread.
    INDEXERS = COMPILE_THREADS - 1,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct blob *buckets[BUCKETS];
static uint64_t archive_bytes, archive_bytes_most;
static const uint8_t *being_indexed[INDEXERS]; // digests, or NULL

static struct blob **bucket_of(const uint8_t digest[DIGEST_SIZE])
{
    return &buckets[load_be32(digest) % BUCKETS];
}

// Takes a reference to the blob with this digest. If there is none, `fresh` becomes it; it may be
// NULL. An image is never taken for other bytes that equal its text.
static struct blob *share(const uint8_t digest[DIGEST_SIZE], bool is_image, struct blob *fresh)
{
    pthread_mutex_lock(&lock);
    struct blob *blob = *bucket_of(digest);

    while (blob && (memcmp(blob->digest, digest, DIGEST_SIZE) != 0 || !blob->source == is_image))
        blob = blob->next;
    if (!blob && fresh) {
        fresh->next = *bucket_of(digest);
        blob = *bucket_of(digest) = fresh;
    }
    if (blob)
        blob->references++;
    pthread_mutex_unlock(&lock);
    return blob;
}

// False, and nothing is charged, if there is no room.
static bool charge_archive(int64_t bytes)
{
    pthread_mutex_lock(&lock);
    bool fits = archive_bytes + (uint64_t)bytes <= archive_bytes_most;

    archive_bytes += fits ? (uint64_t)bytes : 0;
    pthread_mutex_unlock(&lock);
    return fits;
}

static void blob_free(struct blob *blob)
{
    charge_archive(-(int64_t)blob->archive_bytes);
    fd_close(&blob->fd);
    free(blob->source);
    free(blob);
}

// Takes fd and source. Another thread may have made the same blob meanwhile.
static struct blob *add(const uint8_t digest[DIGEST_SIZE], int fd, char *source, uint64_t charged)
{
    struct blob *fresh = must_alloc(sizeof(*fresh));

    *fresh = (struct blob){.fd = fd, .source = source, .archive_bytes = charged};
    memcpy(fresh->digest, digest, DIGEST_SIZE);
    struct blob *blob = fd < 0 ? NULL : share(digest, source != NULL, fresh);

    if (blob != fresh)
        blob_free(fresh);
    return blob;
}

struct blob *blob_new(const void *bytes, size_t size, struct error *error)
{
    uint8_t digest[DIGEST_SIZE];
    struct blob *blob = share(SHA256(bytes, size, digest), false, NULL);

    return blob ? blob : add(digest, memfd_of(bytes, size, error), NULL, 0);
}

struct blob *blob_of_policy(const json_t *text, struct error *error)
{
    const char *bytes = json_string_value(text);
    size_t size = json_string_length(text);
    uint8_t digest[DIGEST_SIZE];
    struct blob *blob = share(SHA256((const uint8_t *)bytes, size, digest), true, NULL);

    if (blob)
        return blob;
    char *source = json_dumps(text, JSON_ENCODE_ANY);

    INVARIANT(source);
    return add(digest, policy_compile_to_fd(bytes, size, "policy", error), source, 0);
}

// A file is known by its identity and its times, since hashing it would cost each sandbox a read of
// all of it. The function is not that of the other blobs, so no sender's bytes have its digest.
static void identify(const struct stat *file, uint8_t digest[DIGEST_SIZE])
{
    const int64_t facts[] = {(int64_t)file->st_dev, (int64_t)file->st_ino, file->st_size,
                             file->st_mtim.tv_sec,  file->st_mtim.tv_nsec, file->st_ctim.tv_sec,
                             file->st_ctim.tv_nsec};

    INVARIANT(EVP_Digest(facts, sizeof(facts), digest, NULL, EVP_sha512_256(), NULL));
}

void blob_limit_archives(uint64_t megabytes)
{
    archive_bytes_most = megabytes << 20;
}

// NULL if that file is being indexed, or as many files are as may be.
static const uint8_t **claim_indexer(const uint8_t digest[DIGEST_SIZE])
{
    const uint8_t **place = NULL;
    bool is_taken = false;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < INDEXERS; i++) {
        if (!being_indexed[i])
            place = &being_indexed[i];
        else
            is_taken |= memcmp(being_indexed[i], digest, DIGEST_SIZE) == 0;
    }
    if (place && !is_taken)
        *place = digest;
    pthread_mutex_unlock(&lock);
    return is_taken ? NULL : place;
}

// The indexer is told the room that is left, so that it stops there and not at a gigabyte.
static struct blob *index_archive(int warc, const uint8_t digest[DIGEST_SIZE], struct error *error)
{
    pthread_mutex_lock(&lock);
    uint64_t room = size_min(archive_bytes_most - archive_bytes, LIMIT_ARCHIVE_BYTES);
    pthread_mutex_unlock(&lock);

    int fd = indexer_run(warc, room, error);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);

    if (fd >= 0 && charge_archive(size))
        return add(digest, fd, NULL, (uint64_t)size);
    if (fd >= 0 || (room < LIMIT_ARCHIVE_BYTES && strstr(error->text, "it unpacks to more than")))
        fail(error,
             "it does not fit beside the archives in use; detach their sandboxes, or raise "
             "archives_megabytes (%llu) in the gateway's configuration",
             (unsigned long long)(archive_bytes_most >> 20));
    fd_close(&fd);
    return NULL;
}

struct blob *blob_of_archive(int warc, struct error *error)
{
    uint8_t digest[DIGEST_SIZE];
    struct stat file;

    INVARIANT(fstat(warc, &file) == 0);
    identify(&file, digest);

    struct blob *blob = share(digest, false, NULL);

    if (blob)
        return blob;
    // Outside the queue nobody could be woken, so no place is taken.
    const uint8_t **place = compile_queue_is_own_thread() ? claim_indexer(digest) : NULL;

    if (!place && compile_queue_put_off()) {
        fail(error, "it waits for an indexer");
        return NULL;
    }
    if (!(blob = share(digest, false, NULL)))
        blob = index_archive(warc, digest, error);
    if (place) {
        pthread_mutex_lock(&lock);
        *place = NULL;
        pthread_mutex_unlock(&lock);
        compile_queue_wake_others();
    }
    return blob;
}

void blob_release(struct blob *blob)
{
    if (!blob)
        return;
    struct blob **at = bucket_of(blob->digest);

    pthread_mutex_lock(&lock);
    bool is_last = --blob->references == 0;

    while (is_last && *at != blob)
        at = &(*at)->next;
    if (is_last)
        *at = blob->next;
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    if (lseek(blob->fd, 0, SEEK_END) > SLOW_CLOSE_BYTES)
        background_close(&blob->fd);
    blob_free(blob);
}
