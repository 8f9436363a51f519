# SPDX-License-Identifier: BSD-3-Clause
"""rsyslog with the configurations in conf/fleet/: the collector, and a node's sender."""

import shutil
import signal

from lab import BINARY, new_folder, wait_until
from lab.pki import Authority
from lab.settings import REPOSITORY

CONF = REPOSITORY / "conf/fleet"
HOST, PORT = "collector.test", 2514


def tls_folder(trusted, own):
    folder = new_folder("tls")
    files = {"ca.crt": trusted.path, "tls.crt": own.path, "tls.key": own.key_path}
    for name, path in files.items():
        shutil.copy(path, folder / name)
    return folder


class Collector:
    """It runs in the world, and is stopped at the end of a `with`, as its senders are."""

    def __init__(self, lab):
        self.lab, self.ca, self.folder = lab, Authority(), new_folder("collected")
        self.senders = []
        lab.world.add_host(HOST)
        self.start()

    def start(self):
        self.process = self.lab.world.spawn(
            "rsyslogd", "-n", "-iNONE", "-f", CONF / "rsyslog-collector.conf", env={
                "COLLECTOR_FOLDER": self.folder, "COLLECTOR_PORT": PORT,
                "COLLECTOR_TLS": tls_folder(self.ca, self.ca.issue(HOST))})

    def node_tls(self, trusted=None, issuer=None):
        return tls_folder(trusted or self.ca, (issuer or self.ca).issue("node"))

    def sender(self, gateway, trusted=None, issuer=None):
        self.senders.append(self.lab.host.spawn(
            "bash", CONF / "send-events.sh", env={
                "PATH": f"{BINARY.parent}:/usr/sbin:/usr/bin", "TMPDIR": new_folder(),
                "SALLYPORT_STATE": gateway.state, "COLLECTOR_HOST": HOST,
                "COLLECTOR_PORT": PORT,
                "COLLECTOR_TLS": self.node_tls(trusted, issuer)}))
        return self.senders[-1]

    def files(self, kind="*"):
        return sorted(self.folder.glob(f"{kind}-*.jsonl"))

    def lines(self, kind="*"):
        return [line for path in self.files(kind) for line in path.read_text().splitlines()]

    def wait_for(self, state):
        """Until it has every line that this state folder has now."""
        wanted = {line for path in state.glob("*.jsonl*")
                  for line in path.read_text().split("\n")[:-1]}
        wait_until(lambda: wanted <= set(self.lines()), lambda: (
            f"{len(wanted - set(self.lines()))} of {len(wanted)} lines: "
            + "\n".join(one.output[-1500:] for one in [self.process, *self.senders])))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in [*self.senders, self.process]:
            process.stop(signal.SIGKILL)
