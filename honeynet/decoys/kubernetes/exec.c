// SPDX-License-Identifier: BSD-3-Clause
// Joins a sandbox's WebSocket to a shell on a pod. Each message starts with the number of a stream.
#include "honeynet/decoys/kubernetes/exec.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/base64.h"
#include "honeynet/shell/shell.h"
#include "proto/http/websocket_frame.h"

enum {
    STREAM_IN = 0,
    STREAM_OUT = 1,
    STREAM_ERR = 2,
    STREAM_STATUS = 3,
    STREAM_CLOSE = 255,

    FRAME_BYTES = 32000,
    WORDS_MAX = 256,
};

struct exec {
    struct call_tunnel tunnel;
    struct decoy_flow flow; // to the pod
    struct shell *shell;
    struct evbuffer *in, *out, *err;
    struct honeytoken_scan scan;
    uint8_t stream; // of the message that is coming
    uint64_t left;  // of the frame that is coming
    uint8_t key[4];
    size_t key_index;
    bool is_first; // the next byte names the stream
};

static void send_frame(struct evbuffer *out, uint8_t opcode, const void *head, size_t head_size,
                       struct evbuffer *from)
{
    size_t taken = from ? size_min(evbuffer_get_length(from), FRAME_BYTES) : 0,
           size = head_size + taken;

    buffer_be(out, 0x80 | opcode, 1);
    buffer_be(out, size < 126 ? size : 126 << 16 | size, size < 126 ? 1 : 3);
    evbuffer_add(out, head, head_size);
    if (from)
        evbuffer_remove_buffer(from, out, taken);
}

static void send_stream(struct evbuffer *out, uint8_t stream, struct evbuffer *from)
{
    while (evbuffer_get_length(from) > 0)
        send_frame(out, WEBSOCKET_BINARY, &stream, 1, from);
}

static void take_payload(struct exec *exec, struct evbuffer *in)
{
    uint8_t bytes[4096], *start = bytes;
    size_t size = (size_t)evbuffer_remove(in, bytes, size_min(sizeof(bytes), exec->left));

    exec->left -= size;
    for (size_t i = 0; i < size; i++)
        bytes[i] ^= exec->key[exec->key_index++ % 4];
    if (exec->is_first && size > 0) {
        exec->stream = *start++;
        exec->is_first = false;
        size--;
    }
    if (exec->stream == STREAM_CLOSE)
        shell_end_input(exec->shell);
    if (exec->stream == STREAM_IN) {
        decoy_flow_scan(&exec->flow, &exec->scan, start, size, NULL);
        evbuffer_add(exec->in, start, size);
    }
}

static enum tunnel_state take_input(struct exec *exec, struct evbuffer *in, struct evbuffer *out)
{
    struct cursor input = cursor_of(buffer_bytes(in), evbuffer_get_length(in));
    struct websocket_frame frame;
    uint8_t control[WEBSOCKET_CONTROL_BYTES] = {0};

    if (input.left == 0 || evbuffer_get_length(exec->in) > FRAME_BYTES)
        return TUNNEL_WAITS;
    if (exec->left > 0) {
        take_payload(exec, in);
        return TUNNEL_HAS_MORE;
    }
    frame = websocket_frame_read(&input);
    if (!input.failed &&
        (frame.opcode == WEBSOCKET_CLOSE || (frame.is_control && frame.size > sizeof(control))))
        return TUNNEL_ENDED;
    if (input.failed || (frame.is_control && !cursor_copy(&input, control, frame.size)))
        return TUNNEL_WAITS;
    evbuffer_drain(in, evbuffer_get_length(in) - input.left);
    if (frame.opcode == WEBSOCKET_PING) {
        for (size_t i = 0; i < frame.size; i++)
            control[i] ^= frame.key[i % 4];
        send_frame(out, WEBSOCKET_PONG, control, frame.size, NULL);
    } else if (!frame.is_control) {
        exec->left = frame.size;
        exec->key_index = 0;
        exec->is_first |= frame.opcode != WEBSOCKET_CONTINUATION;
        memcpy(exec->key, frame.key, sizeof(exec->key));
    }
    return TUNNEL_HAS_MORE;
}

static enum tunnel_state step(struct call_tunnel *tunnel, struct evbuffer *in, struct evbuffer *out)
{
    struct exec *exec = CONTAINER_OF(tunnel, struct exec, tunnel);
    enum tunnel_state state = take_input(exec, in, out);
    bool has_more = shell_step(exec->shell) ||
                    evbuffer_get_length(exec->out) + evbuffer_get_length(exec->err) > 0;
    int status;

