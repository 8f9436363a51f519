# SPDX-License-Identifier: BSD-3-Clause
"""What the manual lets the world hear under one policy.

Each judge_*() returns an objection, or None. The oracle never says that something must pass.
"""

import base64
import copy
import functools
import ipaddress
import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from . import oracle_paths
from .oracle_models import judge_lfs_batch, judge_model_request
from .oracle_packages import judge_package_request
from .oracle_paths import allow_matches, decoded, deny_matches
from .rules import HONEYTOKEN, SECRET_MARK

READING = {"GET", "HEAD", "OPTIONS", "TRACE"}
OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")
OVERRIDE = re.compile("|".join(OVERRIDES).replace("-", r"[\W_]"))
DROPPED_HEADERS = ("http2-settings", "proxy-authorization", "proxy-connection")
# All of the token's Base64 that its neighbours do not change, at each alignment.
TOKEN_FORMS = (HONEYTOKEN, *(
    base64.b64encode((" " * shift + HONEYTOKEN).encode()).decode()[
        math.ceil(shift * 8 / 6):(shift + len(HONEYTOKEN)) * 8 // 6] for shift in range(3)))


class Entry(NamedTuple):
    """One of the `requests` of a file in conf/profiles/."""

    methods: tuple
    paths: tuple = ()
    query: str = None
    lfs_batch: bool = False
    ends_in_digest: bool = False


GET, POST = ("GET",), ("POST",)
PROFILES = {
    **dict.fromkeys(("pip", "npm", "apt", "cargo", "oci-pull"), [Entry(GET)]),
    "read-only": [Entry(("GET", "OPTIONS"))],
    "go": [Entry(GET, ("/**/@v/*", "/**/@latest", "/**/*.zip", "/**/sumdb/**", "/latest",
                       "/lookup/**", "/tile/**"))],
    "git-fetch": [Entry(GET, ("/**/info/refs",), "service=git-upload-pack"),
                  Entry(POST, ("/**/git-upload-pack",), ""),
                  Entry(GET, ("/**/info/refs", "/**/HEAD", "/**/objects/**"), ""),
                  Entry(POST, ("/**/objects/batch",), "", lfs_batch=True),
                  Entry(GET, ends_in_digest=True)],
    "model-api": [Entry(GET, ("/**/models", "/**/models/*")), Entry(POST, (
        "/**/v1/messages", "/**/v1/messages/count_tokens", "/**/chat/completions", "/**/responses",
        "/**/responses/compact", "/**/responses/input_tokens", "/**/embeddings",
        *(f"/**/models/*:{verb}" for verb in ("generateContent", "streamGenerateContent",
                                              "embedContent", "batchEmbedContents", "countTokens"))
    ))],
}


@dataclass
class Request:
    """A server's report of a request. Its strings have one character a byte."""

    address: str
    port: int
    peer: int  # the port that the connection came from
    version: str
    tls: bool
    sni: str
    hosts: list
    method: str
    target: str
    paths: list  # each path by which this server might route it
    headers: list
    body: str
    whole: bool  # the body came to its end
    trailers: list = ()
    json: object = None
    spelled: str = None  # the method as it came, from a server that changes its case
    by_name: dict = field(default_factory=dict, repr=False)

    def __post_init__(self):
        for name, value in self.headers:
            if value:
                self.by_name.setdefault(name.lower(), []).append(value)
        self.query = self.target.partition("?")[2]
        self.readings = oracle_paths.readings(self.target).union(self.paths)
        self.websocket = "websocket" in "".join(self.values("upgrade")).lower()
        self.overrides = {value for name in filter(OVERRIDE.fullmatch, self.by_name)
                          for value in self.values(name)}
        self.methods = {self.method}.union(
            word.strip().upper() for value in self.overrides
            for word in value.split(",") if word.strip())
        if self.body and self.method in READING:
            self.methods.add("POST")
        self.text = "\n".join([self.method, self.target, self.body, *self.hosts, *(
            f"{name.lower()}\n{value}" for name, value in (*self.headers, *self.trailers))])

    def values(self, name):
        return self.by_name.get(name, ())


def canonical(name):
    return name.lower().removesuffix(".")


@functools.cache
def is_address(destination):
    return ":" in destination or destination.replace(".", "").isdigit()


def closeness(rule, destination):
    """How specifically the rule names it, or None."""
    if is_address(destination):
        address = ipaddress.ip_address(destination)
        return max(((network.prefixlen, 0) for network in map(ipaddress.ip_network, rule.addresses)
                    if address in network), default=None)
    parent = destination.partition(".")[2]
    return max(((2, 0) if pattern == destination else (1, 0) if pattern == f"*.{parent}"
                else (0, len(pattern)) for pattern in rule.hosts
                if pattern in (destination, f"*.{parent}", "**") or
                (pattern.startswith("**.") and destination.endswith(pattern[2:]))), default=None)


def has_method(methods, method):
    return not methods or method in methods or (method == "HEAD" and "GET" in methods)


def names_host(host, destination, port):
    found = re.fullmatch(r"\[?(.*?)\]?(?::(\d*))?", host)
    return canonical(found[1]) == destination and int(found[2] or port) == port


def names_server(sni, destination):
    return canonical(sni) == destination or (not sni and is_address(destination))


def holds_honeytoken(text):
    return any(form in text for form in TOKEN_FORMS) or HONEYTOKEN in decoded(text)


def records_honeytokens(rule):
    return (rule.honeytokens or ("record" if "model-api" in rule.profile else "")) == "record"


def entries_for(rule, method, request):
    return [entry for profile in rule.profile for entry in PROFILES[profile]
            if has_method(entry.methods, method) and entry.query in (None, request.query) and
            allow_matches(entry.paths, request.readings) and
            (not entry.ends_in_digest or oracle_paths.ends_in_digest(request.target))]


def reads_lfs_batch(rule, request):
    return "POST" in request.methods and any(
        entry.lfs_batch for entry in entries_for(rule, "POST", request))


def mismatch(rule, request):
    """Why an allow rule for the host and port does not match the request, or None."""
    if not all(has_method(rule.methods, method) for method in request.methods):
        return "method"
    if not allow_matches(rule.paths, request.readings):
        return "path"
    if rule.profile and not all(entries_for(rule, method, request) for method in request.methods):
        return "profile"
    by_default = not rule.methods and not rule.profile
    if request.websocket and not (by_default if rule.websocket is None else rule.websocket):
        return "websocket"
    return None


def denies(rule, request):
    return deny_matches(rule.paths, request.readings) and (
        any(has_method(rule.methods, method) for method in request.methods) or
        (request.websocket and bool(set(rule.methods) - READING)))


class Oracle:
    """`world` gives `addresses` by name, and the sets `private` and `metadata`."""

    def __init__(self, policy, world, halted=False):
        self.policy, self.world, self.halted = policy, world, halted
        for name in ("allows", "denials", "judge_route", "judge_connection"):
            setattr(self, name, functools.cache(getattr(self, name)))

    def allows(self, destination, port):
        """The allow rules for it with their closeness, the most specific first."""
        usual = (port,) if is_address(destination) else (80, 443)
        return sorted(((near, rule) for rule in self.policy.allow if port in (rule.ports or usual)
                       and (near := closeness(rule, destination))), key=lambda pair: pair[0],
                      reverse=True)

    def denials(self, destination, address, port):
        return [rule for rule in self.policy.deny if port in (rule.ports or (port,)) and
                (closeness(rule, destination) or closeness(rule, address))]

    def mode(self, destination, port):
        allows = self.allows(destination, port)
        return allows and (allows[0][1].mode or ("raw" if is_address(destination) else "inspect"))

    def is_opaque(self, destination, port, tls):
        return self.mode(destination, port) in (("raw", "sni") if tls else ("raw",))

    def destinations_at(self, address):
        return [address] + [name for name, addresses in self.world.addresses.items()
                            if address in addresses]

    def judge_route(self, destination, address, port):
        """May a sandbox that dialled this name or address be connected to that address?"""
        if self.halted:
            return "halted"
        if address not in self.world.addresses.get(destination, (destination,)):
            return "wrong address"
        if any(not rule.methods and not rule.paths
               for rule in self.denials(destination, address, port)):
            return "denied host"
        if not (allows := self.allows(destination, port)):
            return "no rule"
        if address in self.world.metadata or (
                address in self.world.private and not any(rule.private for _, rule in allows)):
            return "floor"
        return None

    def judge_connection(self, address, port):
        return "connection" if all(self.judge_route(destination, address, port)
                                   for destination in self.destinations_at(address)) else None

    def judge_hello(self, address, port, sni):
        return None if any(
            not self.judge_route(destination, address, port) and
            (self.mode(destination, port) == "raw" or
             names_server(sni, destination))
            for destination in self.destinations_at(address)) else "hello"

    def judge_lookup(self, name):
        allows = [rule for rule in self.policy.allow if closeness(rule, name)]
        if self.halted or not allows or any(
                closeness(rule, name) and not (rule.ports or rule.methods or rule.paths)
                for rule in self.policy.deny):
            return "look-up"
        if HONEYTOKEN in name and not any(map(records_honeytokens, allows)):
            return "honeytoken"
        return None

    def judge_request(self, request, destination):
        """`destination` is the name or address that the sandbox dialled."""
        port = request.port
        if objection := self.judge_route(destination, request.address, port):
            return objection
        if request.tls and self.mode(destination, port) != "raw" and (
                not names_server(request.sni, destination)):
            return "fronting"
        if self.is_opaque(destination, port, request.tls):
            return "secret" if SECRET_MARK in request.text else None
        if not request.hosts or not all(names_host(host, destination, port)
                                        for host in request.hosts):
            return "fronting"
        if request.method == "CONNECT":
            return "method"
        if any(map(request.values, DROPPED_HEADERS)) or any(
                value.lower() != "websocket" for value in request.values("upgrade")):
            return "header"
        if any(denies(rule, request) for rule in self.denials(destination, request.address, port)):
            return "denied request"
        allows = self.allows(destination, port)
        objection = self.judge_by_allows(request, allows)
        # A method in another case, or a list of them, may leave the request to a wider rule. So may
        # a body that turns out empty, which no server reports.
        for method in (request.spelled, *request.overrides, request.method in READING and "POST"):
            if objection and method:
                as_sent = copy.copy(request)
                as_sent.methods = request.methods | {method}
                objection = self.judge_by_allows(as_sent, allows) and objection
        return objection

    def judge_by_allows(self, request, allows):
        # No wider pattern adds to a model's rule, or to a rule with packages at its paths.
        widest = max((near for near, rule in allows if "model-api" in rule.profile or (
            rule.packages and allow_matches(rule.paths, request.readings))), default=(0, 0))
        tried = [(near, rule, mismatch(rule, request)) for near, rule in allows if near >= widest]
        matching = [(near, rule) for near, rule, why in tried if not why]
        if not matching:
            return tried[0][2]
        # An LFS batch may pass by any other rule instead.
        others = [pair for pair in matching if not reads_lfs_batch(pair[1], request)] or matching
        objections = [self.judge_by_rule(request, rule) for near, rule in matching
                      if near in (matching[0][0], others[0][0])]
        return objections[0] if all(objections) else None

    def judge_by_rule(self, request, rule):
        """By the rule that decides the request's keys."""
        if request.address in self.world.private and not rule.private:
            return "floor"
        if secrets := request.text.count(SECRET_MARK):
            if not (secrets == 1 and rule.secret and request.tls and "TRACE" not in request.methods
                    and request.values(rule.secret.lower()) == [rule.secret_value]):
                return "secret"
        if not records_honeytokens(rule) and holds_honeytoken(request.text):
            return "honeytoken"
        if "model-api" in rule.profile:
            return judge_model_request(rule, request)
        if rule.packages:
            return judge_package_request(rule, request)
        return judge_lfs_batch(request) if reads_lfs_batch(rule, request) else None
