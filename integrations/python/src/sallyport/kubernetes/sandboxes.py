# SPDX-License-Identifier: BSD-3-Clause
"""Keeps the gateway's sandboxes in step with the node's pods and the operator's policies.

A pod is noted before its sandbox is attached, and forgotten after that is detached, so a crash at
any point leaves a note from which the next start can tidy up. Callers take turns.
"""

import json
import os
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from .. import schema
from ..client import Client
from ..errors import ApiError, PolicyError, TaskRefused
from ..policy import Policy
from .containerd import replace_file
from .pods import Pod
from .policies import NotOffered, Policies
from .reports import Reports

FORMAT = 1
# A decoy's answer would pass the operator's change off as the world's.
WITHDRAWN = Policy('on_deny = "reject";\n')


class Sandboxes:
    def __init__(self, gateway: Client, policies: Policies, reports: Reports, path: Path) -> None:
        self._gateway, self._policies, self._reports, self._path = gateway, policies, reports, path
        saved = json.loads(path.read_text() if path.exists() else "{}")
        if saved.get("version", FORMAT) != FORMAT:
            raise SystemExit(f"{path} is of a later release")
        # By the runtime's id for the pod; and by sandbox, the folder of the policy in force.
        self._pods = {key: Pod(**one) for key, one in saved.get("pods", {}).items()}
        self._in_force: dict[str, str] = saved.get("in_force", {})
        self._refused: dict[str, str] = {}  # by sandbox, the revision that it would not take
        self._shown: dict[str, str] = {}  # by id, the last message of its condition

    def add(self, key: str, pod: Pod) -> schema.Guest:
        self._policies.refresh()
        if not self._policies.is_guarded(pod.namespace):
            raise TaskRefused(f"{pod.namespace} is not one of the chart's namespaces")
        version = self._policies.find(pod.policy, pod.namespace)
        listed = self._gateway.sandboxes()
        # Each try of the kubelet's would otherwise leave an empty run, after the one that matters.
        if any(held["name"] == pod.sandbox for held in listed.get("detached", [])):
            raise TaskRefused(f"'{pod.sandbox}' is in quarantine")
        found = next((one for one in listed["sandboxes"] if one["name"] == pod.sandbox), None)
        if found and (found["labels"].get("policy") != pod.policy
                      or found["port"].get("containers") != pod.hosts):
            raise TaskRefused(f"the pods of '{pod.sandbox}' must agree on their policy and hosts")
        self._pods[key] = pod
        if not found or pod.sandbox not in self._in_force:
            self._in_force[pod.sandbox] = "" if found else version.folder.name
        self._save()
        try:
            if not found:
                self._gateway.attach(pod.sandbox, version.write(), containers=pod.hosts,
                                     labels=pod.labels)
            return self._gateway.sandbox(pod.sandbox).join(pod.host, pod.netns, pod.ifname)
        except (ApiError, PolicyError) as error:
            self._forget(key)
            raise TaskRefused(version.explain(error)) from error

    def remove(self, key: str) -> None:
        """A kill ends its pod at once, so this may be the only sight of the quarantine."""
        if pod := self._pods.get(key):
            try:
                self._show(key, self._gateway.sandbox(pod.sandbox).info())
            except ApiError as error:
                if error.status != 404:
                    raise
            self._forget(key)

    def follow_gateway(self) -> None:
        for key in [key for key, pod in self._pods.items() if not os.path.exists(pod.netns)]:
            self.remove(key)
        attached = {one["name"]: one for one in self._gateway.sandboxes()["sandboxes"]}
        for key, pod in self._pods.items():
            self._show(key, attached.get(pod.sandbox))

    def follow_policies(self) -> None:
        self._policies.refresh()
        for pod in {pod.sandbox: pod for pod in self._pods.values()}.values():
            self._update(pod)
        self._policies.tidy(set(self._in_force.values()))

    def _update(self, pod: Pod) -> None:
        try:
            version = self._policies.find(pod.policy, pod.namespace)
        except NotOffered as cause:
            if self._in_force[pod.sandbox] and self._set(pod, WITHDRAWN, ""):
                self._tell(pod, "PolicyWithdrawn", f"Nothing is allowed now: {cause}", True)
            return
        if (self._in_force[pod.sandbox] == version.folder.name
                or self._refused.get(pod.sandbox) == version.revision):
            return
        edit = f"Revision {version.revision} of the policy {version.name}"
        try:
            if self._set(pod, version.write(), version.folder.name):
                self._tell(pod, "PolicyChanged", f"{edit} is in force", False)
        except (ApiError, PolicyError) as error:
            if not isinstance(error, ApiError) or error.status < 500:
                self._refused[pod.sandbox] = version.revision
            self._tell(pod, "BadPolicy",
                       f"{edit} is refused, and the old one stays: {version.explain(error)}", True)

    def _set(self, pod: Pod, policy: Policy, folder: str) -> bool:
        """False if somebody has detached the sandbox."""
        try:
            self._gateway.sandbox(pod.sandbox).set_policy(policy)
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        self._in_force[pod.sandbox] = folder
        self._save()
        return True

    def _sharing(self, sandbox: str) -> list[Pod]:
        return [pod for pod in self._pods.values() if pod.sandbox == sandbox]

    def _tell(self, about: Pod, reason: str, message: str, warning: bool) -> None:
        for pod in self._sharing(about.sandbox):
            self._reports.event(pod.reference, reason, message, warning=warning)

    def _show(self, key: str, sandbox: schema.Sandbox | None) -> None:
        pod = self._pods[key]
        if not sandbox:
            reason, message = "Detached", f"The sandbox {pod.sandbox} is gone: there is no network"
        elif quarantine := sandbox.get("quarantine"):
            since = datetime.fromtimestamp(quarantine["since"], UTC)
            reason, message = "Quarantined", (f"The sandbox {pod.sandbox} is in quarantine since "
                                              f"{since:%F %T} UTC. Cause: {quarantine['cause']}")
        else:
            reason, message = "Attached", f"The sandbox is {pod.sandbox}"
        if self._shown.get(key) != message:
            self._shown[key] = message
            self._reports.condition(pod.reference, reason == "Quarantined", reason, message)
            if reason != "Attached":
                self._reports.event(pod.reference, reason, message, warning=True)

    def _forget(self, key: str) -> None:
        name = self._pods[key].sandbox
        if len(self._sharing(name)) == 1:
            try:
                self._gateway.sandbox(name).detach()
            except ApiError as error:
                if error.status != 404:
                    raise
            del self._in_force[name]
            self._refused.pop(name, None)
        del self._pods[key]
        self._shown.pop(key, None)
        self._save()

    def _save(self) -> None:
        replace_file(self._path, json.dumps({
            "version": FORMAT, "in_force": self._in_force,
            "pods": {key: asdict(pod) for key, pod in self._pods.items()}}).encode())
