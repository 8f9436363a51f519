# SPDX-License-Identifier: BSD-3-Clause
"""Several gateways: one command for all of them, and their lines gathered in one log."""

import json
import os
import random
import re
import signal
from types import SimpleNamespace

import pytest

from control_tools import ALLOW_OK
from lab import BINARY, new_folder
from remote_tools import ADDRESS, Remote

ONE_APPROVAL = "release_approvals = 1;"


@pytest.fixture(scope="module")
def fleet(lab, shared_web):
    """One gateway over TLS and a local one, each with a finished `task` and a running `long`."""
    remote = Remote(lab, config=ONE_APPROVAL)
    gateways, folder = [remote.gateway, lab.gateway(ONE_APPROVAL)], new_folder()
    tasks = [gateway.sandbox(ALLOW_OK, name="task") for gateway in gateways]
    assert tasks[0].info()["id"] == tasks[1].info()["id"]
    boxes = [gateway.sandbox(ALLOW_OK, name="long") for gateway in gateways]
    for task, host in zip(tasks, ("ok.test", "elsewhere.test")):
        task.curl(f"http://{host}/")
    for number, task in enumerate(tasks):
        (folder / f"receipt{number}").write_text(json.dumps(task.detach()["receipt"]))
    (folder / "keys").write_text("".join((one.state / "receipt.pub").read_text()
                                         for one in gateways))
    # A start says nothing of another gateway's runs, and its own are restored.
    gateways[1].restart()
    lines = [(one.state / "events.jsonl").read_text().splitlines(keepends=True) for one in gateways]

    def cli(*arguments, **options):
        return lab.host.run(BINARY, *arguments, "--gateway", remote.url, "--state",
                            gateways[1].state, env=remote.env("alice"), **options)

    return SimpleNamespace(remote=remote, gateways=gateways, boxes=boxes, folder=folder, cli=cli,
                           lines=lines, places=[remote.url, str(gateways[1].state)],
                           names=[own(some[0])["gateway"] for some in lines])


def own(line):
    return json.loads(line)["sallyport"]


def gather(lines, seed=0):
    """Two files that have every line, a third of them twice, in no order."""
    mixed, folder = [*lines, *lines[::3]], new_folder()
    random.Random(seed).shuffle(mixed)
    (folder / "a").write_text("".join(mixed[::2]))
    (folder / "b").write_text("".join(mixed[1::2]))
    return folder / "a", folder / "b"


def verify(lab, fleet, number, logs):
    return lab.sallyport("verify", "--receipt", fleet.folder / f"receipt{number}", "--key",
                         fleet.folder / "keys", *logs, check=False)


def runs_of(summary):
    """Without their numbers, which belong to one report."""
    runs = json.loads(re.sub(r'"run": \d+', '"run": 0', json.dumps(summary["runs"])))
    return {(run["gateway"], run["name"]): run for run in runs}


@pytest.mark.parametrize("seed", range(3))
def test_gathered_lines_give_what_each_gateway_gives_alone(lab, fleet, seed):
    receipts = (fleet.gateways[0].state / "receipts.jsonl").read_text()
    logs = gather([*fleet.lines[0], *fleet.lines[1], receipts], seed)
    summary = lab.sallyport("report", "--json", *logs).json()
    alone = [lab.sallyport("report", "--json", "-", input="".join(some)).json()
             for some in fleet.lines]
    assert runs_of(summary) == runs_of(alone[0]) | runs_of(alone[1])
    assert [runs_of(summary)[name, "task"]["outcome"] for name in fleet.names] == [
        "clean", "denied"]
    assert summary["complete"] and sorted(summary["gateways"]) == sorted(fleet.names)
    assert summary["events"] == sum(map(len, fleet.lines))

    shown = lab.sallyport("events", "--json", *logs).stdout.splitlines(keepends=True)
    for number, some in enumerate(fleet.lines):
        assert sorted(line for line in shown if fleet.names[number] in line) == sorted(some)
        assert [line for line in some if own(line).get("sandbox") == "task"] == [
            line for line in shown if fleet.names[number] in line and '"sandbox":"task"' in line]
        done = verify(lab, fleet, number, logs)
        assert done.returncode == 0 and "repeats" in done.stderr


def test_people_are_shown_the_gateway_only_when_there_are_several(lab, fleet):
    states = [gateway.state for gateway in fleet.gateways]
    for command in (["events"], ["report", "--text"]):
        assert all(name in lab.sallyport(*command, *states).stdout for name in fleet.names)
        assert fleet.names[0] not in lab.sallyport(*command, *gather(fleet.lines[0])).stdout


def test_one_gateways_own_order_is_kept(lab, fleet, folder):
    lines = [*fleet.lines[0]]
    place = next(index for index, line in enumerate(lines) if '"event_type":"http"' in line)
    lines[place] = lines[place].replace('"timestamp":"2', '"timestamp":"3')
    (folder / "log").write_text("".join(lines))
    assert lab.sallyport("events", "--json", folder / "log").stdout == "".join(lines)


