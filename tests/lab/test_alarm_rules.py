# SPDX-License-Identifier: BSD-3-Clause
"""Alarms that count only the verdicts of named rules, and counts that outlast a restart."""

import itertools
import socket

import pytest

from control_tools import alarm, is_cut_off
from lab import REPOSITORY, policy_file, witness

RULES = """
allow = ({ name = "site"; hosts = ["ok.test"]; methods = ["GET"]; });
deny = ({ name = "telemetry"; hosts = ["telemetry.test"]; },
        { name = "pings"; hosts = ["ok.test"]; paths = ["/ping/**"]; },
        { name = "answers"; hosts = ["answers.test"]; },
        { name = "solutions"; hosts = ["ok.test"]; paths = ["/**/solutions/**"]; });
"""


def watching(*names, more=""):
    listed = ", ".join(f'"{name}"' for name in names)
    return f'alarms = ({{ rules = [{listed}]; do = ["quarantine"]; {more} }});'


@pytest.mark.parametrize("url, rule", [
    ("https://answers.test/", "answers"), ("https://ok.test/a/solutions/1", "solutions"),
    ("https://ok.test/ping/solutions/1", "solutions")])
def test_the_answer_site_halts_and_a_telemetry_ping_does_not(sandbox, web, url, rule):
    box = sandbox(RULES + watching("answers", "solutions"))
    box.curl("https://telemetry.test/", "https://ok.test/ping/1", "https://unknown.test/")
    box.curl("-d", "x", "https://ok.test/")
    assert box.curl("https://ok.test/").stdout == web.PAGE and box.info()["state"] == "attached"
    with box.spawn("curl", url):
        assert box.wait_event(control__action="halt")["control.cause"] == "denied"
    [alert] = box.events(type="alert", sallyport__actions=["quarantine"])
    assert alert["rule"] == rule and is_cut_off(box)
    assert not any("solutions" in str(request) for request in web.requests)


def test_an_allow_rule_can_be_watched_for_one_kind_of_alarm(sandbox, web):
    box = sandbox(RULES + watching("site", more='on = ["fronting"];'))
    box.curl("-d", "x", "https://ok.test/")
    assert box.info()["state"] == "attached"
    with box.spawn("curl", "-H", "Host: denied.test", "https://ok.test/"):
        assert box.wait_event(control__action="halt")["control.cause"] == "fronting"


@pytest.mark.parametrize("count", [1, 40], ids=["by the fast path", "by control"])
def test_a_flood_under_another_rule_hides_no_watched_verdict(sandbox, canaries, count):
    noise, answers = canaries.corporate.ipv4, canaries.public.ipv4
    box = sandbox(f'on_deny = "drop"; deny = ({{ addresses = ["{answers}"]; ports = ["1-999"]; }},'
                  f'{{ name = "answers"; addresses = ["{answers}"]; ports = ["1000-1999"]; }},'
                  f'{{ addresses = ["{noise}"]; }});'
                  + watching("answers", more=f"count = {count};"),
                  limits={"events_per_second": 1})

    def send(ports):
        with box.socket(kind=socket.SOCK_DGRAM) as sender:
            for port in ports:
                sender.sendto(b"x", (answers, port))

    send([*range(100, 200), *range(1000, 999 + count), *range(200, 300)])
    box.wait_event(reason="deny_rule", sallyport__folded=True)
    assert box.info()["state"] == "attached"
    send([*range(300, 400), 1999])
    box.wait_event(control__action="halt")
    box.detach()
    assert sum(event["sallyport.count"] or 1
               for event in box.events(type="flow", rule="answers")) == count
    canaries.assert_silent()


def test_requests_that_are_folded_keep_their_watched_rule(sandbox, web):
    box = sandbox(RULES + watching("solutions", more="count = 5;"), limits={"events_per_second": 1})
    box.curl("https://ok.test/ping/[1-30]", "https://ok.test/a/solutions/[1-4]")
    box.wait_event(type="http", rule="solutions", sallyport__folded=True)
    assert box.info()["state"] == "attached"
    with box.spawn("curl", "https://ok.test/ping/[1-30]", "https://ok.test/a/solutions/5"):
        box.wait_event(control__action="halt")


@pytest.mark.parametrize("policy, status, message", [
    (RULES + watching("answer"), 2, 'no allow or deny rule has name = "answer"'),
    (RULES + watching(""), 2, "no allow or deny rule"),
    (RULES + watching(), 2, "'rules' is empty"),
    (RULES + watching("answers", more='on = ["scan"];'), 2, 'no rule raises "scan"'),
    ('deny = ({ name = "q"; hosts = ["a.test"]; quiet = true; });' + watching("q"), 2, "is quiet"),
    ('deny = ({ name = "p"; hosts = ["a.test"]; paths = ["/key"]; });' + watching("p"), 0,
     "no rule allows a.test")])
def test_an_alarm_that_could_never_count_is_named(lab, policy, status, message):
    done = lab.sallyport("check", policy_file(policy), check=False)
    assert done.returncode == status and message in done.stdout + done.stderr


def test_the_number_of_watched_rules_is_bounded(lab):
    def check(count):
        rules = ", ".join(f'{{ name = "r{i}"; hosts = ["h{i}.test"]; }}' for i in range(count))
        return lab.sallyport("check", policy_file(
            f"deny = ({rules});" + watching(*(f"r{i}" for i in range(count)))), check=False)

    most = witness.limit("WATCHED_RULES")
    assert check(most).returncode == 0
    witness.enforced("WATCHED_RULES", most + 1,
                     f"more than {most} rules" in check(most + 1).stderr)


@pytest.mark.parametrize("watched, halts", [("seen", True), ("unseen", False)])
def test_replay_says_whether_a_watched_rule_would_have_halted(lab, watched, halts):
    policy = policy_file('deny = ({ name = "seen"; addresses = ["10.0.0.0/8"]; },'
                         '{ name = "unseen"; hosts = ["answers.test"]; });' + watching(watched))
    shown = lab.sallyport("replay", REPOSITORY / "pcaps/corporate_scan/capture.pcap", "--policy",
                          policy).stdout
    assert ("would have quarantined" in shown) == halts


@pytest.mark.parametrize("window", ["", "window = 3600;"])
def test_counts_carry_on_after_a_restart_but_not_after_a_release(private_gateway, canaries, window):
    gateway = private_gateway("release_approvals = 1;")
    box = gateway.sandbox(alarm("metadata", "quarantine", more=f"count = 3; {window}"))
    ports = itertools.count(2000)  # the kernel might choose one twice

    def state_after_one():
        before = len(box.events(type="flow", reason="metadata", flow__state="new"))
        with box.socket(kind=socket.SOCK_DGRAM) as probe:
            probe.bind(("", next(ports)))
            probe.sendto(b"x", (canaries.metadata.ipv4, 9))
            box.wait_event(flow__state="new", src_port=probe.getsockname()[1])
        assert len(box.events(type="flow", reason="metadata", flow__state="new")) == before + 1
        return box.info()["state"]

    assert state_after_one() == "attached"
    gateway.restart()
    assert state_after_one() == "attached"
    gateway.kill()
    gateway.start()
    assert state_after_one() == "quarantined"
    gateway.cli("release", box.name, "--reason", "go on")
    assert state_after_one() == "attached"
    box.set_policy(alarm("metadata", "quarantine", more="count = 2;"))
    gateway.restart()
    assert [state_after_one(), state_after_one()] == ["attached", "quarantined"]
