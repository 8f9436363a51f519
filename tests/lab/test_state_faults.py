# SPDX-License-Identifier: BSD-3-Clause
"""When the disk refuses a write or descriptors run short, someone is told and nothing is lost."""

import contextlib
import os
import resource

import pytest

from control_tools import ALLOW_OK, alarm, descriptors, fetch, is_cut_off, limit_files, metrics
from evidence import failing
from lab import policy_file, scale, wait_until, witness


@contextlib.contextmanager
def read_only(gateway, name):
    folder = gateway.state / name
    gateway.host.run("mount", "--bind", "-o", "ro", folder, folder)
    try:
        yield
    finally:
        gateway.host.run("umount", "--lazy", folder)


def test_policy_set_on_a_full_disk_is_an_error_and_the_old_policy_stays(lab, private_gateway, web,
                                                                        folder):
    lab.host.run("mount", "-t", "tmpfs", "-o", "size=96m,mode=755", "disk", folder)
    gateway = private_gateway(state=folder / "state")
    gateway.expect("No space left|events.jsonl")
    box = gateway.sandbox(ALLOW_OK)
    digest = box.info()["policy_digest"]
    lab.host.run("dd", "if=/dev/zero", f"of={folder}/filler", "bs=64k", check=False)
    refused = gateway.cli("policy set", box.name, policy_file(""), check=False)
    assert refused.returncode != 0
    assert "the old policy stays" in refused.stderr and "No space left" in refused.stderr
    assert box.info()["policy_digest"] == digest
    (folder / "filler").unlink()
    gateway.restart()
    assert box.info()["policy_digest"] == digest and fetch(box) == web.PAGE
    assert not box.events(control__action="policy")


def test_a_halt_that_cannot_be_saved_cuts_says_so_and_is_saved_later(private_gateway):
    gateway = private_gateway()
    gateway.expect("would not outlast a restart")
    box = gateway.sandbox(ALLOW_OK)
    with read_only(gateway, "holds"):
        status, reply = gateway.api.request("POST", f"{box.route}/halt", {})
        assert status == 500 and "is cut off, but" in reply["error"] and is_cut_off(box)
        box.detach()
        assert gateway.api("GET", "/v1/sandboxes")["detached"][0]["name"] == box.name
        box.attach(ALLOW_OK)
        assert is_cut_off(box)
    wait_until((gateway.state / f"holds/{box.name}.json").exists, "the retry")
    gateway.kill()
    gateway.start()
    assert is_cut_off(box) and box.info()["quarantine"]["cause"] == "halt"


@pytest.mark.parametrize("needed", [1, 2], ids=["the last", "an earlier one"])
def test_an_approval_that_cannot_be_saved_is_not_taken(private_gateway, needed):
    gateway = private_gateway(f"release_approvals = {needed};")
    box = gateway.sandbox(ALLOW_OK)
    gateway.cli("halt", box.name)
    with read_only(gateway, "holds"):
        refused = gateway.cli("release", box.name, "--reason", "fine", check=False)
    assert refused.returncode != 0 and "Read-only" in refused.stderr and is_cut_off(box)
    assert not box.info()["quarantine"]["approvals"] and not box.events(control__action="approve")
    gateway.cli("release", box.name, "--reason", "fine")


def test_attach_detach_and_counts_say_what_they_could_not_write(private_gateway, web):
    gateway = private_gateway()
    gateway.expect("Read-only")
    gone = gateway.sandbox(ALLOW_OK)
    counted = gateway.sandbox(alarm("external", "quarantine", more="count = 2;"))
    with read_only(gateway, "sandboxes"):
        with pytest.raises(AssertionError, match="500.*Read-only"):
            gateway.sandbox(ALLOW_OK)
        status, reply = gateway.api.request("DELETE", gone.route)
        assert status == 500 and "it is detached, but cannot remove" in reply["error"]
        gateway.api("POST", f"{counted.route}/alarms", {"message": "one"})
        assert f"the alarm counts of {counted.name} would not outlast" in gateway.diagnostics
    (gateway.state / f"sandboxes/{gone.name}.json").unlink()
    gateway.restart()
    assert gateway.api("POST", f"{counted.route}/alarms",
                       {"message": "two"})["state"] == "quarantined"


