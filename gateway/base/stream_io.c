// SPDX-License-Identifier: BSD-3-Clause
// Moves a stream's bytes, which are a sandbox's or a server's, between its buffers and its socket.
//
// OpenSSL never touches the socket. One large recv() fills a buffer that all streams share, and it
// is decrypted to the last byte before anything else runs. Records are gathered the same way and
// leave in one send(). So there are two system calls for many records, and an idle stream holds
// no buffer.
#include "base/stream_io.h"

#include <errno.h>
#include <malloc.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/limit.h"
#include "base/os/tcp.h"

enum {
    RECORD_BYTES = 16384,
    READ_BYTES = LIMIT_STREAM_BUFFER_BYTES,
    WRITE_BYTES = 2 * LIMIT_STREAM_BUFFER_BYTES,
    // libevent rounds a block, with its header, up to a power of two.
    BLOCK_BYTES = 65536 - 128,
    WRITE_PIECES = 64,
    LAST_READS = 8,
};

static uint8_t inbox[READ_BYTES];
static struct cursor unread; // what OpenSSL has yet to take

static uint8_t outbox[WRITE_BYTES + 2 * RECORD_BYTES];
static size_t outbox_size;
static bool outbox_open;

void stream_fail(struct stream *stream, enum stream_fault fault, const char *detail)
{
    if (stream->failure)
        return;
    stream->fault =
        stream->handshaking && fault == STREAM_FAULT_SOCKET ? STREAM_FAULT_HANDSHAKE : fault;
    stream->failure = must_strdup(detail);
}

static void note_progress(struct stream *stream)
{
    if (stream->timeout)
        stream->last_progress = clock_steady();
}

static void keep_unsent(struct stream *stream, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (!stream->unsent)
        stream->unsent = evbuffer_new();
    INVARIANT(stream->unsent && evbuffer_add(stream->unsent, bytes, size) == 0);
}

static int bio_read(BIO *bio, char *out, int room)
{
    size_t size = size_min(unread.left, (size_t)room);

    BIO_clear_retry_flags(bio);
    if (size == 0) {
        BIO_set_retry_read(bio);
        return -1;
    }
    cursor_copy(&unread, out, size);
    return (int)size;
}

