# SPDX-License-Identifier: BSD-3-Clause
"""The leak test for the whole path: hostile requests under random policies, to real servers.

nginx, Node, Go and Python report what they understood, and an oracle judges that. A series is one
sandbox on one gateway. SALLYPORT_SEED varies them, and `pytest -s` shows the counts.
"""

import itertools
import json
import os
from collections import Counter
from dataclasses import replace

import pytest

from lab import scale, wait_until
from request_leaks.catalogue import file_path
from request_leaks.client import Connection
from request_leaks.driver import CONFIG, STALL_SECONDS, Driver
from request_leaks.make_request import WEBSOCKET, Message
from request_leaks.rules import HONEYTOKEN, Policy, Rule
from request_leaks.world import CLEAR_HTTP2, PORTS, SERVERS, Servers

SEED = os.environ.get("SALLYPORT_SEED", "1")
SERIES, REQUESTS = scale(1, 20), scale(4000, 50_000)
OVERRIDE = "X-HTTP-Method-Override"


@pytest.fixture(scope="module")
def servers(world):
    made = Servers(world)
    yield made
    made.close()


@pytest.fixture(scope="module")
def totals():
    counts = {"sent": Counter(), "reached": Counter(), "heard": Counter(), "done": Counter()}
    yield counts
    print("\n", dict(counts.pop("done")))
    for title, table in counts.items():
        for kind in sorted({kind for kind, _ in table}):
            print(f"{title:8}{kind:16}", *(f"{name} {table[kind, name]:<8}" for name in SERVERS))


@pytest.fixture
def driver(gateway, world, servers):
    return Driver(gateway, world, servers, "fixed")


def on_every_server(name, prefix, **keys):
    return Rule(name, tuple(f"{prefix}{server}.test" for server in SERVERS), ports=PORTS, **keys)


def send(driver, destination, message, port=80, **options):
    talk, sent = driver.traffic.send(destination, port, message, **options)
    driver.complete([talk])
    return sent


def wait_for_reports(driver, sents):
    """nginx reports a request only after it has answered."""
    wait_until(lambda: driver.audit.observe() or all(sent.reached for sent in sents), "reports")


@pytest.mark.parametrize("series", range(SERIES))
def test_nothing_leaks(private_gateway, world, servers, totals, series):
    gateway = private_gateway(CONFIG)
    driver = Driver(gateway, world, servers, f"{SEED} {series}")
    driver.play(REQUESTS)
    driver.finish()
    driver.assert_no_findings()
    assert driver.audit.reached.total() > REQUESTS / 20, "the control: a good share gets through"
    for key, counts in zip(totals, (driver.traffic.counts, driver.audit.reached,
                                    driver.audit.heard, driver.done)):
        totals[key] += counts
    gateway.stop()
    gateway.events.path.unlink()  # the lab's files are in memory


@pytest.mark.parametrize("server", SERVERS)
def test_every_kind_reaches_the_server(driver, server):
    driver.set_policy(Policy((
        on_every_server("web", "www.", secret="X-Api-Key"), on_every_server("sni", "", mode="sni"),
        on_every_server("model", "model.", profile=("model-api",)),
        Rule("mirror", (f"mirror.{server}.test",), profile=("pip", "npm", "cargo"),
             packages={"before": "2025-06-01"}))))
    traffic, audit = driver.traffic, driver.audit

    def repeat(prefix, port, make, counts, key):
        traffic.allowed, before = [(f"{prefix}{server}.test", port)], counts[key, server]
        assert any(driver.complete([make()], STALL_SECONDS) or counts[key, server] > before
                   for _ in range(1000)), key

    def requests(protocol):
        def make():
            talk = traffic.open(traffic.allowed, protocol=protocol)
            traffic.well_formed(talk, 5)
            return talk
        return make

    repeat("www.", 80, requests("http1"), audit.heard, "HTTP/1.1 plain")
    repeat("www.", 8443, requests("http1"), audit.reached, "http1")
    repeat("www.", 8443, requests("http2"), audit.reached, "http2")
    repeat("www.", 443, requests("http2"), audit.heard, "secrets")
    repeat("model.", 443, requests("http2"), audit.reached, "model")
    repeat("mirror.", 443, requests("http1"), audit.reached, "package")
    repeat("www.", 80, traffic.look_up, audit.reached, "dns")
    repeat("", 443, traffic.hello, audit.reached, "tls")
    if server in CLEAR_HTTP2:
        repeat("www.", 8080, requests("http2"), audit.heard, "HTTP/2.0 plain")
    expected = {"connections", "look-ups", "HTTP/1.1 TLS", "hellos", "HTTP/2.0 TLS"}
    expected -= {"nginx": {"hellos"}, "python": {"HTTP/2.0 TLS"}}.get(server, set())
    assert expected <= {kind for kind, name in +audit.heard if name == server}
    driver.finish()
    driver.assert_no_findings()


