# SPDX-License-Identifier: BSD-3-Clause
"""Event logs that no gateway wrote, for the tests of the commands that read them."""

import json
from datetime import datetime, timedelta


def event(second, kind, verdict, reason, name=None, *, own=None, **fields):
    """An event of sandbox "a", that many seconds into 2020. `own` goes into "sallyport"."""
    time = datetime(2020, 1, 1) + timedelta(seconds=second)
    return {"timestamp": f"{time:%Y-%m-%dT%H:%M:%S.%f}+0000", "event_type": kind,
            "flow_id": 101 + int(second), "dest_ip": "198.18.0.1", "dest_port": 443, "proto": "TCP",
            **fields, "sallyport": {"v": 1, "sandbox": "a", "verdict": verdict, "reason": reason,
                                    "name": name, **(own or {})}}


def write_log(path, events):
    with path.open("w") as log:
        log.writelines(json.dumps(line) + "\n" for line in events)
    return path
