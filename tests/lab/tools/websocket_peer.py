# SPDX-License-Identifier: BSD-3-Clause
"""A WebSocket server that greets and echoes (`serve ADDRESS PORT`), and its client (`call URL`)."""

import asyncio
import json
import os
import sys

import websockets


async def echo(socket):
    await socket.send("welcome")
    async for message in socket:
        await socket.send(message)


async def serve(address, port):
    async with websockets.serve(echo, address, int(port), max_size=None):
        await asyncio.Future()


async def call(url):
    large = os.urandom(2 << 20)
    async with websockets.connect(url, max_size=None) as socket:
        seen = {"greeting": await socket.recv()}
        await socket.send(large)
        seen["echoed"] = await socket.recv() == large
        await (await socket.ping())
    print(json.dumps({**seen, "close": socket.close_code}))


asyncio.run({"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:]))
