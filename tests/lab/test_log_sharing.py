# SPDX-License-Identifier: BSD-3-Clause
"""Sandboxes share one log. None can push out another's evidence, or bury its own."""

import os
import re
import shutil

import pytest

from control_tools import ALLOW_OK
from evidence import BULKY, Evidence, flood, whole_log
from lab import BINARY, wait_until
from lab.canaries import Canaries

METADATA = f"http://{Canaries.metadata.ipv4}/"


def touch_metadata(box):
    box.curl(METADATA, check=False)
    wait_until(lambda: box.info()["totals"]["alarms"].get("metadata"), "the alarm")


def bytes_read(lab, *arguments):
    """The kernel adds a child's counts to its parent's when it has ended."""
    counts = lab.host.run("sh", "-ec", '"$@" >/dev/null; cat /proc/$$/io', "-", BINARY, *arguments)
    return int(re.search(r"rchar: (\d+)", counts.stdout)[1])


@pytest.fixture(scope="module")
def crowded(lab, shared_web):
    """Quiet runs, and then floods that turn the log over several times."""
    gateway = lab.gateway("log = { max_megabytes = 1; keep = 1; };")
    attached, gone, clean, large = (gateway.sandbox(ALLOW_OK, name=name, labels=labels)
                                    for name, labels in [("attached", {}), ("gone", {}),
                                                         ("clean", {}), ("large", BULKY)])
    clean.curl("https://ok.test/")
    flood(large, 50)
    for box in (attached, gone, large):
        touch_metadata(box)
    for box in (gone, clean, large):
        gateway.cli("detach", box.name)
    noisy = [gateway.sandbox(ALLOW_OK, name=f"noisy{n}", labels=BULKY) for n in range(4)]
    for box in noisy:
        flood(box, 100)
    touch_metadata(noisy[0])
    # Allowed requests are always written, so they test what the quota cannot.
    flood(noisy[1], 300, "ok.test")
    for box in noisy:
        flood(box, 250)
    for box in (attached, *noisy):
        gateway.cli("detach", box.name)
    return gateway


@pytest.mark.parametrize("name, alarms", [("attached", 1), ("gone", 1), ("clean", 0)])
def test_a_neighbours_flood_pushes_out_nothing(crowded, name, alarms):
    run = Evidence(crowded, name)
    assert len(run.find(alarm="metadata")) == alarms
    run.assert_complete()
    report = crowded.cli("report", "--json", "--sandbox", name, check=False).json()
    assert report["outcome"] == ("alarm" if alarms else "clean")


def test_one_sandboxs_report_reads_only_its_lines_and_is_the_same(lab, private_gateway, folder):
    """The log has a rotated and a thinned file. A copy of it has no index."""
    gateway = private_gateway("log = { max_megabytes = 1; keep = 1; };")
    quiet = gateway.sandbox("", name="quiet")
    noisy = gateway.sandbox("", name="noisy", labels=BULKY)

    def has_been_thinned():
        flood(noisy, 100)
        return (gateway.state / "events.jsonl.2").exists()

    wait_until(has_been_thinned, "two rotations")
    touch_metadata(quiet)
    wait_until(lambda: not (gateway.state / "events.jsonl.draft").exists(), "the thinning to end")
    gateway.stop()
    size = sum(os.path.getsize(shutil.copy(path, folder))
               for path in gateway.state.glob("events.jsonl*") if path.suffix != ".draft")
    for command in ("report", "events"):
        for names in ("quiet", "noisy", "absent,noisy,quiet"):
            indexed, whole = (lab.sallyport(command, "--json", "--sandbox", names, place)
                              for place in (gateway.state, folder))
            assert indexed.stdout
            assert (indexed.stdout, indexed.stderr) == (whole.stdout, whole.stderr)
    indexed, whole = (bytes_read(lab, "report", "--json", "--sandbox", "quiet", place)
                      for place in (gateway.state, folder))
    assert whole - indexed > 0.95 * size


def test_damage_is_reported_though_the_log_has_an_index(lab, private_gateway):
    gateway = private_gateway("")
    mine, other = (gateway.sandbox("", name=name) for name in ("mine", "other"))
    other.detach()
    gateway.stop()
    log = gateway.state / "events.jsonl"

    def report():
        summary = lab.sallyport("report", "--json", "--sandbox", mine.name, gateway.state).json()
        return summary["unreadable"], summary["outcome"]

    assert report() == (0, "clean")
    # The file keeps its size, and the damage is in another sandbox's last line.
    with log.open("r+b") as file:
        file.seek(log.read_bytes().rindex(b'"sandbox":"other"'))
        file.write(b"?")
    os.utime(log, (0, 0))
    assert report() == (1, "incomplete")
    gateway.start()
    gateway.cli("detach", mine.name)
    assert report() == (1, "clean")


def test_a_large_detached_run_keeps_its_alarm_and_shows_the_gap(crowded):
    run = Evidence(crowded, "large")
    assert run.find(alarm="metadata")
    assert f"{run.stated['events'] - len(run.events)} of its lines are missing" in run.export.stderr
    assert run.verify.returncode == 1 and "are missing" in run.verify.stderr
    assert any(event.matches(control__cause="rotation", sandbox=None)
               for event in whole_log(crowded))


def test_a_flood_before_and_after_its_own_alarm_does_not_hide_it(crowded):
    run = Evidence(crowded, "noisy0")
    assert run.find(alarm="metadata")
    assert 0 < run.assert_lost("rotation") <= run.stated["events"] - len(run.events)


def test_what_is_kept_stays_within_one_more_file(crowded):
    def sizes():
        return {path.name: path.stat().st_size for path in crowded.state.glob("events*")}

    crowded.stop()
    assert sorted(sizes()) == ["events.jsonl", "events.jsonl.1", "events.jsonl.2"]
    assert sizes()["events.jsonl.2"] <= 1 << 20
    crowded.start()


def test_past_its_quota_denials_are_counted_and_all_else_is_written(private_gateway, web):
    gateway = private_gateway("log = { sandbox_megabytes = 1; };")
    box = gateway.sandbox(ALLOW_OK + 'alarms = ({ on = ["metadata"]; do = ["quarantine"]; });',
                          labels=BULKY)
    neighbour = gateway.sandbox(ALLOW_OK, labels=BULKY)
    flood(box, 500)
    assert "quota" in gateway.cli("verify", box.name, check=False).stdout
    gateway.restart()
    flood(box, 500)
    flood(neighbour, 250, "ok.test")
    flood(neighbour, 20)
    flood(box, 20, "ok.test")
    box.curl(METADATA, "--max-time", 1, check=False)
    box.wait_event(control__action="halt")
    box.detach()
    neighbour.detach()

    run = Evidence(gateway, box.name)
    assert run.assert_lost("quota") > 700 and len(run.export.stdout) < 3 << 19
    assert "the log is the one that was signed" in run.verify.stderr
    assert sum(event["sallyport.count"] or 1 for event in run.find(type="decoy")
               if event["dest_ip"] != Canaries.metadata.ipv4) == 1000
    assert len(run.find(type="http", verdict="allow")) == len(web.requests) - 250 == 20
    assert run.find(alarm="metadata") and run.stated["halted"]
    Evidence(gateway, neighbour.name).assert_complete()
