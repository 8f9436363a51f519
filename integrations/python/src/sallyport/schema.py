# SPDX-License-Identifier: BSD-3-Clause
"""The API's JSON objects, under the names that openapi.json gives them. Replies may gain keys."""

from typing import Any, Literal, NotRequired, TypedDict


class Link(TypedDict, total=False):
    ipv4: str
    ipv6: str
    mtu: int


class Limits(TypedDict, total=False):
    flows: int
    names: int
    packets_per_second: int
    events_per_second: int


class Attach(TypedDict, total=False):
    """The keys of an attach but for the name and the policy. Give one port."""

    netns: str
    ifname: str
    vhost_user: str
    vhost_mode: Literal["server", "client"]
    interface: str
    create_tap: bool
    tap_owner: int
    vlan: int
    prefixes: list[str]
    containers: list[str]
    labels: dict[str, str]
    link: Link
    limits: Limits
    pid: int
    vmm: str
    transient: bool
    pins_from: str


class Guest(TypedDict):
    mac: str
    ipv4: str
    ipv6: str
    gateway4: str
    gateway6: str


class Approval(TypedDict):
    uid: int
    user: NotRequired[str]
    reason: str
    time: int


class Quarantine(TypedDict):
    cause: str
    since: int
    approvals: list[Approval]


class Totals(TypedDict):
    verdicts: dict[str, int]
    reasons: dict[str, int]
    alarms: dict[str, int]


class Sandbox(TypedDict):
    name: str
    id: int
    state: Literal["attached", "quarantined"]
    port: dict[str, Any]
    policy_digest: str
    labels: dict[str, str]
    link: Link
    limits: Limits
    owner: int
    owner_name: NotRequired[str]
    attached: int
    totals: Totals
    guest: NotRequired[Guest]
    policy_warnings: NotRequired[list[str]]
    pid: NotRequired[int]
    vmm: NotRequired[str]
    quarantine: NotRequired[Quarantine]
    connected: NotRequired[bool]
    counters: NotRequired[dict[str, int]]


class DetachedName(TypedDict):
    name: str
    quarantine: Quarantine


class Sandboxes(TypedDict):
    sandboxes: list[Sandbox]
    detached: NotRequired[list[DetachedName]]
    detached_count: NotRequired[int]


class Released(TypedDict):
    name: str
    released: bool
    approvals: list[Approval]
    approvals_needed: int


class Check(TypedDict):
    check: str
    ok: bool
    detail: str


class Verified(TypedDict):
    name: str
    ok: bool
    checks: list[Check]


class Run(TypedDict):
    id: int
    state: Literal["attached", "detached", "cut_short"]
    since: str
    lines: int
    missing: int
    lost: list[str]


class Runs(TypedDict):
    runs: list[Run]


class Receipt(TypedDict):
    v: int
    payload: str
    signature: str


class Detached(TypedDict):
    name: str
    halted: bool
    totals: Totals
    receipt: Receipt


class Worker(TypedDict):
    role: str
    instance: int
    pid: int
    ready: bool
    restarts: int
    deaths: int


class Status(TypedDict):
    version: str
    ready: bool
    pid: int
    sandboxes: int
    log_writable: bool
    workers: list[Worker]
    private_paths: NotRequired[list[str]]
    docker_driver: NotRequired[str]
