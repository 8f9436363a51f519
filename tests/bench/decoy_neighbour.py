# SPDX-License-Identifier: BSD-3-Clause
"""How long one sandbox's requests to a decoy take while another keeps the same honeynet busy.

A request is a new connection and an HTTP GET. Each load is run twice: by a sandbox of the same
honeynet, and by one of another honeynet, which takes as much of the machine but shares no loop.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "lab"))

import lab  # noqa: E402
from decoy_tools import read_to_end  # noqa: E402

HOST = "10.20.0.5"
PAUSE_SECONDS = 0.005
CLIENTS = 16
ENDLESS_QUERY = ("with recursive n(i) as (select 1 union all select i + 1 from n) "
                 "select max(i) from n;")
SSH = "sshpass -p x ssh -F none -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null"
# Each of the clients runs one of these over and over.
LOADS = {
    "Endless queries": f"yes '{ENDLESS_QUERY}' | PGPASSWORD=x psql -h {HOST} -U app",
    "Endless shell loops": f"{SSH} me@{HOST} 'while true; do grep -r x /etc; done >/dev/null'",
    "Pipelined Redis commands": f"yes 'KEYS *' | nc {HOST} 6379",
    "Regular expressions": f"{SSH} me@{HOST} 'printf %040d 0 | grep -E \"(0|00)*(0|00)*[12]\"'",
    "Pushes of 15 MB": f"git -C big push -qf http://{HOST}/big HEAD:refs/heads/b$i; "
                       f"git -C big push -q http://{HOST}/big :b$i",
    "Clones of 15 MB": f"git -C big push -q http://{HOST}/big HEAD:refs/heads/main; "
                       f"git clone -q --bare http://{HOST}/big c$i; rm -rf c$i",
    "Uploads of 15 MB": f"curl -T big/zeroes http://{HOST}/zeroes",
    "Archives of 8 MB": f"{SSH} me@{HOST} 'head -c 8000000 /dev/zero >f; tar czf - f | tar tzf -'",
}
BIG = ("git init -q big && cd big && head -c 15000000 /dev/zero >zeroes && git add zeroes && "
       "git -c user.name=A -c user.email=a@a.test commit -qm zeroes")


def request(box):
    start = time.monotonic()
    with box.connect(HOST, 80) as connection:
        connection.sendall(b"GET /robots.txt HTTP/1.0\r\n\r\n")
        assert read_to_end(connection).startswith(b"HTTP/1.1 200")
    return 1000 * (time.monotonic() - start)


def measure(box, neighbour, load, seconds):
    """Returns the median and the slowest request."""
    clients = f"for i in $(seq {CLIENTS}); do (while :; do {load}; done) & done; wait"
    if "big" in load:
        neighbour.run(BIG)
    with neighbour.spawn("timeout", seconds + 2, "sh", "-c", f"exec >/dev/null 2>&1; {clients}"):
        neighbour.wait_event(type="decoy")
        time.sleep(0.5)
        end, times = time.monotonic() + seconds, []
        while time.monotonic() < end:
            times.append(request(box))
            time.sleep(PAUSE_SECONDS)
    neighbour.detach()
    return statistics.median(times), max(times)


def sandbox_in(gateway, honeynet):
    for _ in range(8):
        box = gateway.sandbox()
        if gateway.workers(box)["honeynet"] == honeynet:
            return box
    raise AssertionError("no sandbox was given to that honeynet")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("loads", nargs="*", help="words in the names of the loads to run")
    options = parser.parse_args()
    lab.isolate()
    gateway = lab.Lab().gateway("honeynets = 2;")
    box = gateway.sandbox()
    own, other = (gateway.workers(each)["honeynet"] for each in (box, gateway.sandbox()))
    assert own != other
    print("| Load | Median apart, ms | Sharing | Ratio | Slowest apart, ms | Sharing |\n" +
          "|---" * 6 + "|")
    for name, load in LOADS.items():
        if options.loads and not any(word in name for word in options.loads):
            continue
        apart, sharing = (measure(box, sandbox_in(gateway, honeynet), load, options.seconds)
                          for honeynet in (other, own))
        print(f"| {name} | {apart[0]:.2f} | {sharing[0]:.2f} | {sharing[0] / apart[0]:.2f} | "
              f"{apart[1]:.1f} | {sharing[1]:.1f} |", flush=True)
    gateway.close()


if __name__ == "__main__":
    main()
