# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of the log share: floods, failing disks, and a run as its reader gets it."""

import contextlib
import json

from lab import new_folder
from lab.events import Event

# Every line repeats its sandbox's labels, so these make 250 lines into a megabyte.
BULKY = {key: "x" * 1000 for key in "abcd"}


class Evidence:
    """A detached run's export and receipt, and what `verify` makes of them."""

    def __init__(self, gateway, name, *flags):
        folder = new_folder()
        self.export = gateway.cli("export", name, *flags)
        self.events = [Event(json.loads(line)) for line in self.export.stdout.splitlines()]
        self.log, self.receipt = folder / "log", folder / "receipt"
        self.log.write_text(self.export.stdout)
        self.receipt.write_text(gateway.cli("export", name, "--receipt", *flags).stdout)
        self.stated = json.loads(json.loads(self.receipt.read_text())["payload"])
        self.verify = gateway.cli("verify", "--receipt", self.receipt, "--key",
                                  gateway.state / "receipt.pub", self.log, check=False)

    def find(self, **wanted):
        return [event for event in self.events if event.matches(**wanted)]

    def assert_complete(self):
        assert self.verify.returncode == 0, self.verify
        assert "incomplete" not in self.export.stderr
        assert self.stated["complete"] and not self.find(control__action="lost")

    def assert_lost(self, cause):
        """The log, the export, the receipt and `verify` all say so. Gives the count."""
        assert self.verify.returncode == 1 and cause in self.verify.stderr, self.verify
        assert cause in self.export.stderr and not self.stated["complete"]
        assert self.find(control__action="lost", control__cause=cause)
        return next(loss for loss in self.stated["lost"] if loss["cause"] == cause).get("count")


def flood(box, count, host="noise.test"):
    box.curl(f"http://{host}/[1-{count}]", "-o", "/dev/null")


def whole_log(gateway):
    """Gives `sallyport events`, as a list."""
    return [Event(json.loads(line)) for line in gateway.cli("events", "--json").stdout.splitlines()]


@contextlib.contextmanager
def failing(gateway, calls, *names, fault="error=EIO"):
    """These system calls of control fail with EIO on these files of the state folder."""
    paths = [word for name in names for word in ("-P", name, "-P", gateway.state / name)]
    with gateway.host.spawn("strace", "-f", "-o", "/dev/null", *paths, "-e", f"trace={calls}", "-e",
                            f"inject={calls}:{fault}", "-p", gateway.process.pid) as strace:
        strace.wait_for_output("attached")
        yield
        strace.stop()
