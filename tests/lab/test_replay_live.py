# SPDX-License-Identifier: BSD-3-Clause
"""Traffic that `capture` recorded replays to the verdicts that it got live."""

import json
from collections import Counter

from lab import wait_until
from lab.events import Event

POLICY = '''on_deny = "%s";
allow = ({ name = "site"; hosts = ["ok.test"]; methods = ["GET"]; },
         { name = "blind"; hosts = ["www.ok.test"]; mode = "sni"; });
deny = ({ name = "secret"; hosts = ["ok.test"]; paths = ["/secret/**"]; });'''


def verdicts(events):
    """Each verdict by its flow, but for the requests inside TLS."""
    encrypted = {event["community_id"] for event in events if event["type"] == "tls"}
    return Counter(
        (event["community_id"], event["type"], event["verdict"], event["reason"], event["rule"],
         event["dns.rrname"] or event["http.url"] or event["tls.sni"] or event["sallyport.name"])
        for event in events
        if event["type"] in ("flow", "dns", "tls", "http") and event["verdict"]
        and not event["sallyport.follow_up"]
        and not (event["type"] == "http" and event["community_id"] in encrypted)
        and not (event["flow.state"] == "relayed" and event["verdict"] == "allow"))


def test_a_recording_replays_to_its_live_verdicts(lab, gateway, sandbox, web, canaries, folder):
    for on_deny in ["decoy", "reject"]:
        policy, recording = folder / "p.conf", folder / f"{on_deny}.pcap"
        policy.write_text(POLICY % on_deny)
        box = sandbox(policy)
        with gateway.spawn("capture", box.name, "-w", recording) as capture:
            wait_until(lambda: recording.exists() and recording.stat().st_size, "the pcap header")
            for words in ["-4 http://ok.test/ http://ok.test/secret/a", "-6 http://ok.test/ -d a",
                          "http://ok.test/ -H Host:denied.test", "https://ok.test/",
                          "-k https://www.ok.test/", "https://denied.test/", "http://ok.test:9999/",
                          "--connect-to ::ok.test: https://denied.test/",
                          f"http://{canaries.public.ipv4}/ -H Host:ok.test",
                          f"http://{canaries.corporate.ipv4}/"]:
                box.curl(*words.split(), check=False)
            box.detach()
            capture.wait()
        output = lab.sallyport("replay", recording, "--policy", policy, "--json").stdout
        live = verdicts(box.events())
        assert verdicts([Event(json.loads(line)) for line in output.splitlines()]) == live
        assert {verdict[3] for verdict in live} >= {
            "allowed", "deny_rule", "method_not_allowed", "fronting", "no_rule", "private_network"}
    canaries.assert_silent()


def test_a_policy_learned_from_the_log_lets_the_task_through(lab, sandbox, web, folder):
    box = sandbox("")
    assert box.curl("https://ok.test/").stdout != web.PAGE
    box.wait_event(type="decoy", http__http_method="GET")
    log = "".join(json.dumps(event) + "\n" for event in box.events())
    box.set_policy(lab.sallyport("learn", "-", input=log).stdout)
    assert box.curl("https://ok.test/").stdout == web.PAGE
    box.curl("https://ok.test/", "-d", "a", check=False)
    box.wait_event(reason="method_not_allowed")
    assert box.curl("https://denied.test/").stdout != web.PAGE
