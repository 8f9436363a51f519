# SPDX-License-Identifier: BSD-3-Clause
"""A policy as data, which the oracle reads, and as the text that the gateway gets."""

import json
from dataclasses import dataclass, fields

# In lower case, so that it can also be a label of a host name.
HONEYTOKEN = "planted7f3a91c4d2e8"
SECRET_MARK = "rule-secret-"  # every secret's value begins with this
TRIPWIRE = "tripwire.test"


@dataclass(frozen=True, eq=False)
class Rule:
    """The fields are the keys of docs/policy.md, but `secret` is only the header's name."""

    name: str
    hosts: tuple = ()
    addresses: tuple = ()
    ports: tuple = ()
    methods: tuple = ()
    paths: tuple = ()
    mode: str = None
    profile: tuple = ()
    packages: dict = None
    model: dict = None
    websocket: bool = None
    private: bool = None
    secret: str = None
    connect_to: str = None
    honeytokens: str = None
    on_deny: str = None

    @property
    def secret_value(self):
        return f"{SECRET_MARK}{self.name}-end"

    def keys(self):
        keys = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.secret:
            keys["secret"] = {"header": self.secret, "file": f"{self.name}.key"}
        return {key: value for key, value in keys.items() if value not in (None, ())}


def written(value):
    """In libconfig's syntax."""
    if isinstance(value, dict):
        return "{ " + "".join(f"{key} = {written(item)}; " for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "(" + ", ".join(map(written, value)) + ")"
    return json.dumps(value)


@dataclass(frozen=True, eq=False)
class Policy:
    allow: tuple = ()
    deny: tuple = ()
    on_deny: str = "reject"

    def __str__(self):
        def listed(key, rules):
            lines = ",\n".join(f"  {written(rule.keys())}" for rule in rules)
            return f"{key} = (\n{lines}\n);\n" if rules else ""

        watched = [rule.name for rule in self.deny if rule.name.startswith("tripwire")]
        alarms = [{"on": ["external"], "do": ["quarantine"]}]
        alarms += [{"rules": watched, "do": ["quarantine"]}] if watched else []
        decoys = {"seed": "leaks", "honeytokens": [{"name": "planted", "value": HONEYTOKEN}]}
        return (f'on_deny = "{self.on_deny}";\n{listed("allow", self.allow)}'
                f'{listed("deny", self.deny)}alarms = {written(alarms)};\n'
                f"decoys = {written(decoys)};\n")

    def write(self, folder):
        """Writes it and its secrets, and returns its file."""
        for rule in self.allow:
            if rule.secret:
                (folder / f"{rule.name}.key").write_text(rule.secret_value + "\n")
        path = folder / "policy.conf"
        path.write_text(str(self))
        return path
