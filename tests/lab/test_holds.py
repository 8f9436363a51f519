# SPDX-License-Identifier: BSD-3-Clause
"""The bound on names in quarantine."""

import pytest

from control_tools import ALLOW_OK
from lab import witness


def test_at_the_limit_halts_still_hold_and_no_new_name_is_attached(private_gateway, web):
    gateway = private_gateway("release_approvals = 1;")
    gateway.stop()
    holds = gateway.state / "holds"
    for number in range(witness.limit("HOLDS") - 1):
        (holds / f"old{number}.json").touch()
    gateway.start()
    last, beyond = gateway.sandbox(ALLOW_OK), gateway.sandbox(ALLOW_OK)

    def assert_full():
        with pytest.raises(AssertionError, match="429.*names are in quarantine; release some"):
            gateway.sandbox(ALLOW_OK)

    gateway.cli("halt", last.name)
    assert_full()
    gateway.cli("halt", beyond.name)
    assert beyond.detach()["halted"]
    beyond.attach(ALLOW_OK)
    assert beyond.info()["state"] == "quarantined"

    gateway.cli("release", "old0", "--reason", "long gone")
    assert_full()
    (holds / "old1.json").unlink()
    assert gateway.sandbox(ALLOW_OK).curl("https://ok.test/").stdout == web.PAGE
