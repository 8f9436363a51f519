# SPDX-License-Identifier: BSD-3-Clause
"""The cluster's CA, whose key only the controller holds, and the intermediates that it signs."""

import base64
import json
import secrets
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from .cluster import Cluster, ClusterError, Object

SIGNER = "sallyport.internal/gateway"
REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
SECRET = "sallyport-ca"
PEM = serialization.Encoding.PEM
Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_text(key: Key) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _name(kind: str) -> x509.Name:
    """A sandbox can read it, so it names neither Sallyport nor a node."""
    return x509.Name.from_rfc4514_string(f"CN=Internal {kind} CA {secrets.token_hex(4)}")


def _ca(subject: x509.Name, key: ec.EllipticCurvePublicKey, issuer: x509.Name, until: datetime,
        depth: int) -> x509.CertificateBuilder:
    since = datetime.now(UTC) - timedelta(days=30)  # as the gateway's own, for slow clocks
    signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    return (x509.CertificateBuilder().subject_name(subject).issuer_name(issuer).public_key(key)
            .serial_number(x509.random_serial_number())
            .not_valid_before(since).not_valid_after(until)
            .add_extension(x509.BasicConstraints(ca=True, path_length=depth), critical=True)
            .add_extension(signs_only, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False))


def _new_secret() -> Object:
    key, name = new_key(), _name("Root")
    root = _ca(name, key.public_key(), name, datetime.now(UTC) + timedelta(days=3650), 1)
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET},
            "type": "kubernetes.io/tls",
            "data": {"tls.crt": _encoded(root.sign(key, hashes.SHA256()).public_bytes(PEM)),
                     "tls.key": _encoded(key_text(key))}}


class Authority:
    """That of the Secret in this namespace, which is made if there is none."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        path = f"/api/v1/namespaces/{namespace}/secrets/{SECRET}"
        try:
            data = cluster.call("GET", path)["data"]
        except ClusterError as error:
            if error.status != 404:
                raise
            # Under a manager's name that nobody else has, this cannot replace another's Secret.
            cluster.apply(path, _new_secret(), f"sallyport-{secrets.token_hex(4)}", force=False)
            data = cluster.call("GET", path)["data"]
        self._chain = base64.b64decode(data["tls.crt"])
        self._own = x509.load_pem_x509_certificate(self._chain)
        key = serialization.load_pem_private_key(base64.b64decode(data["tls.key"]), None)
        limits = self._own.extensions.get_extension_for_class(x509.BasicConstraints).value
        if not isinstance(key, Key) or not limits.ca or limits.path_length == 0:
            raise SystemExit(f"The Secret {SECRET} must hold a CA that may sign other CAs, with "
                             "an RSA or ECDSA key.")
        self._key = key

    def sign(self, request: str) -> str:
        """Takes only the key from a request, and gives the whole chain. Both are in base64."""
        asked = x509.load_pem_x509_csr(base64.b64decode(request))
        key = asked.public_key()
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise ValueError("its key is not ECDSA")
        own_id = self._own.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
        made = _ca(_name("Issuing"), key, self._own.subject, self._own.not_valid_after, 0)
        made = made.add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own_id), critical=False)
        return _encoded(made.sign(self._key, hashes.SHA256()).public_bytes(PEM) + self._chain)

    def trust(self) -> dict[str, Object]:
        """By name, the contents of the ConfigMaps that hold `sallyport ca --export`."""
        with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as out:
            Path(state, "ca.pem").write_bytes(self._chain)
            exported = json.loads(subprocess.check_output(
                ["sallyport", "ca", "--state", state, "--json", "--export", out]))
            files = {file.name: _encoded(file.read_bytes()) for file in Path(out).iterdir()}
        return {"sallyport-trust": {"binaryData": files | {"internal.crt": _encoded(self._chain)}},
                "sallyport-trust-env": {"data": exported["environment"]}}
