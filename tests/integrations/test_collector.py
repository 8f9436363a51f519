# SPDX-License-Identifier: BSD-3-Clause
"""The files in conf/fleet/, under the real rsyslog and promtool (docs/fleet.md)."""

import json
import signal

import yaml

from collector import CONF, Collector
from lab import wait_until
from lab.pki import Authority
from networks import SITE

SMALL_LOG = "log = { max_megabytes = 1; }; limits = { events_per_second = 0; };"
# They fill the log fast, and with a long request they pass rsyslog's default limit on a line.
LABELS = {f"key{number}": "x" * 980 for number in range(4)}


def rotate(gateway, box):
    def live():
        return (gateway.state / "events.jsonl").stat().st_ino

    before = live()
    wait_until(lambda: [box.resolve(f"n{each}.test") for each in range(40)] and live() != before,
               "a rotation")


def test_two_nodes_give_one_report_through_rotations_and_outages(lab, private_gateway, web, folder):
    gateways = [private_gateway(SMALL_LOG), private_gateway()]
    with Collector(lab) as collector:
        sender, _ = map(collector.sender, gateways)
        busy, calm = (gateway.sandbox(SITE, name="task", labels=LABELS) for gateway in gateways)
        assert busy.info()["id"] == calm.info()["id"]
        calm.curl("-A", '"' * 2000, "https://ok.test/?" + '"' * 2000)
        for _ in range(3):
            rotate(gateways[0], busy)
            collector.wait_for(gateways[0].state)
        # A rotation renames every old file, and none of those is sent again.
        assert len(collector.lines()) == len(set(collector.lines()))

        collector.process.stop(signal.SIGKILL)
        for _ in range(2):
            rotate(gateways[0], busy)
        collector.start()
        collector.wait_for(gateways[0].state)

        collector.process.stop(signal.SIGKILL)
        busy.resolve("unsent.test")
        sender.stop(signal.SIGKILL)
        rotate(gateways[0], busy)
        collector.sender(gateways[0])
        receipts = [box.detach()["receipt"] for box in (busy, calm)]
        collector.start()
        for gateway in gateways:
            collector.wait_for(gateway.state)

    assert max(map(len, collector.lines())) > 8192
    summary = lab.sallyport("report", "--json", *collector.files()).json()
    assert summary["complete"] and len(summary["gateways"]) == 2
    assert [(run["outcome"], run["events"]) for run in summary["runs"]] == [
        (outcome, json.loads(receipt["payload"])["events"])
        for outcome, receipt in zip(("denied", "clean"), receipts)]
    keys = [(gateway.state / "receipt.pub").read_text() for gateway in gateways]
    (folder / "keys").write_text("".join(keys))
    assert len(set(collector.lines("receipts"))) == 2
    for receipt in set(collector.lines("receipts")):
        (folder / "receipt").write_text(receipt)
        lab.sallyport("verify", "--receipt", folder / "receipt", "--key", folder / "keys",
                      *collector.files("events"))


def test_each_end_refuses_a_stranger(lab, private_gateway):
    gateway = private_gateway()
    with Collector(lab) as collector:
        with collector.sender(gateway, issuer=Authority()):
            collector.process.wait_for_output("authentication error")
        with collector.sender(gateway, trusted=Authority()) as sender:
            sender.wait_for_output("authentication error")
        assert not collector.lines()
        sender = collector.sender(gateway)
        collector.wait_for(gateway.state)
        assert sender.stop() == 0


def scrape(gateway):
    rows = [line.rsplit(" ", 1) for line in gateway.api("GET", "/metrics").splitlines()
            if not line.startswith("#")]
    return {"up": "1", **dict(rows)}


def rule_test(before, after, *alerts):
    """Ten minutes of one scrape and then ten of the next, after which just these alerts fire."""
    def labelled(series):
        name, _, labels = series.rstrip("}").partition("{")
        return f'{name}{{job="sallyport",instance="node",{labels}}}'

    return {"interval": "1m", "input_series": [
        {"series": labelled(series),
         "values": f"{value}+0x9 " + (f"{after[series]}+0x10" if series in after else "stale")}
        for series, value in before.items()
    ], "promql_expr_test": [{
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m",
        "exp_samples": [{"labels": f'{{alertname="Sallyport{name}"}}', "value": 1}
                        for name in alerts]}]}


def test_each_alert_fires_on_what_a_real_gateway_serves(lab, private_gateway, web, world, folder):
    gateway = private_gateway("release_approvals = 1;")
    deaf = world.add_host("deaf.test")
    box = gateway.sandbox(SITE + 'alarms = ({ on = ["external"]; do = ["webhook"]; '
                          f'webhook = "http://{deaf.ipv4}:9/"; }});')
    scrapes, tests, fired = [scrape(gateway)], [], set()

    def expect(*alerts, now=None):
        scrapes.append(scrape(gateway) if now is None else now)
        tests.append(rule_test(*scrapes[-2:], *alerts))
        fired.update(f"Sallyport{name}" for name in alerts)

    box.curl("https://ok.test/")
    box.curl("https://elsewhere.test/")
    expect()
    gateway.cli("halt", box.name)
    expect("Quarantine")
    gateway.cli("release", box.name, "--reason", "a drill")
    expect()
    box.ip("link add extra type bridge")
    box.wait_event(alarm="bypass")
    expect("ContainmentAlarm")
    gateway.expect("cut short|lost")
    (gateway.state / "events.jsonl").write_text("")
    box.resolve("ok.test")
    wait_until(lambda: '"lost"' in (gateway.state / "events.jsonl").read_text(), "the loss")
    expect("RecordsLost")
    gateway.kill_worker("resolver")
    expect("WorkerDied")
    for _ in range(2):
        gateway.kill_worker("resolver")
    expect("WorkerDied", "NotReady")
    gateway.expect("webhook")
    gateway.api("POST", f"{box.route}/alarms", {"message": "a drill"})
    wait_until(lambda: scrape(gateway)["sallyport_webhooks_waiting"] != "0", "the webhook")
    expect("Alarm", "WebhooksWaiting", "NotReady")
    # These two are of the series that Prometheus itself writes about a target.
    expect("Down", now={"up": "0"})
    expect("NotScraped", now={})

    rules = CONF / "prometheus-rules.yml"
    [group] = yaml.safe_load(rules.read_text())["groups"]
    assert fired == {rule["alert"] for rule in group["rules"]}
    (folder / "tests.yml").write_text(json.dumps({"rule_files": [str(rules)], "tests": tests}))
    lab.host.run("promtool", "check", "rules", "--lint-fatal", rules)
    lab.host.run("promtool", "test", "rules", folder / "tests.yml")