@pytest.mark.parametrize("change, refusal, complaint", [
    (lambda line: [], "are missing", "1 of its lines is missing"),
    (lambda line: [line.replace("elsewhere", "somewhere")], "does not match its hash", None),
    (lambda line: [line, line.replace("elsewhere", "somewhere")], "event 2", "changed"),
    (lambda line: [line.replace('"gateway":"', '"gateway":"x')], "are missing", "is missing"),
], ids=["removed", "changed", "changed beside the true one", "given to another gateway"])
def test_a_missing_or_changed_line_spoils_its_own_run_alone(lab, fleet, change, refusal, complaint):
    line = next(line for line in fleet.lines[1]
                if (own(line).get("sandbox"), own(line).get("seq")) == ("task", 2))
    logs = gather([*fleet.lines[0], *(other for other in fleet.lines[1] if other != line),
                   *change(line)])
    refused = verify(lab, fleet, 1, logs)
    assert refused.returncode == 1 and refusal in refused.stderr
    assert verify(lab, fleet, 0, logs).returncode == 0
    runs = runs_of(lab.sallyport("report", "--json", *logs).json())
    assert runs[fleet.names[0], "task"]["complete"]
    assert not complaint or complaint in str(runs[fleet.names[1], "task"]["missing"])


def test_a_start_puts_in_doubt_only_its_own_gateways_runs(lab, fleet):
    lines = [line for line in fleet.lines[0] + fleet.lines[1] if '"restore"' not in line]
    runs = runs_of(lab.sallyport("report", "--json", *gather(lines)).json())
    assert [runs[name, "long"]["outcome"] for name in fleet.names] == ["clean", "incomplete"]


def test_a_run_that_began_before_gateways_had_names_stays_one(lab, fleet):
    lines = [line for line in fleet.lines[0] if own(line).get("sandbox") == "task"]
    lines[0] = lines[0].replace(f'"gateway":"{fleet.names[0]}",', "")
    [run] = lab.sallyport("report", "--json", "-", input="".join(lines)).json()["runs"]
    assert (run["gateway"], run["outcome"]) == (fleet.names[0], "clean")


def states(fleet):
    return [box.info()["state"] for box in fleet.boxes]


def test_one_halt_stops_both_and_one_release_ends_it(fleet, web):
    rows = [row.split() for row in fleet.cli("list").stdout.splitlines()]
    assert [(row[0], row[-1]) for row in rows] == [
        ("NAME", "GATEWAY"), *(("long", place) for place in fleet.places)]
    address = [box.resolve("ok.test") for box in fleet.boxes]
    assert fleet.cli("halt", "--all").stdout.count("every sandbox is halted") == 2
    for box, pinned in zip(fleet.boxes, address):
        assert box.curl("-m", "0.3", "--resolve", f"ok.test:80:{pinned}", "http://ok.test/",
                        check=False).returncode
    assert states(fleet) == ["quarantined"] * 2 and not web.requests
    assert fleet.cli("release", "long", "--reason", "a drill").stdout.splitlines() == [
        f"{place}: long is released" for place in fleet.places]
    assert all(box.curl("http://ok.test/").stdout == web.PAGE for box in fleet.boxes)


def test_a_name_need_be_at_only_one(fleet):
    box = fleet.gateways[1].sandbox()
    assert fleet.cli("halt", box.name).stdout == f"{fleet.places[1]}: {box.name} is halted\n"
    assert fleet.cli("release", box.name, "--reason", "a drill").stderr == ""
    box.detach()
    for command in (["halt", "nobody"], ["release", "long", "--reason", "it is not held"]):
        done = fleet.cli(*command, check=False)
        assert done.returncode == 2 and all(place in done.stderr for place in fleet.places)


def test_those_that_do_not_answer_are_named_and_hold_up_no_other(fleet, folder):
    closed, frozen = f"https://{ADDRESS}:1", fleet.gateways[0].process.pid
    os.kill(frozen, signal.SIGSTOP)
    try:
        done = fleet.cli("halt", "--all", "--json", "--timeout", "2", "--gateway", closed,
                         "--state", folder, check=False)
    finally:
        os.kill(frozen, signal.SIGCONT)
    assert done.returncode == 1 and not done.json()["ok"] and states(fleet)[1] == "quarantined"
    assert [one["status"] for one in done.json()["gateways"]] == [0, 0, 0, 200]
    for place, cause in [(closed, "cannot connect"), (folder, "no gateway is listening"),
                         (fleet.places[0], "nothing came in 2 seconds")]:
        assert f"{place} did not answer: {cause}" in done.stderr
    listed = fleet.cli("list", "--state", folder, check=False)
    assert listed.returncode == 1 and listed.stdout.count("long") == 2


def test_a_refusal_is_a_failure_and_other_commands_take_one_gateway(lab, fleet):
    urls = f"{fleet.places[0]},\nhttps://{ADDRESS}:1"
    env = fleet.remote.env("dash") | {"SALLYPORT_GATEWAY": urls}
    done = lab.host.run(BINARY, "halt", "--all", env=env, check=False)
    assert done.returncode == 1 and f"{fleet.places[0]} refused" in done.stderr
    assert "2 of 2 gateways failed" in done.stderr
    for command, cause in [(["detach", "long"], "name one gateway"),
                           (["detach", "a", "--state", ".", "--gateway", "https://a"], "only one"),
                           (["halt", "--all", "--gateway", " "], "must be https://"),
                           (["list", "--timeout", "0"], "1 to 86400 seconds")]:
        done = lab.host.run(BINARY, *command, env=env, check=False)
        assert done.returncode == 2 and cause in done.stderr
