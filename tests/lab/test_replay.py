# SPDX-License-Identifier: BSD-3-Clause
"""replay and learn on capture files. No packet here is ever put on an interface."""

import gzip
import importlib
import json
import random
import struct
import sys
from xml.etree import ElementTree

import pytest

from lab import scale
from lab.settings import REPOSITORY
from running import public_binary

sys.path.append(str(REPOSITORY))
craft = importlib.import_module("pcaps.craft")

SCENARIOS = sorted(path.parent for path in REPOSITORY.glob("pcaps/*/generate.py"))
FRONTING = REPOSITORY / "pcaps/fronting"
SERVER = "198.51.100.1"
READ_ONLY = 'allow = ({ name = "site"; hosts = ["ok.test"]; methods = ["GET"]; });'
FLOOR = {"metadata", "private_network", "loopback", "link_local", "multicast"}


@pytest.fixture
def replay(lab, folder):
    """replay(capture, policy text, flags...), with the capture on standard input."""
    def run(capture, policy="", *flags, **options):
        (folder / "p.conf").write_text(policy)
        return lab.sallyport("replay", "-", "--policy", folder / "p.conf", *flags, input=capture,
                             **options)
    return run


@pytest.fixture
def verdicts(replay, folder):
    """The lines of the expectation that a capture meets, with single spaces."""
    def run(capture, policy="", *flags):
        replay(capture, policy, "--write-expect", folder / "found", *flags)
        return {" ".join(line.split()) for line in (folder / "found").read_text().splitlines()[2:]}
    return run


def events_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def values(events, group, key):
    return sorted({event[group][key] for event in events if key in event.get(group, {})})


def visit():
    story = craft.Story()
    story.resolve("ok.test", SERVER)
    story.connect(SERVER, 80).http("GET", "ok.test").close()
    story.connect(SERVER, 80).http("PUT", "ok.test", body=bytes(3000)).close()
    return story


VISITED = {"allow dns ok.test allowed x1", "allow tcp ok.test:80 allowed x1",
           "decoy tcp ok.test:80 method_not_allowed x1"}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.name)
def test_scenario(lab, scenario):
    made = lab.host.run(sys.executable, "-m", f"pcaps.{scenario.name}.generate", cwd=REPOSITORY)
    assert made.output == (scenario / "capture.pcap").read_bytes()
    lab.sallyport("replay", scenario / "capture.pcap", "--policy", scenario / "policy.conf",
                  "--expect", scenario / "expect.txt")


def block(order, kind, body):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def pcapng(packets):
    """A section for each packet, of either byte order, and with two link types."""
    parts = []
    for number, packet in enumerate(packets):
        order, interface = "<>"[number % 2], number % 3 % 2
        frame = packet if interface else craft.ethernet(packet)
        parts += [block(order, 0x0a0d0d0a, struct.pack(order + "IHHq", 0x1a2b3c4d, 1, 0, -1)),
                  block(order, 1, struct.pack(order + "HxxI", 1, 9000)),
                  block(order, 0xbad, b"custom"),
                  block(order, 1, struct.pack(order + "HxxIHHB3x", 101, 0, 9, 1, 0x8a)),
                  block(order, 6, struct.pack(order + "5I", interface, 0, 1024, len(frame),
                                              len(frame)) + frame)]
    return b"".join(parts)


def with_header(header, link_type):
    return lambda packets: craft.pcap([header + packet for packet in packets], link_type)


