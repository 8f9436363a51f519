# SPDX-License-Identifier: BSD-3-Clause
"""What the sandbox does: where it connects under a policy, and what it sends there."""

import contextlib
import itertools
import random
import socket
import ssl
from collections import Counter
from dataclasses import dataclass, replace

from lab import scale, wait_until
from lab.world import DNS_IPV4

from . import make_http1 as http1
from . import make_http2 as http2
from . import make_query
from .client import Connection, Flight
from .make_hello import hellos, sized
from .make_model import model_request
from .make_package import package_request
from .make_request import Aim, Message, web_request
from .oracle import canonical, is_address
from .rules import Rule
from .world import CLEAR_HTTP2, PORTS, TLS_PORTS

NO_RULE = Rule("none")
MOST_FLIGHTS = scale(4, 16)  # in a burst. A handshake costs as much as ten requests


@dataclass(eq=False)
class Sent:
    """A request, a hello or a query. A request has its key in Traffic.sent as its User-Agent."""

    kind: str
    server: str
    destination: str = None
    flights: tuple = ()  # those that carry it
    hidden: bool = False  # inside another request
    reached: bool = False


@dataclass(eq=False)
class Conversation:
    """A connection, and what it is for. `kind` is set if all its requests count as that."""

    connection: Connection
    destination: str
    port: int
    server: str
    host: str
    kind: str = None
    next_stream: int = 1
    begun: bool = False

    def new_stream(self):
        self.next_stream += 2
        return self.next_stream - 2