static int bio_write(BIO *bio, const char *bytes, int size)
{
    if (outbox_open && (size_t)size <= sizeof(outbox) - outbox_size) {
        memcpy(outbox + outbox_size, bytes, (size_t)size);
        outbox_size += (size_t)size;
    } else {
        outbox_open = false;
        keep_unsent(BIO_get_data(bio), bytes, (size_t)size);
    }
    return size;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

void stream_attach_ssl(struct stream *stream, SSL *ssl)
{
    static BIO_METHOD *method;

    if (!method) {
        method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
        INVARIANT(method);
        BIO_meth_set_read(method, bio_read);
        BIO_meth_set_write(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = BIO_new(method);

    INVARIANT(bio);
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    stream->ssl = ssl;
}

static void fail_tls(struct stream *stream)
{
    long verdict = SSL_get_verify_result(stream->ssl);
    const char *detail = ERR_reason_error_string(ERR_peek_error());

    if (stream->handshaking && verdict != X509_V_OK)
        detail = X509_verify_cert_error_string(verdict);
    stream_fail(stream, stream->handshaking ? STREAM_FAULT_HANDSHAKE : STREAM_FAULT_TLS,
                detail ? detail : "TLS error");
    ERR_clear_error();
}

// After a call that gave nothing: OpenSSL wants more bytes, has seen close_notify, or has failed.
static void note_tls_stop(struct stream *stream)
{
    int cause = SSL_get_error(stream->ssl, 0);
    bool closed = SSL_get_shutdown(stream->ssl) & SSL_RECEIVED_SHUTDOWN;

    if (cause == SSL_ERROR_WANT_READ && !closed)
        return;
    if (cause == SSL_ERROR_ZERO_RETURN && !stream->handshaking) {
        stream->end = STREAM_END_CLEAN;
        stream->readable_pending = true;
    } else {
        fail_tls(stream);
    }
}

// Fills one block of the input. Returns whether there may be more to decrypt.
static bool decrypt_block(struct stream *stream)
{
    struct evbuffer_iovec space;
    size_t expected = unread.left + (SSL_has_pending(stream->ssl) ? RECORD_BYTES : 0);
    size_t filled = 0;
    size_t size;
    bool more = true;

    if (expected == 0)
        return false;
    INVARIANT(evbuffer_reserve_space(stream->input, (ev_ssize_t)size_min(expected, BLOCK_BYTES),
                                     &space, 1) == 1);
    while (more && filled < space.iov_len) {
        if (SSL_read_ex(stream->ssl, (char *)space.iov_base + filled, space.iov_len - filled,
                        &size)) {
            filled += size;
            more = unread.left > 0 || SSL_has_pending(stream->ssl);
        } else {
            note_tls_stop(stream);
            more = false;
        }
    }
    space.iov_len = filled;
    evbuffer_commit_space(stream->input, &space, 1);
    stream->readable_pending |= filled > 0;
    if (evbuffer_get_length(stream->input) == 0) {
        // Only draining makes libevent let go of the block that was reserved and not used.
        evbuffer_add(stream->input, "", 1);
        evbuffer_drain(stream->input, 1);
    }
    return more;
}

static void decrypt(struct stream *stream, const void *bytes, size_t size)
{
    unread = cursor_of(bytes, size);
    if (ERR_peek_error())
        ERR_clear_error();
    if (stream->handshaking) {
        if (SSL_do_handshake(stream->ssl) == 1) {
            stream->handshaking = false;
            stream->ready_pending = true;
        } else {
            note_tls_stop(stream);
        }
    }
    while (!stream->handshaking && decrypt_block(stream))
        continue;
    unread = cursor_of(NULL, 0);
    // Reading can make OpenSSL write: an alert for each attempt to renegotiate, for one.
    if (stream->unsent && evbuffer_get_length(stream->unsent) > 2 * sizeof(outbox))
        stream_fail(stream, STREAM_FAULT_TLS, "the peer provokes replies that it does not read");
}

void stream_begin_handshake(struct stream *stream)
{
    struct evbuffer *early = stream->early;

    stream->early = NULL;
    decrypt(stream, evbuffer_pullup(early, -1), evbuffer_get_length(early));
    evbuffer_free(early);
    if (stream->end != STREAM_OPEN && stream->handshaking)
        stream_fail(stream, STREAM_FAULT_HANDSHAKE, "the peer closed the connection");
}

// A bulk transfer is read straight into the input. Other bytes are copied, to take a small block.
static ssize_t read_once(struct stream *stream)
{
    struct evbuffer_iovec space = {.iov_base = inbox, .iov_len = sizeof(inbox)};
    bool direct = !stream->ssl && stream->bulk;

    if (direct)
        INVARIANT(evbuffer_reserve_space(stream->input, READ_BYTES - 128, &space, 1) == 1);
    ssize_t size = recv(stream->fd, space.iov_base, space.iov_len, 0);

    if (size <= 0)
        return size;
    if (!stream->closing)
        note_progress(stream);
    stream->bulk = size >= BLOCK_BYTES;
    if (stream->ssl) {
        decrypt(stream, inbox, (size_t)size);
        return size;
    }
    space.iov_len = (size_t)size;
    INVARIANT((direct ? evbuffer_commit_space(stream->input, &space, 1)
                      : evbuffer_add(stream->input, inbox, (size_t)size)) == 0);
    stream->readable_pending = true;
    return size;
}

void stream_receive(struct stream *stream)
{
    ssize_t size = read_once(stream);

    if (size < 0 && errno != EAGAIN && errno != EINTR) {
        stream_fail(stream, STREAM_FAULT_SOCKET, strerror(errno));
    } else if (size == 0 && stream->handshaking) {
        stream_fail(stream, STREAM_FAULT_HANDSHAKE, "the peer closed the connection");
    } else if (size == 0) {
        stream->end = stream->ssl ? STREAM_END_CUT : STREAM_END_CLEAN;
        stream->readable_pending = true;
    }
}

// Whether shutdown() comes after the output. If close() comes next instead, that sends the FIN.
static bool shutdown_follows(const struct stream *stream)
{
    return stream->wants_shutdown && !stream->handshaking && !stream->failure &&
           (!stream->closing || stream->end == STREAM_OPEN);
}

// Returns how much the kernel took.
static size_t write_pieces(struct stream *stream, struct iovec *pieces, size_t count)
{
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
    int flags = MSG_NOSIGNAL | (shutdown_follows(stream) ? MSG_MORE : 0);
    ssize_t size = count == 1 ? send(stream->fd, pieces->iov_base, pieces->iov_len, flags)
                              : sendmsg(stream->fd, &message, flags);
    int cause = errno;

    if (size >= 0) {
        note_progress(stream);
        return (size_t)size;
    }
    if (cause == EAGAIN || cause == EINTR)
        return 0;
    // A peer that stops reading has often sent the cause first, such as a 413 or a TLS alert.
    for (int i = 0; i < LAST_READS && !stream->failure && stream->end == STREAM_OPEN; i++) {
        if (read_once(stream) <= 0)
            break;
    }
    stream_fail(stream, STREAM_FAULT_SOCKET, strerror(cause));
    return 0;
}

// Returns whether the kernel took all of it.
static bool write_buffer(struct stream *stream, struct evbuffer *buffer)
{
    while (buffer && evbuffer_get_length(buffer) > 0) {
        struct iovec pieces[WRITE_PIECES];
        size_t count = (size_t)evbuffer_peek(buffer, -1, NULL, pieces, WRITE_PIECES);
        size_t offered = 0;

        count = size_min(count, WRITE_PIECES);
        for (size_t i = 0; i < count; i++)
            offered += pieces[i].iov_len;
        size_t taken = write_pieces(stream, pieces, count);

        evbuffer_drain(buffer, taken);
        if (taken < offered)
            return false;
    }
    return true;
}

// Small pieces are gathered, since a record costs more than a copy.
static void encrypt_record(struct stream *stream)
{
    static uint8_t gathered[RECORD_BYTES];
    size_t size = size_min(evbuffer_get_length(stream->output), RECORD_BYTES);
    const void *bytes = gathered;

    if (evbuffer_get_contiguous_space(stream->output) >= size)
        bytes = evbuffer_pullup(stream->output, (ev_ssize_t)size);
    else
        evbuffer_copyout(stream->output, gathered, size);
    if (SSL_write_ex(stream->ssl, bytes, size, &size))
        evbuffer_drain(stream->output, size);
    else
        fail_tls(stream);
}

// Encrypts and sends one outbox. Returns whether the kernel took all of it.
static bool write_records(struct stream *stream)
{
    // The end of a handshake shares a segment with the first data.
    int held = stream->unsent ? evbuffer_remove(stream->unsent, outbox, RECORD_BYTES) : 0;

    outbox_size = held > 0 ? (size_t)held : 0;
    outbox_open = true;
    while (outbox_open && outbox_size < WRITE_BYTES && !stream->failure &&
           evbuffer_get_length(stream->output) > 0)
        encrypt_record(stream);
    if (stream->wants_shutdown && !stream->omit_close_notify && !stream->failure &&
        evbuffer_get_length(stream->output) == 0) {
        stream->omit_close_notify = true;
        if (SSL_shutdown(stream->ssl) < 0)
            ERR_clear_error();
    }
    outbox_open = false;

    struct iovec piece = {.iov_base = outbox, .iov_len = outbox_size};
    size_t taken = outbox_size > 0 ? write_pieces(stream, &piece, 1) : 0;

    if (taken == piece.iov_len)
        return write_buffer(stream, stream->unsent);
    if (stream->unsent && evbuffer_get_length(stream->unsent) > 0)
        INVARIANT(evbuffer_prepend(stream->unsent, outbox + taken, piece.iov_len - taken) == 0);
    else
        keep_unsent(stream, outbox + taken, piece.iov_len - taken);
    return false;
}

static bool write_all(struct stream *stream)
{
    if (!stream->ssl)
        return write_buffer(stream, stream->output);
    if (stream->handshaking || stream->failure)
        return write_buffer(stream, stream->unsent);
    if (stream->unsent && (stream->blocked || evbuffer_get_length(stream->unsent) > RECORD_BYTES) &&
        !write_buffer(stream, stream->unsent))
        return false;
    do {
        if (!write_records(stream))
            return false;
    } while (evbuffer_get_length(stream->output) > 0 && !stream->failure);
    return true;
}

bool stream_transmit(struct stream *stream)
{
    bool had_output = stream_backlog(stream) > 0;

    if (stream->shut_down) {
        evbuffer_drain(stream->output, evbuffer_get_length(stream->output));
        if (stream->unsent)
            evbuffer_drain(stream->unsent, evbuffer_get_length(stream->unsent));
        return true;
    }
    if (!had_output && !stream->wants_shutdown)
        return true;
    if (!write_all(stream))
        return false;
    if (stream->handshaking || stream->failure)
        return true;
    stream->shut_down = stream->wants_shutdown;
    if (shutdown_follows(stream))
        shutdown(stream->fd, SHUT_WR);
    stream->drained_pending = true;
    return true;
}

void stream_destroy(struct stream *stream)
{
    turn_cancel(&stream->turn);
    event_free(stream->read_event);
    event_free(stream->write_event);
    event_free(stream->work_event);
    if (stream->timer)
        event_free(stream->timer);
    if (stream->latency_timer)
        event_free(stream->latency_timer);
    if (stream->aborts_at_death)
        socket_close_resets(stream->fd, false);
    fd_close(&stream->fd);
    SSL_free(stream->ssl);
    evbuffer_free(stream->input);
    evbuffer_free(stream->output);
    if (stream->early)
        evbuffer_free(stream->early);
    if (stream->unsent)
        evbuffer_free(stream->unsent);
    free(stream->failure);
    free(stream);
}

// Each read of a bulk transfer takes and frees large blocks. By default malloc would hand them back
// to the kernel each time, at three system calls and a page fault for every 4 KB.
void stream_keep_freed_blocks(void)
{
    static bool done;

    if (done)
        return;
    done = true;
    mallopt(M_MMAP_THRESHOLD, 8 * LIMIT_STREAM_BUFFER_BYTES);
    mallopt(M_TRIM_THRESHOLD, 32 * LIMIT_STREAM_BUFFER_BYTES);
}