FORMS = {
    "big-endian nanoseconds": lambda packets: craft.pcap(packets, 101, ">", True),
    "gzip": lambda packets: gzip.compress(craft.pcap(packets, 228)),
    "qinq": lambda packets: craft.pcap([craft.ethernet(packet, (5, 6)) for packet in packets]),
    "padded": lambda packets: craft.pcap([craft.ethernet(packet) + bytes(9) for packet in packets]),
    "cooked": with_header(bytes(14) + b"\x08\0", 113),
    "cooked v2": with_header(b"\x08\0" + bytes(18), 276),
    "loopback": with_header(b"\x02\0\0\0", 0),
    "short snap length": lambda packets: craft.pcap(packets, 101, snap=96),
    "offloaded": lambda packets: craft.pcap([
        packet[:2] + bytes(2) + packet[4:10] + bytes(2) + packet[12:] if packet[9] == 6 else packet
        for packet in packets], 101),
    "twice each": lambda packets: craft.pcap(packets[:2] + [
        packet for packet in packets[2:] for _ in range(2)], 101),
    "pcapng": pcapng,
    "gzipped pcapng": lambda packets: gzip.compress(pcapng(packets)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_file_gives_the_same_verdicts(verdicts, form):
    assert verdicts(FORMS[form](visit().packets), READ_ONLY) == VISITED


def test_an_unknown_link_type_is_counted_and_named(replay):
    capture = craft.pcap([b"a", b"b"], 253)
    assert "2 of unsupported link type 253 (NETLINK)" in replay(capture).stdout


@pytest.mark.parametrize("form", ["cooked", "pcapng", "gzip"])
def test_a_file_that_is_cut_off_gives_its_results_so_far(replay, form):
    result = replay(FORMS[form](visit().packets)[:-20], READ_ONLY)
    assert "is cut off" in result.stderr and "PUT /" in result.stdout


@pytest.mark.parametrize("capture, words", [
    (b"", "it is empty"), (b"hello, world, at some length", "not a pcap or pcapng"),
    (b"\n" * 40, "not a pcap or pcapng"), (b"\x1f\x8b" + bytes(30), "cannot read"),
    (craft.pcap([]) + b"\xff" * 64, "damaged after packet 0"),
    (pcapng(visit().packets)[:-4] + bytes(4), "two lengths differ"),
], ids=range(6))
def test_anything_else_gets_a_clear_error(replay, capture, words):
    result = replay(capture, check=False)
    assert result.returncode == 2 and words in result.stderr


def test_damaged_packets_never_crash_it(lab, replay):
    chance = random.Random(7)
    frames = []
    for scenario in SCENARIOS:
        data, at = (scenario / "capture.pcap").read_bytes(), 24
        while at < len(data):
            size = struct.unpack_from("<I", data, at + 8)[0]
            frames.append(data[at + 16:at + 16 + size])
            at += 16 + size
    damaged = [bytearray(frame) for frame in frames * scale(20, 400)]
    for frame in damaged:
        if chance.random() < 0.3:
            frame[chance.randrange(12, min(len(frame), 130))] = chance.randrange(256)
    capture = craft.pcap(damaged, snap=600)
    policy = 'allow = ({ hosts = ["**"]; paths = ["/a/**"]; budget = { bytes_out = 9000; }; });'
    stats = events_of(replay(capture, policy, "--json"))[-1]["stats"]
    assert stats["decoder"]["pkts"] == len(damaged)
    assert replay(capture, policy).stdout.isascii()
    replay(craft.pcap([]), lab.sallyport("learn", "-", input=capture).stdout)


def test_each_pipelined_request_is_judged_and_a_body_is_no_request(replay):
    story = visit()
    hidden = craft.request("GET", "hidden.test")
    chunked = (b"POST /2 HTTP/1.1\r\nHost: ok.test\r\nTransfer-Encoding: chunked\r\n\r\n"
               + b"%x\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(hidden), hidden))
    connection = story.connect(SERVER, 80)
    story.packets += connection.cut(0, craft.request("POST", "ok.test", "/1", hidden) + chunked
                                    + craft.request("GET", "ok.test", "/3"), 7)
    events = events_of(replay(story.capture(), READ_ONLY, "--json"))
    assert [(event["http"]["url"], event["sallyport"]["verdict"]) for event in events
            if event["event_type"] == "http"][2:] == [
        ("/1", "decoy"), ("/2", "decoy"), ("/3", "allow")]


def test_flows_without_their_start_or_their_answer_say_so(replay, verdicts):
    story = visit()
    story.packets = story.packets[5:10]
    table = replay(story.capture(), READ_ONLY).stdout
    assert "begins mid-stream; no DNS answer in the capture" in table
    assert verdicts(story.capture(), READ_ONLY) == {"unknown tcp ok.test:80 not_captured x1"}
    assert verdicts(story.capture(), READ_ONLY, "--strict-pins") == {
        f"decoy tcp {SERVER}:80 no_rule x1"}


@pytest.mark.parametrize("asked, answer", [("ok.test", "198.51.100.2"), ("a.test", "198.18.0.1")])
def test_a_claim_that_the_capture_contradicts_is_not_believed(verdicts, asked, answer):
    story = craft.Story()
    story.resolve(asked, answer)
    story.connect(SERVER, 443).tls("ok.test").close()
    assert f"decoy tcp {SERVER}:443 no_rule x1" in verdicts(story.capture(), READ_ONLY)


def test_what_is_encrypted_is_not_guessed(replay, verdicts):
    story = craft.Story()
    story.connect(SERVER, 443).tls("ok.test").close()
    assert verdicts(story.capture(), READ_ONLY) == {"unknown tcp ok.test:443 encrypted x1"}
    assert verdicts(story.capture(), 'allow = ({ hosts = ["ok.test"]; });') == {
        "allow tcp ok.test:443 allowed x1"}
    assert values(events_of(replay(story.capture(), "", "--json")), "tls", "sni") == ["ok.test"]


def test_apps_and_budgets_are_enforced(verdicts):
    story = craft.Story()
    for number in range(3):
        story.resolve(f"{number}.ok.test", SERVER)
        story.connect(SERVER, 80).http("GET", f"{number}.ok.test").close()
    story.connect("198.51.100.2", 22).exchange(b"SSH-2.0-OpenSSH_9.2\r\n").close()
    story.connect("198.51.100.2", 22).tls("a.test").close()
    story.connect("198.51.100.3", 9).exchange(bytes(3000)).close()
    assert verdicts(story.capture(), '''allow = (
        { hosts = ["*.ok.test"]; budget = { names = 2; }; },
        { addresses = ["198.51.100.2"]; app = "ssh"; },
        { addresses = ["198.51.100.3"]; budget = { bytes_out = "2K"; }; });''') >= {
        "allow tcp 1.ok.test:80 allowed x1", "reject tcp 2.ok.test:80 budget_names x1",
        "allow tcp 198.51.100.2:22 allowed x1", "decoy tcp 198.51.100.2:22 app_mismatch x1",
        "reject tcp 198.51.100.3:9 budget_bytes x1", "alarm budget"}


def test_the_sandbox_option_says_whose_flows_count(replay, verdicts):
    capture = visit().capture()
    assert verdicts(capture, READ_ONLY, "--sandbox", "192.168.127.0/24") == VISITED
    assert verdicts(capture, READ_ONLY, "--sandbox", SERVER) == {
        f"drop tcp {SERVER}:80 inbound x2"}
    assert "20 not the sandbox's" in replay(capture, "", "--sandbox", "203.0.113.0/24").stdout


def test_a_difference_fails_readably_and_in_junit(replay, folder):
    expect, junit = folder / "expect", folder / "junit.xml"
    expect.write_bytes(b"\xef\xbb\xbf# note\rallow DNS *\r\nallow tcp ok.test:80 x2\r\n")
    result = replay(visit().capture(), READ_ONLY, "--expect", expect, "--junit", junit, check=False)
    assert result.returncode == 1
    assert "- allow   tcp  ok.test:80 x2    # line 3; found 1" in result.stdout
    assert "+ decoy   tcp  ok.test:80 method_not_allowed x1" in result.stdout
    cases = ElementTree.parse(junit).findall(".//testcase")
    assert [case.find("failure") is not None for case in cases] == [False, True, True]

    replay(visit().capture(), READ_ONLY, "--write-expect", expect)
    replay(visit().capture(), READ_ONLY, "--expect", expect)
    expect.write_text("\nallow ok.test:80")
    assert f"{expect}:2: expected" in replay(b"", "", "--expect", expect, check=False).stderr


def test_against_lists_only_what_changes(replay, folder):
    (folder / "old.conf").write_text('allow = ({ hosts = ["ok.test"]; });')
    flags = [visit().capture(), READ_ONLY, "--against", folder / "old.conf"]
    rows = [line for line in replay(*flags).stdout.splitlines() if "ok.test" in line]
    assert len(rows) == 1 and "allow -> decoy" in rows[0]
    assert values(events_of(replay(*flags, "--json")), "replay", "old_verdict") == ["allow"]


@pytest.mark.parametrize("form", ["big-endian nanoseconds", "pcapng"])
def test_the_split_keeps_whole_flows(lab, replay, verdicts, folder, form):
    allowed, denied = folder / "allowed", folder / "denied"
    replay(FORMS[form](visit().packets), READ_ONLY, "--write-allowed", allowed, "--write-denied",
           denied)
    assert verdicts(allowed.read_bytes(), READ_ONLY) == VISITED - {
        "decoy tcp ok.test:80 method_not_allowed x1"}
    assert [events_of(replay(path.read_bytes(), "", "--json"))[-1]["stats"]["decoder"]["pkts"]
            for path in [allowed, denied]] == [10, 10]
    result = lab.sallyport("replay", allowed, "--write-denied", allowed, check=False)
    assert "would be overwritten" in result.stderr and allowed.stat().st_size > 0


def test_fragments_are_split_with_their_datagram(lab, folder):
    scenario = REPOSITORY / "pcaps/overlapping_fragments"
    lab.sallyport("replay", scenario / "capture.pcap", "--policy", scenario / "policy.conf",
                  "--write-allowed", folder / "allowed")
    assert "Packets:     4\nFlows:       2," in lab.sallyport("replay", folder / "allowed").stdout


def test_it_needs_no_privilege_and_report_reads_its_events(lab, folder):
    program = public_binary()
    log = lab.host.run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", program,
                       "replay", "-", "--json", input=(FRONTING / "capture.pcap").read_bytes())
    (folder / "log").write_bytes(log.output)
    assert "edge.cdn.test" in lab.sallyport("report", "--json", folder / "log").stdout


def reasons_under_learned_policy(lab, replay, capture):
    policy = lab.sallyport("learn", "-", input=capture).stdout
    return policy, set(values(events_of(replay(capture, policy, "--json")), "sallyport", "reason"))


def test_a_learned_policy_allows_its_capture_and_no_more(lab, replay, folder, canaries):
    story = visit()
    story.connect("198.51.100.2", 8443).tls("secure.test").close()
    story.resolve("shell.test", "198.51.100.3")
    story.connect("198.51.100.3", 22).exchange(b"SSH-2.0-OpenSSH_9.2\r\n").close()
    story.resolve("unused.test", "198.51.100.4")
    story.datagram("2001:db8::5", 123, bytes(48))
    story.knock("10.0.0.5", 22)
    policy, reasons = reasons_under_learned_policy(lab, replay, story.capture())
    assert reasons == {"allowed", "private_network"}
    assert "#   10.0.0.5, tcp port 22: private_network" in policy
    for words in [["https://other.test/"], ["http://ok.test/", "--method", "DELETE"],
                  ["ok.test:22"]]:
        assert lab.sallyport("explain", "--policy", folder / "p.conf", *words,
                             check=False).returncode == 1
    assert lab.sallyport("learn", "-", input=replay(story.capture(), "", "--json").output
                         ).stdout == policy
    canaries.assert_world_silent()


def test_public_captures(lab, replay, captures):
    for name, expected in json.loads((captures / "expected.json").read_text()).items():
        events = events_of(lab.sallyport("replay", captures / name, "--json"))
        assert events[-1]["stats"]["decoder"]["pkts"] == expected["packets"], name
        if not expected["tunnelled"]:
            assert values(events, "http", "hostname") == expected["http_host"], name
            assert values(events, "dns", "rrname") == expected["dns_query"], name
            if "CONNECT" not in values(events, "http", "http_method"):
                assert values(events, "tls", "sni") == expected["tls_sni"], name
        reasons = reasons_under_learned_policy(lab, replay, (captures / name).read_bytes())[1]
        assert reasons <= FLOOR | {"allowed", "encrypted_dns", "vpn", "unknown_protocol",
                                   "ip_options", "fragment_timeout"}, name


def test_community_ids_equal_the_reference(lab, captures):
    reference = {flow["communityid"]
                 for flow in json.loads((captures / "cid-baseline_deflt.json").read_text())}
    for path in captures.glob("cid-*.pcap"):
        found = {event.get("community_id")
                 for event in events_of(lab.sallyport("replay", path, "--json"))} - {None}
        assert found and found <= reference, path.name


def test_an_alarm_is_an_alert_with_the_fields_of_its_cause(lab):
    events = events_of(lab.sallyport("replay", FRONTING / "capture.pcap", "--json", "--policy",
                                     FRONTING / "policy.conf"))
    alert = next(event for event in events if event["event_type"] == "alert")
    assert (alert["sallyport"]["alarm"], alert["tls"]["sni"]) == ("fronting", "denied.test")
    assert events[-1]["stats"]["alarms"]["fronting"] == 3


def test_an_expectation_of_a_decoy_holds_for_its_closed_port(replay, folder):
    scenario, expect = REPOSITORY / "pcaps/corporate_scan", folder / "expect"
    capture, policy = (scenario / "capture.pcap").read_bytes(), scenario / "policy.conf"
    lines = (scenario / "expect.txt").read_text().replace("x35", "x47").splitlines()
    expect.write_text("\n".join(line for line in lines if not line.startswith("reject")))
    assert replay(capture, policy.read_text(), "--expect", expect).returncode == 0
    rejecting = policy.read_text() + 'on_deny = "reject";'
    assert replay(capture, rejecting, "--expect", expect, check=False).returncode == 1
