// SPDX-License-Identifier: BSD-3-Clause
// Collects and hashes an upload, without looking into it.
#include "honeynet/core/upload.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/text.h"

enum {
    DISK_BLOCK = 4096 // what the smallest file costs
};

struct upload *upload_new(struct decoy_sandbox *sandbox)
{
    struct upload *upload = must_alloc(sizeof(*upload));

    *upload = (struct upload){.sandbox = sandbox, .bytes = must_alloc(1), .hash = EVP_MD_CTX_new()};
    INVARIANT(upload->hash && EVP_DigestInit_ex(upload->hash, EVP_sha256(), NULL));
    return upload;
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    decoy_sandbox_release(upload->sandbox, upload->room);
    EVP_MD_CTX_free(upload->hash);
    free(upload->bytes);
    free(upload);
}

static bool make_room(struct upload *upload, size_t needed)
{
    size_t room = size_min(needed + needed / 4, LIMIT_UPLOAD_BYTES);

    if (needed <= upload->room)
        return true;
    if (needed > room || !decoy_sandbox_reserve(upload->sandbox, room - upload->room))
        return false;
    upload->bytes = must_resize(upload->bytes, room + 1, 1);
    upload->room = room;
    return true;
}

void upload_add(struct upload *upload, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    INVARIANT(EVP_DigestUpdate(upload->hash, bytes, size));
    if (upload_whole(upload) && make_room(upload, upload->kept + size)) {
        memcpy(upload->bytes + upload->kept, bytes, size);
        upload->kept += size;
        upload->bytes[upload->kept] = '\0';
    }
    upload->size += size;
}

const char *upload_whole(const struct upload *upload)
{
    return upload->kept == upload->size ? upload->bytes : NULL;
}

char *upload_sha256(const struct upload *upload, char out[DIGEST_TEXT_SIZE])
{
    EVP_MD_CTX *copy = EVP_MD_CTX_new();
    uint8_t digest[SHA256_DIGEST_LENGTH];

    INVARIANT(copy && EVP_MD_CTX_copy_ex(copy, upload->hash) &&
              EVP_DigestFinal_ex(copy, digest, NULL));
    EVP_MD_CTX_free(copy);
    hex_encode(out, digest, sizeof(digest));
    return out;
}

bool upload_keep(const struct upload *upload)
{
    struct decoy_sandbox *sandbox = upload->sandbox;
    size_t cost = upload->kept < DISK_BLOCK ? DISK_BLOCK : upload->kept;

    if (!sandbox->save_upload || !upload_whole(upload) ||
        sandbox->stored + cost > LIMIT_UPLOAD_QUOTA_BYTES ||
        !sandbox->save_upload(sandbox, upload->bytes, upload->kept))
        return false;
    sandbox->stored += cost;
    return true;
}
