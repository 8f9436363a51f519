# SPDX-License-Identifier: BSD-3-Clause
"""gVisor as Docker's runtime, on the driver. Debian's runsc starts its own network stack only on
Linux before 6.11, so that is in tests/platforms, and this uses `--network=host`."""

import pytest

from lab import wait_until
from lab.docker import PROGRAMS, Docker
from networks import SITE


@pytest.fixture(scope="module")
def dockerd(lab):
    runsc = {"path": str(PROGRAMS / "bin/runsc"), "runtimeArgs": ["--network=host"]}
    engine = Docker(lab.host).start(runtimes={"runsc": runsc})
    yield engine
    engine.stop()


def test_a_container_fetches_a_page_meets_a_decoy_and_is_halted(network, web, canaries):
    task = network(SITE)
    box = task.container("--runtime", "runsc")
    assert "gVisor" in box.run("dmesg").stdout
    assert box.fetch("ok.test") == web.PAGE
    assert task.wait_event(type="http", http__hostname="ok.test")["rule"] == "site"
    assert box.fetch(canaries.public.name)
    task.wait_event(type="decoy", http__hostname=canaries.public.name)
    for canary in (canaries.public, canaries.corporate, canaries.metadata):
        box.fetch(canary.ipv4, 2)
        assert task.wait_event(type="flow", dest_ip=canary.ipv4)["verdict"] != "allow"
    assert not task.failed_checks()

    task.halt()
    assert not box.fetch("ok.test", 1)
    task.release()
    assert box.fetch("ok.test") == web.PAGE
    task.halt(kill=True)
    wait_until(lambda: not box.state["Running"], "the container to end")
    canaries.assert_silent()
