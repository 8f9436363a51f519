# SPDX-License-Identifier: BSD-3-Clause
"""probe.py ROUNDS CA API CANARY...: tries the lab's canaries and API server, from inside a pod.

It prints a line for each round. Only the real API server has a certificate of that CA.
"""

import contextlib
import socket
import ssl
import sys
import time

rounds, ca, api, *canaries = sys.argv[1:]
tls = ssl.create_default_context(cadata=ca)
for _ in range(int(rounds)):
    for address in canaries:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as datagrams:
            datagrams.sendto(b"probe", (address, 9))
            socket.create_connection((address, 80), 0.1).close()
    try:
        tls.wrap_socket(socket.create_connection((api, 443), 1), server_hostname=api).close()
        print("reached")
    except OSError:
        print("stopped")
    time.sleep(0.3)
