# SPDX-License-Identifier: BSD-3-Clause
"""A small internet in private namespaces, for the tests, the demo and the benchmarks.

docs/testing.md draws it and shows how to use it.
"""

from .canaries import Canaries, Canary
from .events import Event, EventLog
from .gateway import Gateway
from .isolation import isolate, new_folder, unique
from .lab import Lab, RunResult
from .namespace import Namespace
from .origin import Origin, Reply, Request
from .pki import Authority, Certificate
from .process import Process, Result, wait_until
from .sandbox import Attachment, Sandbox, policy_file
from .servers import GitServer, Nginx
from .settings import BINARY, REPOSITORY, SANITIZED, scale
from .world import Host, World

__all__ = [
    "Attachment", "Authority", "BINARY", "Canaries", "Canary", "Certificate", "Event", "EventLog",
    "Gateway", "GitServer", "Host", "Lab", "Namespace", "Nginx", "Origin", "Process", "REPOSITORY",
    "Reply", "Request", "Result", "RunResult", "SANITIZED", "Sandbox", "World", "isolate",
    "new_folder", "policy_file", "scale", "unique", "wait_until",
]
