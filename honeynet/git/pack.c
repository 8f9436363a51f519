// SPDX-License-Identifier: BSD-3-Clause
// Unpacks what a sandbox pushes, and packs what it fetches. Every size that a pack declares is
// taken from one budget before anything is allocated, which bounds both memory and time.
#include "honeynet/git/pack.h"

#include <openssl/evp.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "honeynet/core/work.h"

#define DAMAGED "the pack is damaged"
#define TOO_LARGE "it is too large"

enum {
    DELTA_BY_ID = 7, // the only kind that a client sends unless it is offered ofs-delta
    MORE = 0x80,
    COPY = 0x80,
    STORED_BLOCK_BYTES = 65535,
};

struct reader {
    struct decoy_sandbox *sandbox;
    struct cursor pack;
    uint64_t budget;
    struct objects *fresh;
};

ssize_t pack_inflate(struct cursor *input, uint8_t *out, size_t room)
{
    z_stream stream = {.next_in = input->at};
    int result;

    stream.next_out = out;
    INVARIANT(inflateInit2(&stream, MAX_WBITS + 32) == Z_OK);
    do {
        work_yield();
        stream.avail_in = (uInt)size_min(input->left - stream.total_in, WORK_SLICE_BYTES);
        stream.avail_out = (uInt)size_min(room - stream.total_out, WORK_SLICE_BYTES);
        result = inflate(&stream, Z_NO_FLUSH);
    } while (result == Z_OK);
    cursor_skip(input, stream.total_in);
    inflateEnd(&stream);
    return result == Z_STREAM_END ? (ssize_t)stream.total_out : -1;
}

// Seven bits a byte, lowest first.
static uint64_t read_size(struct cursor *input)
{
    uint64_t size = 0;
    uint8_t byte = MORE;

    for (unsigned shift = 0; byte & MORE && shift < 56; shift += 7)
        size |= (uint64_t)((byte = cursor_u8(input)) & ~MORE) << shift;
    return size;
}

static uint8_t *allocate(struct reader *reader, uint64_t size)
{
    if (size + OBJECT_OVERHEAD > reader->budget)
        return NULL;
    reader->budget -= size + OBJECT_OVERHEAD;
    return must_alloc(size + 1);
}

static const char *keep(struct reader *reader, enum object_type type, const uint8_t *bytes,
                        size_t size)
{
    return object_put(reader->sandbox, type, bytes, size, reader->fresh)
               ? NULL
               : "the sandbox's decoys have no room";
}

// A number of which only the bytes that `present` marks are given.
static size_t read_sparse(struct cursor *delta, unsigned present)
{
    size_t number = 0;

    for (unsigned shift = 0; present; present >>= 1, shift += 8)
        if (present & 1)
            number |= (size_t)cursor_u8(delta) << shift;
    return number;
}

static const char *apply_delta(struct reader *reader, const struct object *base,
                               struct cursor delta)
{
    bool fits = read_size(&delta) == base->size;
    uint64_t size = read_size(&delta), used = 0;
    uint8_t *bytes = allocate(reader, size);

    if (!bytes)
        return TOO_LARGE;
    while (fits && delta.left > 0) {
        struct cursor source = cursor_of(base->bytes, base->size), *from = &delta;
        size_t step = cursor_u8(&delta), length = step;

        if (step & COPY) {
            from = &source;
            cursor_skip(from, read_sparse(&delta, step & 15));
            length = read_sparse(&delta, step >> 4 & 7);
            length = length ? length : 0x10000;
        }
        fits = length <= size - used && cursor_copy(from, bytes + used, length);
        used += length;
        work_yield();
    }
    const char *cause =
        fits && !delta.failed && used == size ? keep(reader, base->type, bytes, size) : DAMAGED;

    free(bytes);
    return cause;
}

static const char *read_object(struct reader *reader)
{
    uint8_t first = cursor_u8(&reader->pack), type = first >> 4 & 7, id[ID_BYTES], *bytes;
    uint64_t size = (first & 15) | (first & MORE ? read_size(&reader->pack) << 4 : 0);
    const struct object *base = NULL;
    const char *cause;

    if (type == DELTA_BY_ID) {
        cursor_copy(&reader->pack, id, sizeof(id));
        if (!(base = object_find(reader->sandbox, id)))
            return "it builds on objects that are not here";
    } else if (type < OBJECT_COMMIT || type > OBJECT_TAG) {
        return DAMAGED;
    }
    if (!(bytes = allocate(reader, size)))
        return TOO_LARGE;
    if (pack_inflate(&reader->pack, bytes, size + 1) != (ssize_t)size)
        cause = DAMAGED;
    else
        cause = base ? apply_delta(reader, base, cursor_of(bytes, size))
                     : keep(reader, type, bytes, size);
    free(bytes);
    return cause;
}

