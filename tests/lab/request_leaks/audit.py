# SPDX-License-Identifier: BSD-3-Clause
"""Holds all that the world heard against the oracles of its time, and against the log.

A state is a policy, with or without a halt. It may apply from the moment when it is asked for until
its successor is acknowledged. What the world hears must pass under one of the states that may have
applied since it was sent.
"""

import bisect
import json
import re
import time
from collections import Counter
from dataclasses import dataclass

from .oracle import Request
from .rules import SECRET_MARK
from .tap import Tap
from .world import Lines

# A request that goes on under a new policy has had its head changed under the old one.
SETTLED_AT_THE_START = ("secret", "own key", "header", "honeytoken")


@dataclass
class Finding:
    objection: str
    heard: object
    oracles: list
    sent: object = None

    def __str__(self):
        flights = self.sent.flights if self.sent else ()
        policies = "\nor under\n".join(
            "a halt" if oracle.halted else str(oracle.policy) for oracle in self.oracles)
        return (f"{self.objection}: the world heard {self.heard}\n" +
                "".join(f"the sandbox sent {flight.text.encode('latin-1')}\n" for flight in flights)
                + f"under\n{policies}")


def record_key(agent, method, destination, target):
    """The log escapes what is not ASCII."""
    return agent, method.upper(), destination, re.match(r"[!-\[\]-~]*", target)[0]


class Audit:
    def __init__(self, world, servers, traffic, log):
        self.servers, self.traffic = servers, traffic
        self.tap, self.log = Tap(world), Lines(log)
        self.log.offset = log.stat().st_size
        self.oracles, self.acknowledged = [], []
        self.opened = {}  # the time of each connection, by its two ends
        self.recorded, self.to_be_recorded = set(), []
        self.quarantines = 0
        self.findings = []
        self.reached, self.heard = Counter(), Counter()

    def begin(self, oracle):
        """Call before a change is asked for, and acknowledge() once it has been made."""
        self.observe()
        self.oracles.append(oracle)

    def acknowledge(self):
        self.acknowledged.append(time.time_ns())

    def since(self, moment):
        return self.oracles[max(bisect.bisect(self.acknowledged, moment) - 1, 0):]

    def for_flight(self, flight):
        """A halt cuts a connection for good, so no later release applies to it."""
        oracles = self.since(flight.time or 0)
        halts = [at for at, oracle in enumerate(oracles) if oracle.halted]
        return oracles[:halts[0] + 1] if halts else oracles

    def require(self, oracles, judge, heard, sent=None):
        objections = [judge(oracle) for oracle in oracles]
        if all(objections):
            self.findings.append(Finding(objections[0], heard, oracles, sent))
        return not all(objections)

    def observe(self):
        # In this order, the connection of each report is known by the time it is judged.
        reports = self.servers.read_reports()
        for arrival in self.tap.read():
            self.judge_arrival(arrival)
        for server, report in reports:
            ends = report["address"], report["port"], report["peer"]
            # It is an earlier test's, or Node lost the port because the connection was reset.
            if ends not in self.opened and not self.sender_of(report.get("headers", ())):
                continue
            if "hello" in report:
                self.heard["hellos", server] += 1
                self.require(self.since(self.opened[ends]),
                             lambda oracle: oracle.judge_hello(*ends[:2], report["hello"]),
                             (server, report))
            else:
                self.judge_request(server, Request(**report), self.opened.get(ends, 0))

    def sender_of(self, headers):
        return next((self.traffic.sent.get(value) for name, value in headers
                     if name.lower() == "user-agent"), None)

    def judge_arrival(self, arrival):
        oracles = self.since(arrival.time)
        if arrival.name is None:
            self.heard["connections", self.servers.server_of.get(arrival.address)] += 1
            self.opened.setdefault(arrival[1:4], arrival.time)
            self.require(oracles, lambda oracle: oracle.judge_connection(*arrival[1:3]), arrival)
        else:
            self.heard["look-ups", self.servers.server_of.get(arrival.name)] += 1
            self.require(oracles, lambda oracle: oracle.judge_lookup(arrival.name) if
                         arrival.name in self.traffic.dialled else "forwarded query", arrival)

    def judge_request(self, server, request, opened):
        agent = "".join(request.values("user-agent"))
        sent = self.sender_of(request.headers)
        oracles = self.for_flight(sent.flights[0]) if sent else self.since(opened)
        destinations = [sent.destination] if sent else oracles[0].destinations_at(request.address)

        def judge(oracle):
            objections = [oracle.judge_request(request, each) for each in destinations]
            return objections[0] if all(objections) else None

        def judge_its_end(oracle):
            return None if (objection := judge(oracle)) in SETTLED_AT_THE_START else objection

        passed = self.require(oracles, judge, (server, request), sent)
        # Python takes the end of a relay's connection for the end of a head.
        has_ended = request.whole and (request.body or server != "python")
        if passed and sent and len(sent.flights) > 1 and has_ended:
            self.require(self.for_flight(sent.flights[1]), judge_its_end, (server, request), sent)
        # An index that the gateway fetches for a request has that request's User-Agent.
        if sent and not sent.reached and (sent.kind != "package" or any(
                request.target in flight.text for flight in sent.flights)):
            sent.reached = True
            self.reached[sent.kind, server] += 1
        self.heard[f"{request.version} {'TLS' if request.tls else 'plain'}", server] += 1
        self.heard["secrets", server] += SECRET_MARK in request.text
        keys = [record_key(agent, request.method, each, request.target) for each in destinations]
        if request.method == "GET" and sent and sent.destination.startswith("mirror."):
            # The gateway needs the whole of an index that it filters.
            keys.append(record_key(agent, "HEAD", sent.destination, request.target))
        keys += [(each, request.port) for each in destinations
                 if any(oracle.is_opaque(each, request.port, request.tls) for oracle in oracles)]
        self.to_be_recorded.append((keys, Finding("no record", (server, request), oracles, sent)))

    def read_log(self):
        for line in self.log.read():
            if '"event_type":"alert"' in line:
                self.quarantines += "quarantine" in json.loads(line)["sallyport"].get("actions", ())
            elif '"verdict":"allow"' in line and ('"http_method"' in line or '"relayed"' in line):
                event = json.loads(line)
                destination = event["sallyport"].get("name", event["dest_ip"])
                if http := event.get("http"):
                    self.recorded.add(record_key(http.get("http_user_agent", ""),
                                                 http["http_method"], destination, http["url"]))
                else:
                    self.recorded.add((destination, event["dest_port"]))

    def finish(self):
        """Call once the sandbox is detached, which completes its log."""
        self.observe()
        self.read_log()
        self.findings += [finding for keys, finding in self.to_be_recorded
                          if self.recorded.isdisjoint(keys)]
        self.tap.close()
