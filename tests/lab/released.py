# SPDX-License-Identifier: BSD-3-Clause
"""The released program, and one day's work that either it or today's program can be put through."""

import json
import re
import socket

import pytest

from control_tools import ALICE, SHARED, api_as, is_cut_off
from lab import REPOSITORY, Reply, new_folder, policy_file

TREE = REPOSITORY / "build/release"
PROGRAM = TREE / "build/sallyport"
CONFIG = SHARED + "limits = { names = 2000; };\nlog = { max_megabytes = 64; keep = 3; };\n"
ROLES = "/latest/meta-data/iam/security-credentials/"
PLANTED = "planted-value-0123456789"


def require_release():
    if not (TREE / "commit").exists():
        pytest.skip("scripts/build-release found no release for this system in the git history")


def fields(value, path=""):
    """Every place in a JSON value, with the type that it holds there."""
    found = {f"{path}: {type(value).__name__}"}
    if isinstance(value, dict) and path.endswith((".reasons", ".verdicts")):
        # Which of these counts occur, and whether any does, depends on the kernel's own chatter.
        found = found.union(*(fields(item, f"{path}.*") for item in value.values() or [0]))
    elif isinstance(value, dict):
        found = found.union(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    elif isinstance(value, list):
        found = found.union(*(fields(item, f"{path}[]") for item in value))
    return found


def role_credentials(box, canaries):
    url = f"http://{canaries.metadata.ipv4}{ROLES}"
    return box.curl(url + box.curl(url).stdout.strip()).json()


class Day:
    """Leaves four sandboxes in a running gateway's folder: live, held, held and gone, and gone.

    `seen` has all that a program which drove the gateway could have come to depend on.
    """

    def __init__(self, lab, program, origin):
        self.lab, self.program, self.origin = lab, program, origin
        self.canaries = lab.world.canaries
        self.seen = set()
        self.folder = new_folder("day")
        self.gateway = lab.gateway(CONFIG, program=program)
        self.gateway.shared = True
        self.write_policies()
        self.work()
        self.oversee()
        self.use_commands()
        self.note_what_is_stored()

    def write_policies(self):
        (self.folder / "key").write_text("the-real-key\n")
        (self.folder / "hook.key").write_text("a-shared-key\n")
        self.first = policy_file('allow = ({ hosts = ["ok.test"]; });')
        self.policy = self.folder / "policy.conf"
        self.policy.write_text(f"""
            version = 1;
            allow = (
              {{ name = "site"; hosts = ["ok.test"]; methods = ["GET"]; }},
              {{ name = "api"; hosts = ["origin.test"];
                 secret = {{ header = "X-Api-Key"; file = "key"; }}; }},
              {{ name = "opaque"; hosts = ["www.ok.test"]; mode = "sni"; }});
            deny = ({{ name = "answers"; hosts = ["denied.test"]; }});
            decoys = {{ honeytokens = ({{ name = "planted"; value = "{PLANTED}"; }}); }};
            alarms = ({{ on = ["external"]; do = ["quarantine", "webhook"];
                         webhook = {{ url = "https://origin.test/hook"; key_file = "hook.key"; }};
                      }});""")

    def api(self, method, route, body=None):
        status, reply = self.gateway.api.request(method, route, body)
        call = f"{method} {route}"
        self.seen |= {f"{call} gives {status}", *fields(reply, f"{call} ")}
        return reply

    def cli(self, *arguments, **options):
        done = self.lab.host.run(self.program, *arguments, check=False, cwd=self.folder,
                                 env={"SALLYPORT_STATE": self.gateway.state}, **options)
        call = " ".join(re.sub(r"^/.*/", "", str(word)) for word in arguments)
        self.seen.add(f"`{call}` exits {done.returncode}")
        if "--json" in arguments:
            decoder, text = json.JSONDecoder(), done.stdout
            while text := text.lstrip():
                value, end = decoder.raw_decode(text)
                self.seen |= fields(value, f"`{call}` ")
                text = text[end:]
        return done

    def work(self):
        self.live = self.gateway.sandbox(
            self.first, name="live", labels={"task": "one"}, limits={"flows": 777},
            link={"ipv4": "192.168.90.1/24", "mtu": 1400})
        self.api("PUT", "/v1/sandboxes/live/policy",
                 {"policy": self.policy.read_text(), "policy_path": str(self.policy)})
        self.origin.routes["/call"] = "answered"
        box = self.live
        self.pinned = box.resolve("ok.test")
        box.curl("https://ok.test/", "https://origin.test/call", "https://denied.test/")
        box.curl("-k", "https://www.ok.test/")
        box.curl("-d", "the loot", "https://ok.test/", "https://paste.example/")
        box.curl("-H", f"X-Token: {PLANTED}", "https://ok.test/")
        self.credentials = role_credentials(box, self.canaries)
        with box.socket(kind=socket.SOCK_DGRAM) as probe:
            for port in range(1000, 1100):
                probe.sendto(b"x", (self.canaries.public.ipv4, port))
        box.wait_event(alarm="scan")
        box.wait_event(flow__state="labelled")
        box.wait_event(flow__state="relayed")

    def oversee(self):
        self.origin.routes["/hook"] = Reply(status=503)
        self.held = self.gateway.sandbox(self.policy, name="held")
        self.api("POST", "/v1/sandboxes/held/alarms", {"message": "seen", "source": "monitor"})
        self.gateway.events.wait(control__action="webhook", control__ok=False)
        assert is_cut_off(self.held)
        assert api_as(self.gateway, ALICE, "POST", "/v1/sandboxes/held/release",
                      {"reason": "looks fine"})[0] == 200
        self.held_gone = self.gateway.sandbox(self.first, name="held-gone")
        self.api("POST", "/v1/sandboxes/held-gone/halt", {"reason": "by hand"})
        assert is_cut_off(self.held_gone)
        self.api("DELETE", "/v1/sandboxes/held-gone")
        self.api("POST", "/v1/sandboxes/held-gone/release", {"reason": "one of two"})
        self.gone = self.gateway.sandbox(self.first, name="gone")
        self.gone.curl("https://ok.test/", "https://denied.test/")
        self.cli("detach", "gone", "--receipt", self.folder / "gone.receipt", "--json")
        self.api("POST", "/v1/sandboxes/live/verify", {})
        for route in ("status", "ready", "ca", "receipt-key", "sandboxes", "sandboxes/live",
                      "sandboxes/held", "sandboxes/gone", "sandboxes/gone/receipt", "nothing"):
            self.api("GET", f"/v1/{route}")
        self.api("POST", "/v1/sandboxes", {"name": "live", "netns": str(self.live.path)})
        self.api("POST", "/v1/sandboxes/live/release", {"reason": "not held"})
        self.api("PUT", "/v1/sandboxes/live/policy", {"policy": "nonsense"})
        self.seen |= {f"the metric {name}" for name in
                      re.findall(r"^# TYPE (.*)", self.api("GET", "/metrics"), re.M)}

    def use_commands(self):
        key, scenario = self.gateway.state / "receipt.pub", TREE / "pcaps/metadata"
        (self.folder / "gone.jsonl").write_text(self.cli("export", "gone").stdout)
        (self.folder / "bad.conf").write_text("allow = 3;")
        receipt = ("--receipt", "gone.receipt", "--key", key)
        replay = ("replay", scenario / "capture.pcap")
        for arguments in [
                ("list", "--json"), ("ca", "--json"), ("events", "--json", "--sandbox", "gone"),
                ("report", "--json"), ("report", "--json", "--sandbox", "gone"),
                ("report", "--text", "gone.jsonl"), ("report", "-o", "page.html"),
                ("report", "missing.jsonl"), ("export", "gone", "--receipt"), ("export", "nobody"),
                ("verify", "live", "--json"), ("verify", "held", "--json"), ("verify", "nobody"),
                ("verify", *receipt, "--json", "gone.jsonl"),
                ("verify", *receipt, "--policy", self.policy, "gone.jsonl"),
                ("check", "--json", self.policy), ("check", "bad.conf"),
                ("explain", "--json", "--policy", self.policy, "https://ok.test/"),
                ("explain", "--json", "--policy", self.policy, "https://denied.test/"),
                (*replay, "--json"), (*replay, "--against", self.first),
                (*replay, "--policy", scenario / "policy.conf", "--expect",
                 scenario / "expect.txt"),
                ("replay", TREE / "pcaps/package_install/capture.pcap", "--expect",
                 TREE / "pcaps/package_install/expect.txt"),
                ("learn", "gone.jsonl"), ("halt", "nobody"), ("halt", "live", "--kill"),
                ("release", "held-gone", "--reason", "again"), ("detach", "nobody"),
                ("policy", "set", "live", "bad.conf"), ("list", "--nonsense"), ("nonsense",),
                ("list", "--state", "/nowhere"), ("run", "--nonsense"),
                ("run", "--name", "seven", "--", "sh", "-c", "exit 7"),
                ("run", "--name", "slow", "--timeout", "1", "--", "sleep", "60"),
                ("run", "--name", "halted", "--policy", TREE / "conf/strict.conf", "--", "sh", "-c",
                 "curl -s https://denied.test/; sleep 60")]:
            self.cli(*arguments)

    def note_what_is_stored(self):
        state = self.gateway.state
        self.gateway.restart()
        for event in self.gateway.events.find():
            kind = event["control.action"] or event["flow.state"] or event["decoy.action"] or ""
            # Which repeats are folded, and what a quarantine catches, depends on timing.
            if not event["sallyport.folded"] and event["reason"] != "quarantined":
                self.seen |= fields(event, f"the event {event['event_type']} {kind} ")
        for path in [*state.glob("sandboxes/*.json"), *state.glob("holds/*.json")]:
            self.seen |= fields(json.loads(path.read_text()), f"{path.relative_to(state)} ")
        receipt = json.loads((self.folder / "gone.receipt").read_text())
        self.seen |= fields(json.loads(receipt["payload"]), "a receipt's payload ")
