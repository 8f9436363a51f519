# SPDX-License-Identifier: BSD-3-Clause
"""A real Kubernetes cluster in a sealed lab. The control plane is on the host; see node.py."""

import contextlib
import http.client
import json
import secrets
import signal
import ssl
from pathlib import Path
from typing import Any

from . import sealing
from .images import image_archive
from .isolation import new_folder
from .lab import Lab
from .node import HANDLER, PATH, PROGRAMS, Node
from .process import Process, Result, Word, wait_until
from .settings import PATIENCE
from .world import HOST_IPV4

# The host owns the API's service address, so no kube-proxy is needed. Nothing serves cluster DNS.
API_SERVICE, CLUSTER_DNS = "10.96.0.1", "10.96.0.10"
USERS = {"admin": "system:masters", "system:kube-scheduler": "",
         "system:kube-controller-manager": "",
         **{f"system:node:node{number}": "system:nodes" for number in range(1, 10)}}
CONTROLLERS = ("daemonset,deployment,replicaset,statefulset,job,garbagecollector,serviceaccount,"
               "serviceaccount-token,root-ca-cert-publisher,nodelifecycle")


class Cluster:
    """It has RBAC and the usual admission. Give `env` to any program that should reach it."""

    def __init__(self, lab: Lab) -> None:
        assert sealing.sealed, "a cluster may run only in a sealed lab"
        assert (PROGRAMS / "stamp").exists(), "run scripts/fetch-kubernetes first"
        self.host, self.folder = lab.host, new_folder("cluster")
        self.nodes: list[Node] = []
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self._ca, self._own = lab.world.ca.path, lab.world.ca.issue(HOST_IPV4, API_SERVICE)
        self._tls = ssl.create_default_context(cafile=self._ca)
        self.env: dict[str, Word] = {"PATH": PATH, "KUBECONFIG": self.kubeconfig("admin")}
        self._processes: list[Process] = []
        self.host.sysctl("net.ipv4.ip_forward", 1)
        self.host.ip(f"address add {API_SERVICE}/32 dev lo")
        lab.world.ip(*(f"route add {net} via {HOST_IPV4}"
                       for net in ("10.30.0.0/16", "10.244.0.0/16")))

    def kubeconfig(self, user: str, namespace: str = "default") -> Path:
        path = self.folder / f"{user}-{namespace}.json".replace(":", "-")
        path.touch(0o600)
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": f"https://{HOST_IPV4}",
                                                     "certificate-authority": str(self._ca)}}],
            "users": [{"name": "lab", "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab",
                                                     "namespace": namespace}}]}))
        return path

    def _spawn(self, *command: Word) -> Process:
        self._processes.append(self.host.spawn(*command, env=self.env))
        return self._processes[-1]

    def _is_ready(self) -> bool:
        with contextlib.suppress(ConnectionError):
            return self.request("GET", "/readyz")[0] == 200
        return False

    def start(self) -> "Cluster":
        key, tokens = self._own.key_path, self.folder / "tokens.csv"
        tokens.write_text("".join(f"{self.tokens[user]},{user},{user}{group and ','}{group}\n"
                                  for user, group in USERS.items()))
        self._spawn("etcd", "--data-dir", self.folder / "etcd")
        server = self._spawn(
            "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--secure-port=443",
            f"--advertise-address={HOST_IPV4}", "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={self._own.path}", f"--tls-private-key-file={key}",
            f"--token-auth-file={tokens}", "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
            f"--service-account-key-file={self._own.path}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://cluster.test",
            "--kubelet-preferred-address-types=InternalIP",
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
        server.wait_until(self._is_ready, "the API server", 4 * PATIENCE)
        quiet = ("--leader-elect=false", "--secure-port=0")
        self._spawn("kube-scheduler", *quiet,
                    f"--kubeconfig={self.kubeconfig('system:kube-scheduler')}")
        self._spawn("kube-controller-manager", *quiet, f"--controllers={CONTROLLERS}",
                    f"--kubeconfig={self.kubeconfig('system:kube-controller-manager')}",
                    "--use-service-account-credentials", f"--root-ca-file={self._ca}",
                    f"--service-account-private-key-file={key}")
        return self

    def add_node(self, *archives: Path, runtimes: str = HANDLER) -> Node:
        """With those images and localhost/busybox:lab. `runtimes` ends containerd's file."""
        node = Node(self.host, len(self.nodes) + 1)
        node.start_containerd(runtimes)
        for archive in (image_archive("busybox"), *archives):
            node.load(archive)
        node.start_kubelet(self.kubeconfig(f"system:node:{node.name}"), CLUSTER_DNS)
        self.nodes.append(node)
        return node

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()
        for process in self._processes:
            process.stop(signal.SIGKILL)

    def kubectl(self, *arguments: Word, **options: Any) -> Result:
        return self.host.run("kubectl", *arguments, env=self.env, **options)

    def helm(self, *arguments: Word, **options: Any) -> Result:
        return self.host.run("helm", *arguments, env=self.env, **options)

    def request(self, method: str, path: str, body: Any = None, token: str = "") -> tuple[int, Any]:
        """The status and the body. It costs far less than kubectl does."""
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        connection = http.client.HTTPSConnection(HOST_IPV4, context=self._tls, timeout=PATIENCE)
        try:
            connection.request(method, path, body and json.dumps(body), {
                "Authorization": f"Bearer {token or self.tokens['admin']}",
                "Content-Type": f"application/{kind}"})
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            connection.close()
        is_json = reply.headers.get_content_type() == "application/json"
        return reply.status, json.loads(text) if is_json else text

    def __call__(self, method: str, path: str, body: Any = None) -> Any:
        """The body of a request that must succeed."""
        status, reply = self.request(method, path, body)
        assert 200 <= status < 300, f"{method} {path}: {status} {reply}"
        return reply

    def add_namespace(self, name: str) -> None:
        self("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
        wait_until(lambda: self.request("GET", account)[0] == 200, account, 2 * PATIENCE)
