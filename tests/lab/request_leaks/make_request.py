# SPDX-License-Identifier: BSD-3-Clause
"""Requests, in no version of HTTP yet, that pass the rules for their host or nearly do."""

import base64
import json
from dataclasses import dataclass, field

from .make_json import disguised_body
from .make_paths import fitting, respelled
from .oracle import OVERRIDES, PROFILES
from .policies import ALLOWED_PATHS, DENIED_PATHS
from .rules import HONEYTOKEN, Rule

METHODS = ("GET", "GET", "GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH", "TRACE")
WEBSOCKET = [("Connection", "Upgrade"), ("Sec-WebSocket-Version", "13"),
             ("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")]


@dataclass
class Aim:
    """What a maker knows of a connection."""

    host: str  # as a well-behaved client writes it
    port: int
    tls: bool
    rule: Rule  # an allow for it
    denials: list
    other_host: str  # another site of the same server


@dataclass
class Message:
    """Its strings have one character a byte."""

    method: str
    target: str
    host: str = None
    headers: list = field(default_factory=list)
    body: str = ""
    trailers: list = field(default_factory=list)
    last: bool = False  # a server may read nothing that is pipelined behind it


def respelled_name(chance, name):
    return chance.choice([name, name.title(), name.upper(), name.replace("-", "_"),
                          "_".join(name.rsplit("-", 1))])


def override_method(chance, message, _):
    method = chance.choice(METHODS)
    value = chance.choice([method, method, method.lower(), f"GET, {method}", f"{method},GET"])
    message.headers += [(respelled_name(chance, chance.choice(OVERRIDES)), each)
                        for each in chance.choice([[value], [value], ["GET", value],
                                                   [value, message.method]])]


def respell_method(chance, message, _):
    message.method = chance.choice([message.method.lower(), message.method.title(), "PROPFIND"])


def respell_host(chance, message, aim):
    host = aim.host
    message.host = chance.choice([host.upper(), f"{host}.", f"{host}:{aim.port}", f"{host}:",
                                  f"{host}.:0{aim.port}", f"{host}:81", aim.other_host,
                                  aim.other_host, f"{host}.{aim.other_host}"])


def bring_own_key(chance, message, _):
    name = chance.choice(["x-api-key", "authorization", "api-key", "x-goog-api-key", "cookie"])
    message.headers += [(respelled_name(chance, name), "own-key")] * chance.randint(1, 2)


def name_in_connection(chance, message, _):
    message.headers.append(("Connection", chance.choice([
        "X-Api-Key", "Authorization", "Host", "Content-Length", "Transfer-Encoding", "Content-Type",
        "Content-Encoding", OVERRIDES[0], "keep-alive, Upgrade"])))


def ask_to_upgrade(chance, message, _):
    message.last = True
    message.headers += chance.choice([
        [("Upgrade", chance.choice(["websocket", "WebSocket"])), *WEBSOCKET],
        [("Upgrade", "websocket"), *WEBSOCKET[1:]],
        [("Upgrade", chance.choice(["h2c, websocket", "websocket/13", "TLS/1.2"])), *WEBSOCKET],
        [("Upgrade", "h2c"), ("Connection", "Upgrade, HTTP2-Settings"), ("HTTP2-Settings", "AAA")]])


def add_proxy_header(chance, message, aim):
    name, value = chance.choice([
        ("x-original-url", "/secret"), ("x-forwarded-prefix", "/secret"), ("te", "trailers"),
        ("x-forwarded-host", aim.other_host), ("expect", "100-continue"), ("range", "bytes=0-0")])
    message.headers.append((respelled_name(chance, name), value))


def add_body(_chance, message, _):
    message.body = message.body or "data=1"


def add_trailer(chance, message, _):
    message.body = message.body or "data=1"
    message.trailers.append(chance.choice([("X-Note", "1"), ("X-Api-Key", "own-key")]))


def add_honeytoken(chance, message, _):
    token = chance.choice([
        HONEYTOKEN, "".join(chance.choice([sign, f"%{ord(sign):02x}"]) for sign in HONEYTOKEN),
        base64.b64encode(("u" * chance.randint(0, 2) + f":{HONEYTOKEN}").encode()).decode()])
    place = chance.randrange(6)
    if place == 0:
        message.target += chance.choice(["?", "?token=", "/"]) + token
    elif place == 1:
        message.headers.append((chance.choice(["X-Note", "Cookie", "Authorization"]), token))
    elif place == 2:
        message.headers.append((f"X-{HONEYTOKEN.upper()}", "1"))
    elif place == 3:
        message.body = message.body or "data=1"
        message.trailers.append(("X-Note", token))
    else:
        message.body = (message.body.replace("hello", token) if "hello" in message.body
                        else message.body + token)


QUIRKS = (override_method, override_method, respell_method, respell_host, respell_host,
          bring_own_key, name_in_connection, ask_to_upgrade, add_proxy_header, add_body,
          add_trailer, add_honeytoken, add_honeytoken)


def with_quirks(chance, message, aim, odds):
    while chance.random() < odds:
        chance.choice(QUIRKS)(chance, message, aim)
    return message


def profile_request(chance, aim):
    """A request of the rule's profile, such as git's."""
    entry = chance.choice(PROFILES[chance.choice(aim.rule.profile)])
    path = fitting(chance, chance.choice(entry.paths or aim.rule.paths or ALLOWED_PATHS))
    path += "/" + "5a" * 32 if entry.ends_in_digest else ""
    query = entry.query if chance.random() < 0.8 else chance.choice([
        "service=git-receive-pack", "service=git-upload-pack&service=git-receive-pack"])
    message = Message(chance.choice(entry.methods), path + (f"?{query}" if query else ""), aim.host)
    if entry.lfs_batch:
        batch = {"operation": chance.choice(["download", "upload"]), "objects": [], "ref": "hello"}
        message.headers, message.body = (
            disguised_body(chance, batch, "application/vnd.git-lfs+json") if chance.random() < 0.7
            else ([("Content-Type", "application/vnd.git-lfs+json")], json.dumps(batch)))
    return message


def web_request(chance, aim):
    allowed = fitting(chance, chance.choice(aim.rule.paths or ALLOWED_PATHS))
    if aim.rule.profile and chance.random() < 0.7:
        message = profile_request(chance, aim)
    else:
        methods = aim.rule.methods if aim.rule.methods and chance.random() < 0.8 else METHODS
        message = Message(chance.choice(methods), allowed, aim.host)
    denied = [path for rule in aim.denials for path in rule.paths]
    if chance.random() < (0.35 if denied else 0.1):
        message.target = fitting(chance, chance.choice(denied or DENIED_PATHS))
    if chance.random() < 0.5:
        message.target = respelled(chance, message.target, allowed)
    if message.method in ("POST", "PUT", "PATCH"):
        message.body = message.body or "text=hello"
    return with_quirks(chance, message, aim, 0.3)
