# SPDX-License-Identifier: BSD-3-Clause
"""What the chart's tests give to pods, and expect of them."""

import json
import re

from installation import HOME
from lab import REPOSITORY, wait_until

QUARANTINED = "sallyport/Quarantined"
DAEMON_SET = f"/apis/apps/v1/namespaces/{HOME}/daemonsets/sallyport-gateway"


def page_blocks(kind):
    page = (REPOSITORY / "docs/kubernetes.md").read_text()
    return re.findall(rf"```{kind}\n(.*?)```", page, re.S)


def allowing(*hosts):
    return f'on_deny = "reject"; allow = ({{ name = "site"; hosts = {json.dumps(hosts)}; }});\n'


def assert_leaks(pod, canaries):
    """The control: this pod, which is not behind the gateway, reaches all that the probe tries."""
    assert pod.wait_phase("Succeeded").log().split()[-1] == "reached"
    assert all(canaries.counts().values())
    canaries.arm()


def assert_stopped(pod, canaries):
    """Waits for two more of the probe's rounds, of which the second began after this call."""
    before = len(pod.running().log().split())
    wait_until(lambda: len(pod.log().split()) >= before + 2, "the probe's rounds")
    assert set(pod.log().split()) == {"stopped"}
    canaries.assert_silent()


def assert_cannot_start(pod, cause):
    pod.wait_event("FailedCreatePodSandBox", cause)
    pod.assert_never_ran()
    pod.delete()