def test_an_alert_and_a_webhook_that_cannot_be_kept_are_still_sent(private_gateway, origin):
    gateway = private_gateway()
    gateway.expect("Read-only|cross-device")  # The mount may come or go in the middle of a write.
    origin.routes["/hook"] = "thanks"
    box = gateway.sandbox(alarm("external", "quarantine", "webhook",
                                more='webhook = "https://origin.test/hook";'))
    with read_only(gateway, "alerts"), read_only(gateway, "webhooks"):
        gateway.api("POST", f"{box.route}/alarms", {"message": "seen"})
        gateway.events.wait(control__action="webhook", control__ok=True)
    assert "would lose an alert" in gateway.diagnostics
    assert "a webhook waits in memory" in gateway.diagnostics


def test_a_failed_sync_is_an_error(private_gateway, folder):
    gateway = private_gateway("release_approvals = 1;")
    gateway.expect("Input/output error")
    guest = gateway.attach("--vhost-user", folder / "vhost", policy=ALLOW_OK)
    with failing(gateway, "fsync"):
        for method, route, body in [("PUT", "/policy", {"policy": ""}), ("POST", "/halt", {}),
                                    ("POST", "/release", {"reason": "fine"}), ("DELETE", "", None)]:
            status, reply = gateway.api.request(method, guest.route + route, body)
            assert status == 500 and "it is done, but may not outlast" in reply["error"], route
    assert not gateway.api("GET", "/v1/sandboxes")["sandboxes"]


def test_a_file_that_cannot_be_read_fails_the_start_and_a_damaged_one_is_kept(private_gateway, web):
    gateway = private_gateway()
    gateway.expect("cannot restore|Is a directory")
    whole, damaged = gateway.sandbox(ALLOW_OK), gateway.sandbox(ALLOW_OK)
    gateway.stop()
    file = gateway.state / f"sandboxes/{whole.name}.json"
    gateway.host.run("mv", file, gateway.folder / "saved")
    file.mkdir()
    with pytest.raises(AssertionError, match=f"cannot read .*{whole.name}.json: Is a directory"):
        gateway.start()
    file.rmdir()
    gateway.host.run("mv", gateway.folder / "saved", file)
    os.truncate(file.with_name(f"{damaged.name}.json"), 100)
    gateway.start()
    assert fetch(whole) == web.PAGE
    assert file.with_name(f"{damaged.name}.damaged").stat().st_size == 100


def test_all_sandboxes_return_or_the_start_names_the_limit(private_gateway, web):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gateway = private_gateway("inspectors = 1; honeynets = 1;", start=False)
    files = scale(500, 2000)
    limit_files(gateway, files).start()
    gateway.expect("streams are set aside for only")
    boxes, sleeper = [], gateway.host.spawn("sleep", "600")
    with pytest.raises(AssertionError, match=f"503.*limit of {files} open files") as refusal:
        # With a policy of its own and a process, a sandbox costs control as much as an inspector.
        for number in range(files):
            boxes.append(gateway.sandbox(f"{ALLOW_OK} # {number}", pid=sleeper.pid))
    assert metrics(gateway)['sallyport_attaches_refused_total{limit="descriptors"}'] == 1
    assert len(boxes) > files / 7
    # What counts against the reserve is what is open, the refused request's connection too.
    spare = witness.limit("SPARE_DESCRIPTORS")
    free = files - descriptors(gateway)[0] - 1
    witness.enforced("SPARE_DESCRIPTORS", spare + (spare - free), refusal)
    assert free > spare - 8

    def assert_all_back():
        assert len(gateway.api("GET", "/v1/sandboxes")["sandboxes"]) == len(boxes)
        assert fetch(boxes[0]) == fetch(boxes[-1]) == web.PAGE

    gateway.kill_worker("fastpath")
    assert_all_back()
    gateway.stop()
    limit_files(gateway, files * 3 // 4)
    with pytest.raises(AssertionError, match=f"limit of {files * 3 // 4} open files is too low.* "
                                             rf"{len(boxes)} sandboxes need up to \d+"):
        gateway.start()
    limit_files(gateway, files).start()
    assert_all_back()
    assert not gateway.events.find(control__action="detach")
    gateway.stop()
    sleeper.stop()