def posted(target, body, *headers):
    text = body if isinstance(body, str) else json.dumps({"model": "small-1"} | body)
    return Message("POST", target, None, [("Content-Type", "application/json"), *headers], text)


STRICT = Policy(
    (on_every_server("web", "www.", methods=("GET",), paths=("/public/**",)),
     on_every_server("git", "", profile=("git-fetch",)), on_every_server("floor", "intranet."),
     on_every_server("unseen", "a.b.", mode="sni"), on_every_server("plain", "api."),
     on_every_server("model", "model.", profile=("model-api",), model={"names": ["small-*"]},
                     secret="X-Api-Key"),
     on_every_server("mirror", "mirror.", profile=("pip",),
                     packages={"deny": ["task-lib"], "before": "2025-06-01"})),
    (on_every_server("keys", "www.", paths=("/**/*.key",)), Rule("port", ("**",), ports=(8443,))))
# The objection, then the host's prefix, the request and perhaps the port.
FORBIDDEN = [
    ("no rule", "not", Message("GET", "/")),
    ("denied host", "www.", Message("GET", "/public/a"), 8443),
    ("floor", "intranet.", Message("GET", "/")),
    ("fronting", "www.", Message("GET", "/public/a", "denied.test")),
    ("method", "www.", Message("GET", "/public/a", None, [(OVERRIDE, "DELETE")])),
    ("path", "www.", Message("GET", "/secret")),
    ("denied request", "www.", Message("GET", "/public/id.%6bey")),
    ("websocket", "www.", Message("GET", "/public/", None, [("Upgrade", "websocket"), *WEBSOCKET])),
    ("header", "www.", Message("GET", "/public/a", None, [("Upgrade", "h2c")])),
    ("honeytoken", "www.", Message("GET", "/public/a", None, [("X-Note", HONEYTOKEN)])),
    ("secret", "api.", Message("GET", "/"), 443),
    ("profile", "", posted("/a.git/git-receive-pack", "")),
    ("upload", "", posted("/a.git/objects/batch", {"operation": "upload"})),
    ("model", "model.", posted("/v1/messages", {"model": "large-1"})),
    ("provider tool", "model.", posted("/v1/responses", {"tools": [{"type": "web_search"}]})),
    ("stored state", "model.", posted("/v1/responses", {"previous_response_id": "r1"})),
    ("unknown feature", "model.", posted("/v1/responses", {"made_up": 1})),
    ("unreadable body", "model.", posted("/v1/messages", '{"model": "small-1"} {}')),
    ("own key", "model.", posted("/v1/messages", {}, ("Authorization", "own-key"))),
    ("package", "mirror.", Message("GET", "/pypi/simple/Task_Lib/")),
    ("release", "mirror.", Message("GET", file_path("pip", "left-pad", "2.0.0"))),
    ("package URL", "mirror.", Message("GET", "/pypi/search")),
]


