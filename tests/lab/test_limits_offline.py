# SPDX-License-Identifier: BSD-3-Clause
"""The limits of `replay`, `learn` and `report`. No packet here is ever put on an interface."""

import json
import re
import struct

import pytest

from frames import ACK, SYN, TCP
from lab import BINARY, policy_file, witness
from made_up_events import event, write_log

RAW_IP = 101
both_sides = pytest.mark.parametrize("past", [False, True])


def block(kind, body):
    length = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + length + body + length


def interface(link_type=RAW_IP):
    return block(1, struct.pack("<HxxI", link_type, 0))


def segment(number, flags=SYN, *, microsecond=0, interface=0, padding=0):
    """The block of a packet to a destination of its own."""
    packet = struct.pack("!BxH4xBB2x4B4BHH8xBB6x", 0x45, 40, 64, TCP, 192, 168, 127, 2, 198, 51,
                         100, 1 + number // 60000, 40000, 1024 + number % 60000, 0x50, flags)
    return block(6, struct.pack("<5I", interface, 0, microsecond, 40, 40) + packet + bytes(padding))


@pytest.fixture
def replay(lab):
    def run(blocks, *flags):
        section = block(0x0a0d0d0a, struct.pack("<IHHq", 0x1a2b3c4d, 1, 0, -1))
        return lab.sallyport("replay", "-", "--policy", policy_file(""), *flags,
                             input=section + b"".join(blocks), check=False)
    return run


def ports_in(result):
    """The number of each row's destination."""
    return [int(port) - 1024 for port in re.findall(r" 198\.51\.100\.1:(\d+)/", result.stdout)]


@both_sides
def test_a_large_block_ends_the_file(replay, past):
    padding = witness.limit("REPLAY_BLOCK_BYTES") - len(segment(1)) + 4 * past
    done = replay([interface(), segment(0), segment(1, padding=padding), segment(2)])
    witness.enforced("REPLAY_BLOCK_BYTES", len(segment(1)) + padding, done.returncode != 0)
    assert ports_in(done) == ([0] if past else [0, 1, 2])


@both_sides
def test_one_interface_too_many_ends_the_file(replay, past):
    more = [interface()] * (witness.limit("REPLAY_INTERFACES") - 1 + past)
    done = replay([interface(), segment(0), *more, segment(1, interface=len(more))])
    witness.enforced("REPLAY_INTERFACES", 1 + len(more), done.returncode != 0)
    assert ports_in(done) == ([0] if past else [0, 1])


def test_further_link_types_are_only_counted(replay):
    named = witness.limit("REPLAY_LINK_TYPES")
    done = replay((interface(1000 + number) + segment(0, interface=number)
                   for number in range(named + 3)), "--json")
    totals = json.loads(done.stdout.splitlines()[-1])["stats"]["decoder"]
    witness.enforced("REPLAY_LINK_TYPES", totals["unknown_link"],
                     len(totals["unknown_link_types"]) == named)
    assert totals["unknown_link"] == named + 3


def test_rows_are_sorted_a_batch_at_a_time(replay):
    batch = witness.limit("REPLAY_SORTED_ROWS")
    ports = ports_in(replay([interface(), *(segment(number, microsecond=2 * batch - number)
                                            for number in range(2 * batch))]))
    assert sorted(ports) == list(range(2 * batch))
    assert [ports[:batch], ports[batch:]] == [sorted(half, reverse=True)
                                              for half in (ports[:batch], ports[batch:])]
    witness.enforced("REPLAY_SORTED_ROWS", len(ports), ports != sorted(ports, reverse=True))


def test_kinds_past_the_limit_are_counted_and_lines_refused(replay, folder):
    most, found = witness.limit("REPLAY_KINDS"), folder / "found"
    replay([interface(), *map(segment, range(most + 3))], "--write-expect", found)
    lines = found.read_text().splitlines()
    assert sum(" tcp " in line for line in lines) == most and "# and 3 more flows" in lines
    for past in (0, 1):
        found.write_text("alarm scan x0\n" * (most + past))
        witness.enforced("REPLAY_KINDS", most + past,
                         "too many lines" in replay([], "--expect", found).stderr)


def test_a_flow_that_was_ended_early_goes_on_mid_stream(replay):
    most = witness.limit("REPLAY_FLOWS")
    before, after = ([segment(number, ACK) for number in range(start, most, 512)]
                     for start in (0, 1))
    done = replay([interface(), *map(segment, range(most)), *before, segment(most), *after])
    begun = [re.search(r"\.(\d+):(\d+)/", row).groups() for row in done.stdout.splitlines()
             if "begins mid-stream" in row]
    witness.enforced("REPLAY_FLOWS", most + 1, 0 < len(begun) < len(after) / 100)
    assert {((int(host) - 1) * 60000 + int(port) - 1024) % 512 for host, port in begun} == {1}


@both_sides
def test_learn_stops_at_too_many_destinations(lab, folder, past):
    most = witness.limit("LEARNED_DESTINATIONS")
    log = write_log(folder / "log", (event(0, "tls", "decoy", "no_rule", f"n{number}.test")
                                     for number in range(most + past)))
    done = lab.sallyport("learn", log, check=False)
    witness.enforced("LEARNED_DESTINATIONS", most + past, done.returncode != 0)
    assert done.stdout.count('.test"') == (0 if past else most)


def test_rows_past_the_limit_are_counted(lab, folder):
    most = witness.limit("SUMMARY_ROWS")
    log = write_log(folder / "log", (event(0, "flow", "drop", "no_rule", f"n{number}.test")
                                     for number in range(most + 3)))
    summary = lab.sallyport("report", "--json", log).json()
    witness.enforced("SUMMARY_ROWS", most + 3,
                     (len(summary["denied"]), summary["unlisted"]["denied"]) == (most, 3))
    assert summary["verdicts"]["drop"] == most + 3


@both_sides
def test_a_long_line_is_unreadable(lab, folder, past):
    log = write_log(folder / "log", [event(0, "flow", "drop", "no_rule")])
    line = log.read_text()
    log.write_text(line.strip().ljust(witness.limit("LOG_LINE_BYTES") + past) + "\n" + line)
    summary = lab.sallyport("report", "--json", log).json()
    witness.enforced("LOG_LINE_BYTES", log.read_text().index("\n"), summary["unreadable"])
    assert summary["events"] == 2 - past


@pytest.mark.parametrize("megabytes, message", [
    ("2", None), ("1", "would take over 1 MiB of memory; raise SALLYPORT_SORT_MEGABYTES"),
    ("1G", "SALLYPORT_SORT_MEGABYTES must be a whole number above 0, not '1G'")])
def test_sorting_keeps_to_its_memory(lab, folder, megabytes, message):
    """A pipe's lines are held whole, and these come to 1.5 MB."""
    log = write_log(folder / "log", [
        event(n, "flow", "drop", "no_rule", own={"gateway": "g", "detail": "x" * 10_000})
        for n in range(150)])
    done = lab.host.run("env", f"SALLYPORT_SORT_MEGABYTES={megabytes}", BINARY, "report", "--json",
                        "-", input=log.read_text(), check=False)
    if message:
        assert (done.returncode, done.stdout) == (2, "") and message in done.stderr
    else:
        assert done.json()["events"] == 150
