# SPDX-License-Identifier: BSD-3-Clause
"""What a pod's annotations ask for, and so which sandbox it belongs to."""

import re
from dataclasses import dataclass

from ..errors import TaskRefused
from .cni import Call
from .reports import Reference

PREFIX = "sallyport/"
LABEL = "label."
OWN_LABELS = {"namespace", "node", "policy", "pod", "task"}
TASK_KEYS = {"task", "hosts", "host"}


@dataclass(frozen=True)
class Pod:
    reference: Reference
    netns: str
    ifname: str
    sandbox: str
    host: str
    hosts: list[str]
    labels: dict[str, str]

    @property
    def namespace(self) -> str:
        return self.reference["namespace"]

    @property
    def policy(self) -> str:
        return self.labels["policy"]

    @classmethod
    def of(cls, call: Call, node: str) -> "Pod":
        """No name in Kubernetes has a `_`, so no pod can spell another namespace's sandbox."""
        namespace, name, uid = (call.arguments.get(f"K8S_POD_{key}", "")
                                for key in ("NAMESPACE", "NAME", "UID"))
        if not (namespace and name and uid):
            raise TaskRefused("the runtime did not say which pod this is")
        asked = {key.removeprefix(PREFIX): value for key, value in call.annotations.items()
                 if key.startswith(PREFIX)}
        labels = {key.removeprefix(LABEL): asked.pop(key) for key in list(asked)
                  if key.startswith(LABEL)}
        if unknown := asked.keys() - TASK_KEYS - {"policy"}:
            raise TaskRefused(f"there is no annotation {PREFIX}{min(unknown)}")
        if own := labels.keys() & OWN_LABELS:
            raise TaskRefused(f"the label '{min(own)}' is not a pod's to set")
        labels |= {"namespace": namespace, "node": node, "policy": asked.get("policy", "")}
        reference = {"kind": "Pod", "namespace": namespace, "name": name, "uid": uid}
        if not TASK_KEYS & asked.keys():
            # The name outlasts a restart of the pod, and so its quarantine does. Nobody asks the
            # resolver for the host's name, which is in the pod's own /etc/hosts.
            return cls(reference, call.netns, call.ifname, f"{namespace}_{name[:50]}_{uid[:8]}",
                       "pod.invalid", ["pod.invalid"], labels | {"pod": name})
        if missing := TASK_KEYS - asked.keys():
            raise TaskRefused(f"a pod of a task also needs the annotation {PREFIX}{min(missing)}")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,62}", asked["task"]):
            raise TaskRefused(f"{PREFIX}task must be up to 63 letters, digits, '.' and '-'")
        hosts = sorted(asked["hosts"].replace(",", " ").split())
        if asked["host"] not in hosts:
            raise TaskRefused(f"{PREFIX}hosts must list '{asked['host']}'")
        return cls(reference, call.netns, call.ifname, f"{namespace}_{asked['task']}",
                   asked["host"], hosts, labels | {"task": asked["task"]})