    send_stream(out, STREAM_OUT, exec->out);
    send_stream(out, STREAM_ERR, exec->err);
    if (shell_exited(exec->shell, &status)) {
        if (status == 0)
            buffer_text(exec->err, "{\"metadata\":{},\"status\":\"Success\"}");
        else
            evbuffer_add_printf(
                exec->err,
                "{\"metadata\":{},\"status\":\"Failure\",\"reason\":\"NonZeroExitCode\","
                "\"details\":{\"causes\":[{\"reason\":\"ExitCode\",\"message\":\"%d\"}]}}",
                status);
        send_stream(out, STREAM_STATUS, exec->err);
        state = TUNNEL_ENDED;
    }
    if (state == TUNNEL_ENDED)
        send_frame(out, WEBSOCKET_CLOSE, "\x03\xe8", 2, NULL); // 1000, a normal end
    return state == TUNNEL_WAITS && has_more ? TUNNEL_HAS_MORE : state;
}

static void destroy(struct call_tunnel *tunnel)
{
    struct exec *exec = CONTAINER_OF(tunnel, struct exec, tunnel);

    shell_free(exec->shell);
    buffer_destroy(exec->in);
    buffer_destroy(exec->out);
    buffer_destroy(exec->err);
    free(exec);
}

static const char *command_of(struct call *call)
{
    const char *words[WORDS_MAX + 1] = {0};
    size_t count = 0;

    for (char *rest = call_format(call, "%s", call->query); rest && count < WORDS_MAX;) {
        const char *word = text_after(strsep(&rest, "&"), "command=");

        if (word)
            words[count++] = call_own(call, percent_decode(word, strlen(word), true));
    }
    return call_own(call, shell_quote(words));
}

static bool is_asked(struct call *call, const char *option)
{
    const char *value = call_parameter(call, option);

    return value && text_among(value, "true 1");
}

static void accept_websocket(struct call *call)
{
    const char *keyed = call_format(call, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
                                    call_header(call, "Sec-WebSocket-Key"));
    uint8_t digest[SHA_DIGEST_LENGTH];

    INVARIANT(EVP_Q_digest(NULL, "SHA1", NULL, keyed, strlen(keyed), digest, NULL));
    call_set(call, "Sec-WebSocket-Accept", call_own(call, base64_encode(digest, sizeof(digest))));
    call_set(call, "Sec-WebSocket-Protocol",
             strstr(call_header(call, "Sec-WebSocket-Protocol"), "v5.") ? "v5.channel.k8s.io"
                                                                        : "v4.channel.k8s.io");
    call_status(call, 101, NULL);
}

bool kubernetes_exec(struct call *call, const char *pod)
{
    const char *command = command_of(call);
    bool terminal = is_asked(call, "tty");
    struct exec *exec;

    call->flow->service = "kubernetes";
    if (!call->request->websocket) {
        decoy_flow_log(call->flow, &(struct decoy_event){.action = "command",
                                                         .request = command,
                                                         .response = "403 Forbidden",
                                                         .failed = true});
        return false;
    }
    exec = must_alloc(sizeof(*exec));
    *exec = (struct exec){.tunnel = {step, destroy},
                          .flow = *call->flow,
                          .in = buffer_create(),
                          .out = buffer_create(),
                          .err = buffer_create()};
    if (host_find(call->flow->sandbox, pod, &exec->flow.machine)) {
        text_copy(exec->flow.host, sizeof(exec->flow.host), exec->flow.machine.name);
        text_copy(exec->flow.machine.hostname, sizeof(exec->flow.machine.hostname), pod);
    }
    // A shell by itself takes its commands from the input.
    exec->shell = shell_new(&(struct shell_setup){
        .flow = &exec->flow,
        .user = "root",
        .command = text_among(command, "sh bash /bin/sh /bin/bash") ? NULL : command,
        .in = exec->in,
        .out = exec->out,
        .err = terminal ? exec->out : exec->err,
        .terminal = terminal});
    if (!is_asked(call, "stdin"))
        shell_end_input(exec->shell);
    call->tunnel = &exec->tunnel;
    call_faked(call, "a shell in the pod %s", pod);
    accept_websocket(call);
    return true;
}
