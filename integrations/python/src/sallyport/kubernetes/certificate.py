# SPDX-License-Identifier: BSD-3-Clause
"""Gets a node its intermediate CA before its gateway starts. The key never leaves the node."""

import base64
import os
import sys
import time
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from .authority import REQUESTS, SIGNER, key_text, new_key
from .cluster import Cluster

FOLDER = Path("/run/ca")
WAIT_SECONDS = 120


def main() -> None:
    cluster, key = Cluster(), new_key()
    request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashes.SHA256())
    name = cluster.call("POST", REQUESTS, {
        "metadata": {"generateName": f"sallyport-{os.environ['NODE'][:40].rstrip('.-')}-"},
        "spec": {"signerName": SIGNER, "usages": ["cert sign"], "request": base64.b64encode(
            request.public_bytes(serialization.Encoding.PEM)).decode()}})["metadata"]["name"]
    for _ in range(2 * WAIT_SECONDS):
        time.sleep(0.5)
        if chain := cluster.call("GET", f"{REQUESTS}/{name}")["status"].get("certificate"):
            (FOLDER / "chain.pem").write_bytes(base64.b64decode(chain))
            (FOLDER / "key.pem").touch(0o600)
            (FOLDER / "key.pem").write_bytes(key_text(key))
            return
    sys.exit(f"The request {name} was not signed. Look at it, and at sallyport-controller's log.")