const char *pack_read(struct decoy_sandbox *sandbox, struct cursor pack, struct objects *fresh)
{
    const uint8_t *head = cursor_take(&pack, 8);
    uint32_t count = cursor_be32(&pack);
    struct reader reader = {sandbox, pack, LIMIT_GIT_PUSH_BYTES, fresh};
    const char *cause = pack.failed || memcmp(head, "PACK", 4) != 0 ? DAMAGED : NULL;

    while (!cause && count-- > 0)
        cause = work_is_hurried() ? PACK_NO_TIME : read_object(&reader);
    return cause;
}

// The zlib stream has only stored blocks, so that a large clone costs no more than a copy.
static void write_object(struct evbuffer *out, const struct object *object)
{
    unsigned byte = object->type << 4 | (object->size & 15);
    struct cursor rest = cursor_of(object->bytes, object->size);
    uLong checksum = 1;

    for (size_t high = object->size >> 4; high > 0; high >>= 7) {
        buffer_be(out, byte | MORE, 1);
        byte = high & 0x7f;
    }
    buffer_be(out, byte, 1);
    buffer_be(out, 0x7801, 2);
    do {
        size_t size = size_min(rest.left, STORED_BLOCK_BYTES);

        buffer_le(out, size == rest.left, 1);
        buffer_le(out, size, 2);
        buffer_le(out, size ^ 0xffff, 2);
        checksum = adler32_z(checksum, rest.at, size);
        evbuffer_add(out, cursor_take(&rest, size), size);
        work_yield();
    } while (rest.left > 0);
    buffer_be(out, checksum, 4);
}

static void add_checksum(struct evbuffer *file, uint8_t checksum[ID_BYTES])
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    struct evbuffer_iovec piece;
    struct evbuffer_ptr at;

    INVARIANT(hash && EVP_DigestInit_ex(hash, EVP_sha1(), NULL));
    evbuffer_ptr_set(file, &at, 0, EVBUFFER_PTR_SET);
    while ((size_t)at.pos < evbuffer_get_length(file) &&
           evbuffer_peek(file, -1, &at, &piece, 1) > 0) {
        work_in_slices(piece.iov_base, piece.iov_len, digest_slice, hash);
        evbuffer_ptr_set(file, &at, piece.iov_len, EVBUFFER_PTR_ADD);
    }
    INVARIANT(EVP_DigestFinal_ex(hash, checksum, NULL));
    EVP_MD_CTX_free(hash);
    evbuffer_add(file, checksum, ID_BYTES);
}

static int compare_objects(const void *a, const void *b)
{
    return memcmp((*(struct object *const *)a)->id, (*(struct object *const *)b)->id, ID_BYTES);
}

size_t pack_size(const struct objects *objects)
{
    size_t size = 0;

    for (size_t i = 0; i < objects->count; i++)
        size += objects->items[i]->size + 32;
    return size;
}

void pack_write(struct objects *objects, struct evbuffer *out, struct evbuffer *index)
{
    struct evbuffer *pack = buffer_create();
    uint8_t checksum[ID_BYTES];

    if (objects->count > 0)
        qsort(objects->items, objects->count, sizeof(struct object *), compare_objects);
    // An index of version 1 begins with how many ids have each first byte or a lower one.
    for (size_t byte = 0, below = 0; index && byte <= UINT8_MAX; byte++) {
        while (below < objects->count && objects->items[below]->id[0] <= byte)
            below++;
        buffer_be(index, below, 4);
    }
    buffer_text(pack, "PACK");
    buffer_be(pack, 2, 4);
    buffer_be(pack, objects->count, 4);
    for (size_t i = 0; i < objects->count; i++) {
        if (index) {
            buffer_be(index, evbuffer_get_length(pack), 4);
            evbuffer_add(index, objects->items[i]->id, ID_BYTES);
        }
        write_object(pack, objects->items[i]);
    }
    add_checksum(pack, checksum);
    if (index) {
        evbuffer_add(index, checksum, ID_BYTES);
        add_checksum(index, checksum);
    }
    evbuffer_add_buffer(out, pack);
    buffer_destroy(pack);
}
