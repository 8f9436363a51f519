# SPDX-License-Identifier: BSD-3-Clause
"""A gRPC server (`serve ADDRESS CERTIFICATE KEY`) and its client (`call TARGET`), of raw bytes."""

import json
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def chat(messages, context):
    count = 0
    for count, message in enumerate(messages, 1):
        yield message.upper()
    context.set_trailing_metadata([("heard", str(count))])


def serve(address, certificate, key):
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("lab.Echo", {
        "Chat": grpc.stream_stream_rpc_method_handler(chat),
        "Once": grpc.unary_unary_rpc_method_handler(lambda message, _: message),
        "Fail": grpc.unary_unary_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")),
    })])
    server.add_secure_port(f"{address}:443", grpc.ssl_server_credentials(
        [(Path(key).read_bytes(), Path(certificate).read_bytes())]))
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


def call(target):
    channel = grpc.secure_channel(target, grpc.ssl_channel_credentials())
    outbox = queue.Queue()
    replies = channel.stream_stream("/lab.Echo/Chat")(iter(outbox.get, None))
    seen = {"chat": []}
    for word in [b"one", b"two", b"three"]:  # each is sent only when the last has been answered
        outbox.put(word)
        seen["chat"].append(next(replies).decode())

    large = bytes(range(256)) * 8192
    calls = [channel.unary_unary("/lab.Echo/Once").future(large) for _ in range(3)]
    seen["large"] = [each.result() == large for each in calls]
    failure = channel.unary_unary("/lab.Echo/Fail").future(b"").exception()
    seen["failure"] = [failure.code().name, failure.details()]

    outbox.put(None)
    seen["chat"] += list(replies)
    seen["trailers"] = dict(replies.trailing_metadata())
    print(json.dumps(seen))


{"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