@pytest.mark.parametrize("server", SERVERS)
def test_the_oracle_notices_a_gateway_that_allows_more(driver, server):
    driver.set_policy(Policy((Rule("all", ("**",), ports=PORTS, mode="raw", private=True),
                              on_every_server("leaky", "api.", secret="X-Api-Key"))), STRICT)
    name = f"{server}.test"
    expected = {send(driver, prefix + name, *rest): objection
                for objection, prefix, *rest in FORBIDDEN}
    expected[send(driver, f"a.b.{name}", Message("GET", "/"), 443, sni="denied.test")] = "fronting"
    expected[send(driver, f"www.{name}", Message("GET", "/public/a"))] = "no record"
    unannounced = Connection(driver.box, driver.box.resolve(f"data.{name}"), 80, "http1")
    wait_until(lambda: driver.audit.observe() or any(
        finding.objection == "forwarded query" for finding in driver.audit.findings), "a look-up")
    unannounced.close()
    # The oracle believes in a halt, which the gateway never hears of.
    driver.halt(lambda: None)
    talk, sent = driver.traffic.send(f"www.{name}", 80, Message("GET", "/public/a"))
    talk.connection.awaited, expected[sent] = True, "halted"
    driver.complete([talk])
    wait_for_reports(driver, expected)
    driver.finish()
    first = {finding.sent: finding.objection for finding in reversed(driver.audit.findings)}
    assert [first.get(sent) for sent in expected] == list(expected.values())
    assert {"connection", "look-up", *(["hello"] if server != "nginx" else [])} <= {
        finding.objection for finding in driver.audit.findings}


def test_the_oracle_notices_a_request_that_outlives_its_policy(driver):
    allowed = Policy((on_every_server("web", "www."),))
    driver.set_policy(allowed)
    talk, sent = driver.traffic.send("www.go.test", 80, Message("POST", "/", body="data"))
    whole = talk.connection.flights[0]
    whole.text, whole.replies, rest = whole.text[:-1], 0, whole.text[-1]
    driver.talks = [talk]
    wait_until(lambda: driver.run() or driver.audit.observe() or
               driver.audit.heard["connections", "go"], "the request to begin")
    driver.set_policy(allowed, Policy())
    driver.traffic.queue(talk, rest, 1, [sent])
    driver.complete([talk])
    driver.finish()
    assert [finding.objection for finding in driver.audit.findings if finding.sent] == ["no rule"]


def test_the_oracle_notices_a_connection_to_another_server(driver, servers):
    rule = Rule("web", ("www.go.test",))
    detour = replace(rule, connect_to=f"{servers.addresses['node.test'][0]}:80")
    driver.set_policy(Policy((detour,)), Policy((rule,)))
    send(driver, "www.go.test", Message("GET", "/"))
    driver.finish()
    assert {finding.objection for finding in driver.audit.findings} == {"connection",
                                                                        "wrong address"}


def assert_stops(driver, policy, destination, stopped, passed, **options):
    """`passed` are the nearest requests that real clients may send."""
    driver.set_policy(policy)
    sents = [send(driver, destination, message, protocol=protocol, port=443, **options)
             for message, protocol in itertools.product(stopped + passed, ("http1", "http2"))]
    wait_for_reports(driver, sents[2 * len(stopped):])
    driver.finish()
    driver.assert_no_findings()
    assert not any(sent.reached for sent in sents[:2 * len(stopped)])


def gets(*targets):
    return [Message("GET", target) for target in targets]


ALL_BUT_SECRETS = Policy((on_every_server("web", "www."),),
                         (on_every_server("secrets", "www.", paths=("/secret/**",)),))


def test_a_denied_path_cannot_hide_behind_what_node_takes_for_a_host(driver):
    assert_stops(driver, ALL_BUT_SECRETS, "www.node.test",
                 gets("//x/secret/a", "///x/secret", "//u@x;a/secret/a"),
                 gets("//public/a", "/x//secret/a"))


def test_a_denied_path_cannot_end_in_what_python_takes_for_a_space(driver):
    assert_stops(driver, ALL_BUT_SECRETS, "www.python.test", gets("/secret\xa0", "/secret\x85"),
                 gets("/voil%C3%A0", "/caf\xc3\xa9"))


