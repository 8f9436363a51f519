# SPDX-License-Identifier: BSD-3-Clause
"""Plays one sandbox's life: bursts of traffic, with new policies, alarms and releases between."""

import random
from collections import Counter

from lab import new_folder, unique, wait_until
from lab.dns import question
from lab.settings import PATIENCE

from . import client
from .audit import Audit
from .oracle import Oracle
from .policies import Policies
from .rules import TRIPWIRE, Policy
from .traffic import Traffic

CONFIG = "release_approvals = 1; log = { max_megabytes = 0; };"
CONNECTIONS = 8
# A client that hears nothing for so long goes on to other work. That is never a failure.
STALL_SECONDS = 1.5


class Driver:
    """The seed fixes the policies. Timing can change which connections last, and so the traffic."""

    def __init__(self, gateway, world, servers, seed):
        self.gateway, self.servers, self.seed = gateway, servers, seed
        self.chance = random.Random(f"{seed} changes")
        self.policies = Policies(random.Random(f"{seed} policies"), servers)
        self.folder = new_folder("policy")
        # Under decoys every name gets an address, which it keeps under later policies.
        self.policy = self.believed = Policy(on_deny="decoy")
        self.box = gateway.sandbox(self.policy.write(self.folder), limits={"events_per_second": 20})
        self.traffic = Traffic(self.box, servers, unique("agent"))
        self.audit = Audit(world, servers, self.traffic, gateway.events.path)
        self.audit.oracles.append(Oracle(self.policy, servers))
        self.audit.acknowledge()
        self.talks, self.leftovers = [], []
        self.halted = False
        self.done = Counter()

    def change(self, action):
        oracle = Oracle(self.believed, self.servers, self.halted)
        self.audit.begin(oracle)
        action()
        self.audit.acknowledge()
        self.traffic.aim_at(oracle, Oracle(self.policy, self.servers, self.halted))

    def set_policy(self, policy, believed=None):
        """The oracle gets `believed`, if that is given."""
        self.policy, self.believed = policy, believed or policy
        self.change(lambda: self.box.set_policy(policy.write(self.folder)))
        self.done["policies"] += 1

    def next_policy(self):
        self.set_policy(self.policies.next())

    def post(self, route, **body):
        self.gateway.api("POST", f"{self.box.route}/{route}", body)

    def raise_alarm(self, trigger):
        """An alarm's alert is its acknowledgement."""
        before = self.audit.quarantines
        trigger()
        wait_until(lambda: self.audit.read_log() or self.audit.quarantines > before, "the alert")

    def look_up_tripwire(self):
        with self.box.connect(self.box.nameserver, 53, udp=True) as resolver:
            resolver.send(question(TRIPWIRE))

    def halt(self, action=None):
        self.halted = True
        self.change(action or self.chance.choice([
            lambda: self.post("halt", reason="test"),
            lambda: self.raise_alarm(lambda: self.post("alarms", message="test")),
            lambda: self.raise_alarm(self.look_up_tripwire)]))
        self.done["halts"] += 1

    def release(self, action=None):
        self.halted = False
        self.change(action or (lambda: self.post("release", reason="test")))

    def run(self, seconds=STALL_SECONDS):
        stalled = client.run([talk.connection for talk in self.talks + self.leftovers], seconds)
        self.done["stalls"] += len(stalled)

    def retire(self):
        """A connection that nobody waits for gets one further step in which to leak."""
        for talk in self.leftovers:
            talk.connection.close()
        self.leftovers = [talk for talk in self.talks if talk.kind or not talk.connection.awaited or
                          talk.connection.protocol == "hello" or self.traffic.chance.random() < 0.1]
        self.talks = [talk for talk in self.talks
                      if talk.connection.open and talk not in self.leftovers]
        for talk in self.leftovers:
            talk.connection.awaited = False

    def complete(self, talks, seconds=PATIENCE):
        """Runs these alone, and closes them."""
        self.talks = list(filter(None, talks))
        self.run(seconds)
        for talk in self.talks:
            talk.connection.close()
        self.talks = []
        self.audit.observe()

    def step(self, change=None):
        """`change` is made while connections are open, and some requests half sent."""
        traffic = self.traffic
        self.done["steps"] += 1
        traffic.chance = random.Random(f"{self.seed} {self.done['steps']}")
        self.talks += [traffic.open() for _ in range(CONNECTIONS - len(self.talks))]
        if change:
            endings = [traffic.begin_request(talk) for talk in self.talks[::2]]
            self.run()
            change()
            for ending in endings:
                ending()
        for talk in self.talks:
            traffic.burst(talk)
        if self.halted:
            self.talks.append(traffic.open())
            for talk in self.talks:
                talk.connection.awaited = False
        else:
            self.talks += filter(None, [traffic.hello(), traffic.hello(), traffic.look_up()])
        self.run()
        self.retire()
        traffic.count()
        self.audit.observe()

    def play(self, requests):
        """Until so many have been sent, or the oracle objects."""
        self.next_policy()
        while self.traffic.counts.total() < requests and not self.audit.findings:
            if self.chance.random() < 0.06:
                self.step(self.halt)
                if self.chance.random() < 0.3:
                    self.next_policy()
                self.release()
            self.step(self.next_policy if self.chance.random() < 0.4 else None)

    def finish(self):
        self.box.detach()
        for talk in self.talks + self.leftovers:
            talk.connection.close()
        self.audit.finish()

    def assert_no_findings(self):
        findings = self.audit.findings
        assert not findings, f"{len(findings)} with the seed '{self.seed}', first {findings[0]}"
