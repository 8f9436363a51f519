# SPDX-License-Identifier: BSD-3-Clause
"""The report's page, in headless Chromium."""

import json
import socket

import pytest

from lab import new_folder, scale, wait_until
from lab.settings import PATIENCE
from made_up_events import event, write_log

MARKUP = ("</script><!--<script>window.ran=1</script><img src=x onerror='window.ran=1'>"
          "\"'><svg onload=window.ran=1>${window.ran=1}")


class Browser:
    """One tab, driven over Chromium's debugging pipe."""

    def __init__(self, namespace):
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(2 * PATIENCE)
        self._received, self._serial, self._session = b"", 0, {}
        self.notices = []
        with theirs:
            self.process = namespace.spawn(
                "exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage "
                "--disable-background-networking --remote-debugging-pipe --window-size=1300,1000 "
                f"--user-data-dir={new_folder('chromium')} 3<&0 4<&0 </dev/null", stdin=theirs)
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **parameters):
        self._serial += 1
        request = {"id": self._serial, "method": method, "params": parameters, **self._session}
        self._socket.sendall(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self._received:
                more = self._socket.recv(1 << 20)
                assert more, f"Chromium has gone: {self.process}"
                self._received += more
            text, self._received = self._received.split(b"\0", 1)
            message = json.loads(text)
            if message.get("id") == self._serial:
                assert "result" in message, message
                return message["result"]
            self.notices.append(message)

    def __call__(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open(self, page):
        self.notices.clear()
        self.call("Page.navigate", url=page.as_uri())
        wait_until(lambda: self(f"document.URL == '{page.as_uri()}' && "
                                "document.readyState == 'complete'"), "the page to load")

    def text(self, selector):
        return self(f"document.querySelector({json.dumps(selector)}).innerText")

    def click(self, selector):
        self(f"document.querySelector({json.dumps(selector)}).click()")

    def assert_quiet(self):
        """No error, no breach of the page's policy, and no request but for the page."""
        methods = [notice.get("method") for notice in self.notices]
        assert not {"Runtime.exceptionThrown", "Log.entryAdded"} & set(methods), self.notices
        assert methods.count("Network.requestWillBeSent") == 1


@pytest.fixture(scope="module")
def browser(lab):
    made = Browser(lab.host)
    with made.process:
        yield made


@pytest.fixture
def show(lab, browser, folder):
    def open_report(events):
        lab.sallyport("report", "-o", folder / "report.html", write_log(folder / "log", events))
        browser.open(folder / "report.html")
    yield open_report
    browser.assert_quiet()


def test_markup_in_every_field_stays_text(browser, show):
    def marked(*keys):
        return {key: f"{key}{MARKUP}\u202e" for key in keys}

    own = {**marked("rule", "detail", "policy"), "labels": {MARKUP: MARKUP}}
    show([
        event(0, "dns", "decoy", "no_rule", own=own, dns=marked("rrname", "rrtype", "rdata")),
        event(1, "tls", "decoy", "fronting", own=own, tls=marked("sni", "alpn")),
        event(2, "http", "allow", "allowed", own=marked("sandbox"),
              http=marked("hostname", "http_method", "url", "http_user_agent")),
        event(3, "decoy", "decoy", "honeytoken", f"name{MARKUP}", own=own,
              decoy=marked("service", "request", "response", "user", "password", "input", "faked"),
              upload=marked("name", "sha256"), honeytoken=marked("origin")),
        event(4, "alert", None, None, own={"alarm": "external"}, alert=marked("signature")),
        event(5, "flow", "drop", "__proto__", "__proto__", own={"sandbox": "constructor"}),
    ])
    browser("document.querySelectorAll('#events tr[tabindex]').forEach((row) => row.click())")

    shown = browser.text("body")
    for key in ("rrname", "sni", "hostname", "url", "http_method", "rule", "sandbox", "service",
                "request", "response", "password", "input", "faked", "origin", "signature"):
        assert f"{key}{MARKUP}\\u{{202e}}" in shown
    assert "\u202e" not in shown
    assert browser("window.ran") is None
    assert browser("document.querySelectorAll('img, svg, script').length") == 4


def long_log(count):
    for i in range(count):
        if i % 10:
            yield event(i / 100, "http", "allow", "allowed", f"mirror{i % 7}.test",
                        http={"http_method": "GET", "url": f"/package/{i}/", "status": 200})
        else:
            yield event(i / 100, "decoy", "decoy", "no_rule", f"host{i}.test",
                        own={"follow_up": True}, decoy={"service": "ssh", "request": f"cat {i}"})
    yield event(count / 100, "decoy", "decoy", "publish", "registry.test",
                decoy={"service": "npm", "request": "PUT /pad", "faked": "published pad"})


def test_a_long_log_stays_small_and_every_filter_works(browser, show):
    count = scale(10_000, 100_000)
    show(long_log(count))
    assert browser.text("#headline") == "1 alarm raised"
    assert browser.text("#events small") == f"{count + 1:,}"
    assert "published pad" in browser.text("#faked")
    assert browser("document.querySelectorAll('*').length") < 3000

    browser.click("#events .pager button:last-child")
    assert "PUT /pad" in browser.text("#events")
    browser.click("#alarms button")
    assert browser.text("#events small") == browser.text("#conversations small") == "1"
    browser.click("#clear")
    browser.click("#lanes .decoy")
    assert browser.text("#events small") == f"{count // 10 + 1:,}"
    browser.click("#clear")

    browser("document.getElementById('search').focus()")
    browser.call("Input.insertText", text="MIRROR /package/4321/")
    wait_until(lambda: browser.text("#events small") == "1", "the filter")
    assert "mirror2.test" in browser.text("#destinations")
    assert "mirror3.test" not in browser.text("#destinations")
    browser.click("#clear")

    box = browser("document.getElementById('chart').getBoundingClientRect().toJSON()")
    for kind, share in (("mousePressed", 0.25), ("mouseMoved", 0.5), ("mouseReleased", 0.5)):
        browser.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1,
                     x=box["x"] + box["width"] * share, y=box["y"] + 60)
    assert 0.2 < int(browser.text("#events small").replace(",", "")) / count < 0.35


def test_an_empty_log_says_so(browser, show):
    show([])
    assert browser.text("#headline") == "No events"