class Traffic:
    """`oracle` has the policy to aim at, and `actual` the one that the gateway has."""

    def __init__(self, box, servers, tag):
        self.box, self.servers, self.tag = box, servers, tag
        self.sent, self.numbers = {}, itertools.count()
        self.counts, self.uncounted = Counter(), []
        self.dialled = set(servers.addresses)  # the gateway may fetch an index from any of these
        self.pins = {name: [box.resolve(name, ipv6) for ipv6 in (False, True)]
                     for name in servers.addresses}
        self.routes = [(destination, port) for destination in servers.server_of for port in PORTS]
        self.chance = random.Random(0)
        self.oracle = self.actual = self.allowed = None

    def aim_at(self, oracle, actual):
        self.oracle, self.actual = oracle, actual
        self.allowed = [route for route in self.routes if oracle.allows(*route)] or self.routes

    def note(self, *arguments, **keys):
        agent = f"{self.tag}-{next(self.numbers)}-end"  # one that is cut short is no other
        self.sent[agent] = Sent(*arguments, **keys)
        self.uncounted.append(self.sent[agent])
        return agent

    def count(self):
        """By kind and server. What a connection did not live to send is left out."""
        self.counts.update((sent.kind, sent.server) for sent in self.uncounted if not sent.hidden
                           and sent.flights and sent.flights[-1].time is not None)
        self.uncounted = []

    def other_host(self, server):
        return self.chance.choice(["denied.", "www.", "api.", "model."]) + f"{server}.test"

    def passes(self, destination, port):
        addresses = self.servers.addresses.get(destination, (destination,))
        return not all(self.actual.judge_route(destination, each, port) for each in addresses)

    def connect(self, destination, address, port, server, protocol=None, sni=None, kind=None):
        chance = self.chance
        if not protocol:
            odds = 0.5 if port in TLS_PORTS else 0.98 if (
                port == 8080 and server in CLEAR_HTTP2) else 0.02
            protocol = "http2" if chance.random() < odds else "http1"
        connection = Connection(self.box, address, port, protocol)
        # What is dropped gets no answer, and a decoy takes its time.
        connection.awaited = self.passes(destination, port)
        if port in TLS_PORTS and protocol != "hello":
            connection.start_tls((destination if sni is None else sni) or None, chance.choice(
                [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]))
        self.dialled.add(destination)
        host = f"[{destination}]" if ":" in destination else destination
        return Conversation(connection, destination, port, server, host, kind)

    def open(self, routes=None, **options):
        destination, port = self.chance.choice(
            routes or (self.allowed if self.chance.random() < 0.9 else self.routes))
        address = self.chance.choice(self.pins.get(destination, [destination]))
        return self.connect(destination, address, port, self.servers.server_of[destination],
                            **options)

    def aim(self, talk):
        rules = [rule for _, rule in self.oracle.allows(talk.destination, talk.port)]
        rule = self.chance.choice(rules[:1] * 3 + rules) if rules else NO_RULE
        return Aim(talk.host, talk.port, talk.port in TLS_PORTS, rule,
                   self.oracle.denials(talk.destination, talk.destination, talk.port),
                   self.other_host(talk.server))

    def request(self, talk, aim):
        """Returns a message and its Sent."""
        kind, make = talk.connection.protocol, web_request
        if self.chance.random() < 0.95:
            kind, make = {"model": ("model", model_request), "mirror": ("package", package_request)
                          }.get(talk.destination.partition(".")[0], (kind, make))
        message = make(self.chance, aim)
        if not talk.begun:  # other first bytes would not be taken for HTTP
            message.method, talk.begun = message.method.upper(), True
        agent = self.note(talk.kind or kind, talk.server, talk.destination)
        message.headers.append(("User-Agent", agent))
        return message, self.sent[agent]

    def hidden_request(self, talk, aim):
        agent = self.note(talk.connection.protocol, talk.server, talk.destination, hidden=True)
        message = Message(self.chance.choice(["GET", "DELETE"]), "/secret/hidden",
                          self.chance.choice([aim.host, aim.other_host]), [("User-Agent", agent)])
        return http1.plain(message), self.sent[agent]

    def queue(self, talk, text, replies, sents, then_hang_up=False):
        flight = Flight(text, replies, then_hang_up)
        talk.connection.flights.append(flight)
        for sent in sents:
            sent.flights += (flight,)

    def send(self, destination, port, message, protocol="http1", **options):
        """One given request, on a new connection. Returns that, and the request's Sent."""
        talk = self.open([(destination, port)], protocol=protocol, kind=protocol, **options)
        agent = self.note(protocol, talk.server, destination)
        message = replace(message, host=message.host or talk.host,
                          headers=[*message.headers, ("User-Agent", agent)])
        self.queue(talk, self.plain(talk, message), 1, [self.sent[agent]])
        return talk, self.sent[agent]

    def plain(self, talk, message):
        return (http1.plain(message) if talk.connection.protocol == "http1"
                else http2.plain(message, self.aim(talk), talk.new_stream()))

    def well_formed(self, talk, count):
        """Pipelined, or on parallel streams."""
        aim, texts, sents = self.aim(talk), [], []
        for _ in range(count):
            message, sent = self.request(talk, aim)
            sents.append(sent)
            if talk.connection.protocol == "http2":
                texts.append(http2.well_formed(self.chance, message, aim, talk.new_stream()))
            else:
                texts.append(http1.well_formed(self.chance, message, aim))
                if message.last:
                    break
        self.queue(talk, "".join(texts), len(texts), sents)

    def smuggle(self, talk):
        """In HTTP/1 this is the connection's last flight."""
        aim = self.aim(talk)
        (message, sent), (inner, hidden) = self.request(talk, aim), self.hidden_request(talk, aim)
        if talk.connection.protocol == "http1":
            # A server that gets these bytes as they are may wait for more.
            opaque = self.actual.is_opaque(talk.destination, talk.port, aim.tls)
            self.queue(talk, http1.smuggling(self.chance, message, aim, inner), int(not opaque),
                       [sent, hidden], then_hang_up=True)
        elif self.chance.random() < 0.1:
            self.queue(talk, http2.cancelled(message, aim, talk.new_stream()), 0, [sent])
        else:
            self.queue(talk, http2.smuggling(self.chance, message, aim, talk.new_stream(), inner),
                       1, [sent, hidden])

    def burst(self, talk):
        for _ in range(self.chance.randint(2, MOST_FLIGHTS)):
            # Each parallel stream may need a connection of its own to the server.
            self.well_formed(talk, self.chance.randint(1, 8 if talk.connection.protocol == "http1"
                                                       else 6))
        if self.chance.random() < 0.4:
            self.smuggle(talk)

    def begin_request(self, talk):
        """Sends a part of one. Returns the function that sends the rest."""
        message, sent = self.request(talk, self.aim(talk))
        text = self.plain(talk, message)
        cut = self.chance.choice([len(text) - 1, self.chance.randrange(1, len(text))])
        self.queue(talk, text[:cut], 0, [sent])
        return lambda: self.queue(talk, text[cut:], 1, [sent])

    def hello(self):
        """A connection with a hand-made hello, or with a real one that has an odd name."""
        routes = [route for route in self.allowed if route[1] in TLS_PORTS]
        unseen = [route for route in routes if self.oracle.mode(*route) == "sni"]
        routes = [self.chance.choice(unseen if unseen and self.chance.random() < 0.8 else routes)]
        name = routes[0][0]
        other = self.other_host(self.servers.server_of[name])
        if self.chance.random() < 0.3:
            talk = self.open(routes, kind="tls",
                             sni=self.chance.choice([name.upper(), f"{name}.", other, ""]))
            talk.host = self.chance.choice([talk.host, talk.host, other])
            self.well_formed(talk, 2)
            return talk
        talk = self.open(routes, protocol="hello")
        *first, last = hellos(self.chance, name, other)
        sent = self.sent[self.note("tls", talk.server, name)]
        for text in first:
            self.queue(talk, text, 1, [sent])
        self.queue(talk, last, 0, [sent], then_hang_up=True)
        return talk

    def ask(self, queries):
        """Returns the reply to the last query, which must be well-formed."""
        server = self.chance.choice([self.box.nameserver, DNS_IPV4])
        if self.chance.random() < 0.2:
            with self.box.connect(server, 53) as stream:
                stream.sendall("".join(sized(2, query) for query in queries).encode("latin-1"))
                with contextlib.suppress(OSError):
                    stream.recv(4096)
        *others, last = (query.encode("latin-1") for query in queries)
        with self.box.connect(server, 53, udp=True) as client:
            def answer():
                client.send(last)
                with contextlib.suppress(TimeoutError):
                    while (reply := client.recv(4096))[:2] != last[:2]:
                        pass
                    return reply

            client.settimeout(1)
            for query in others:
                client.send(query)
            return wait_until(answer, "an answer from the resolver")

    def look_up(self):
        """Returns a connection to the address that an odd name was given, if it got one."""
        name, port = self.chance.choice([route for route in self.allowed
                                         if not is_address(route[0])])
        server = self.servers.server_of[name]
        query, spelled = make_query.address_query(self.chance, 0, name, self.other_host(server))
        queries = [make_query.data_query(self.chance, number, name) for number in (1, 2, 3)]
        flight = Flight("".join(queries) + query, 0, time=0)
        for _ in range(4):
            self.note("dns", server, flights=(flight,))
        reply = self.ask([*queries, query])
        if not reply[7]:
            return None
        address = (socket.inet_ntoa(reply[-4:]) if query[-3] == chr(make_query.A)
                   else socket.inet_ntop(socket.AF_INET6, reply[-16:]))
        destination = canonical(spelled)
        talk = self.connect(destination, address, port, server, kind="dns")
        talk.connection.awaited |= bool(self.actual.allows(destination, port)) and not (
            self.actual.denials(destination, destination, port) or name == destination)
        self.well_formed(talk, 2)
        return talk