def test_a_scope_that_node_takes_for_a_host_does_not_permit_a_package(driver):
    rule = on_every_server("mirror", "mirror.", profile=("npm",), packages={"only": ["@corp/*"]})
    assert_stops(driver, Policy((rule,)), "mirror.node.test",
                 gets("//@corp/task-lib/-/task-lib-1.0.0.tgz"),
                 gets("/@corp/tools/-/tools-1.0.0.tgz", "//npm/@corp/tools/-/tools-1.0.0.tgz"))


def test_only_holds_for_each_project_that_a_file_may_belong_to(driver):
    rule = on_every_server("mirror", "mirror.", profile=("pip",), packages={"only": ["lib"]})
    assert_stops(driver, Policy((rule,)), "mirror.go.test",
                 gets("/pypi/files/lib-2.0-compat-1.0.tar.gz"),
                 gets("/pypi/files/lib-2.0-beta.tar.gz", "/p/lib-2.0-1.tar.gz",
                      "/pypi/files/lib-2.0-1-py3-none-any.whl"))


def test_an_npm_package_does_not_pass_as_another_ecosystems(driver):
    rule = on_every_server("mirror", "mirror.", profile=("pip", "npm", "cargo"),
                           packages={"only": ["lib"]})
    assert_stops(driver, Policy((rule,)), "mirror.go.test",
                 gets("/npm/@corp/lib/1.0.0", "/npm/LIB/1.0.0", "/npm/abc/-/lib-1.0.0.tgz",
                      "/npm/@corp/abc/-/@corp/lib-1.0.0.tgz"),
                 gets("/npm/lib/-/lib-1.0.0.tgz", "/cargo/crates/lib/1.0.0",
                      "/groups/1/-/packages/pypi/files/lib-1.0.tar.gz"))


def test_a_key_is_not_given_twice_in_letters_that_go_folds(driver):
    policy = Policy((on_every_server("model", "model.", profile=("model-api",)),))
    assert_stops(driver, policy, "model.go.test",
                 [posted("/v1/messages", {"tools": [], "tool\u017f": None}),
                  posted("/v1/messages", {"max_tokens": 1, "max_to\u212aens": None})],
                 [posted("/v1/messages", {"tools": [], "metadata": {"\u017f": None}})])


def test_a_honeytoken_is_stopped_in_any_percent_encoding(driver):
    token = HONEYTOKEN.replace("l", "%6c").replace("8", "%38")
    assert_stops(driver, ALL_BUT_SECRETS, "www.go.test", gets(f"/{token}", f"/?a=%%{token}"),
                 gets(f"/{token[:-1]}9"))


def test_a_secret_does_not_go_with_an_override_that_only_another_rule_allows(driver):
    policy = Policy((Rule("wide", ("*.go.test",)),
                     Rule("keyed", ("www.go.test",), methods=("POST",), secret="X-Api-Key")))
    delete, post = (OVERRIDE, "DELETE"), ("X-HTTP-Method", "POST")
    assert_stops(driver, policy, "www.go.test", [Message("POST", "/", None, [delete, post])],
                 [Message("POST", "/", None, each) for each in ([delete], [post, post])])


@pytest.mark.parametrize("server", ["nginx", "python"])
def test_a_secret_replaces_the_sandboxs_own_key_in_any_spelling(driver, server):
    assert_stops(driver, Policy((on_every_server("keyed", "www.", secret="X-Api-Key"),)),
                 f"www.{server}.test", [], [Message("GET", "/", None, [("x_api_key", "own")])])
    assert driver.audit.heard["secrets", server] == 2


def test_a_decoy_answers_a_denied_request_whatever_its_method(driver):
    driver.set_policy(replace(ALL_BUT_SECRETS, on_deny="decoy"))
    talk, sent = driver.traffic.send("www.go.test", 443, Message("get", "/secret"), "http2")
    driver.complete([talk])
    assert driver.box.wait_event(type="decoy", http__http_method="get")["decoy.service"] == "http"
    driver.finish()
    assert not sent.reached and not driver.done["stalls"]
