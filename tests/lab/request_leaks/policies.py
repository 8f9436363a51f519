# SPDX-License-Identifier: BSD-3-Clause
"""Random policies that load. Each differs from the last in part, so that some flows outlive it."""

import itertools
from dataclasses import replace

from .catalogue import INDEXES
from .oracle import closeness, has_method
from .rules import TRIPWIRE, Policy, Rule
from .world import PORTS, SERVERS

ALLOWED_PATHS = ("/public/**", "/public/*", "/api/*/items", "/**/readme", "/files/*.txt", "/exact",
                 "/docs/", "/my%20files/**", "/projects/corp%2Flib/**")
DENIED_PATHS = ("/secret/**", "/secret", "/public/private/**", "/**/*.key", "/api/*/admin",
                "/admin/", "/public/notes", "/projects/corp%2Ftask/**")
ALLOWED_METHODS = (("GET",), ("GET", "POST"), ("POST",), ("GET", "PUT", "OPTIONS"), ("HEAD",))
DENIED_METHODS = (("DELETE",), ("POST",), ("PUT", "DELETE", "PATCH"), ("GET",))
SECRET_HEADERS = ("X-Api-Key", "Authorization")
MODEL_LIMITS = {
    "names": (["small-*"], ["small-1", "large-1"], ["*-1"]),
    "provider_tools": (["web_search"], ["url"], ["mcp", "code_execution"], ["web_fetch"]),
    "fields": (["previous_response_id"], ["made_up"], ["file_id"]),
}
PACKAGE_NAMES = {
    "deny": (["task-lib", "code.test/task-lib"], ["task-*", "code.test/task-*"],
             ["@corp/*", "corp-*", "code.test/left-pad"]),
    "only": (["left-pad", "code.test/left-pad"], ["task-lib", "@corp/tools", "code.test/task-lib"],
             ["task-*", "left-pad", "code.test/task-*"]),
}
ECOSYSTEMS = (("pip",), ("npm",), ("cargo",), ("go",), ("pip", "npm"), ("pip", "npm", "cargo"),
              ("pip", "cargo", "go"))


def is_name_for(ecosystems, name):
    if name.startswith("code.test/"):
        return "go" in ecosystems
    return "npm" in ecosystems if name.startswith("@") else ecosystems != ("go",)


class Policies:
    def __init__(self, chance, servers):
        self.chance, self.servers = chance, servers
        self.numbers = itertools.count()
        self.allows = {server: self.allows_for(server) for server in SERVERS}

    def maybe(self, odds, choices, otherwise=None):
        return self.chance.choice(choices) if self.chance.random() < odds else otherwise

    def some(self, choices):
        return tuple(self.chance.sample(choices, self.chance.randint(1, 3)))

    def rule(self, **keys):
        return Rule(f"r{next(self.numbers)}", **keys)

    def allow(self, **keys):
        usual = {"ports": self.maybe(0.3, [(), (443,), (443, 8080), (80, 443, 8443)], PORTS),
                 "on_deny": self.maybe(0.2, ["reject", "decoy"])}
        return self.rule(**usual | keys)

    def web_rules(self, pattern):
        """One rule, or two that their paths keep apart."""
        private = self.maybe(0.5 if pattern.startswith(("intranet", "meta", "*")) else 0, [True])
        if mode := self.maybe(0.1, ["sni", "sni", "raw"]):
            return [self.allow(hosts=(pattern,), mode=mode, private=private)]
        profile = self.maybe(0.2, [("read-only",), ("git-fetch",), ("git-fetch", "go"), ("apt",)])
        methods = () if profile else self.maybe(0.5, ALLOWED_METHODS, ())
        rule = self.allow(
            hosts=(pattern,), private=private, profile=profile or (), methods=methods,
            paths=self.maybe(0.1 if profile else 0.5, [self.some(ALLOWED_PATHS)], ()),
            websocket=self.maybe(0.2, [has_method(methods, "GET") and not profile, False]),
            honeytokens=self.maybe(0.1, ["record"]),
            secret=None if "*" in pattern else self.maybe(0.4, SECRET_HEADERS))
        if "*" in pattern or profile or self.chance.random() < 0.7:
            return [rule]
        return [replace(rule, paths=("/public/**",)),
                replace(rule, name=f"{rule.name}b", paths=("/api/**", "/exact"),
                        secret=self.chance.choice(SECRET_HEADERS))]

    def model_rule(self, host):
        limits = {key: self.chance.choice(choices) for key, choices in MODEL_LIMITS.items()
                  if self.chance.random() < (0.7 if key == "names" else 0.3)}
        return self.allow(hosts=(host,), profile=("model-api",), model=limits or None,
                          secret=self.maybe(0.7, SECRET_HEADERS),
                          honeytokens=self.maybe(0.2, ["block"]))

    def package_rule(self, host):
        ecosystems = self.chance.choice(ECOSYSTEMS)
        limits = {key: [name for name in self.chance.choice(PACKAGE_NAMES[key])
                        if is_name_for(ecosystems, name)]
                  for key in self.chance.choice([["deny"], ["deny"], ["only"], ["deny", "only"]])}
        if "go" not in ecosystems and self.chance.random() < 0.5:
            limits["before"] = self.chance.choice(["2022-01-01", "2025-06-01", "2025-09-01"])
        if self.chance.random() < 0.5:
            limits["index"] = {name: f"https://{host}{INDEXES[name]}" for name in ecosystems}
        return self.allow(hosts=(host,), profile=ecosystems, packages=limits,
                          secret=self.maybe(0.2, SECRET_HEADERS))

    def allows_for(self, server):
        domain = f"{server}.test"
        odds = {"": 0.6, "www.": 0.6, "api.": 0.5, "intranet.": 0.25, "meta.": 0.05, "*.": 0.3,
                "**.": 0.3, "**.b.": 0.15}
        rules = [rule for prefix, share in odds.items() if self.chance.random() < share
                 for rule in self.web_rules(prefix + domain)]
        rules += [make(f"{label}.{domain}") for label, make in
                  (("model", self.model_rule), ("mirror", self.package_rule))
                  if self.chance.random() < 0.9]
        if address := self.maybe(0.2, self.servers.addresses[domain]):
            rules.append(self.allow(addresses=(address,), **self.chance.choice(
                [{}, {"mode": "inspect", "methods": ("GET",)}])))
        return rules

    def deny(self, allows):
        domain = f"{self.chance.choice(SERVERS)}.test"
        keys = {"ports": self.maybe(0.2, [(443,), (80, 8443)], ()),
                "on_deny": self.maybe(0.3, ["reject", "reject", "decoy", "drop"])}
        if self.chance.random() < 0.05:
            return self.rule(addresses=self.servers.addresses[domain][self.chance.randrange(2):],
                             **keys)
        if self.chance.random() < 0.15:
            return self.rule(hosts=(self.chance.choice(["www.", "api.", "**.b."]) + domain,),
                             **keys)
        rule = self.rule(
            hosts=(self.chance.choice(["", "www.", "api.", "*.", "**.", "**."]) + domain,),
            **keys | self.chance.choice([{"paths": self.some(DENIED_PATHS)}] * 3 + [
                {"methods": self.chance.choice(DENIED_METHODS)},
                {"methods": self.chance.choice(DENIED_METHODS), "paths": self.some(DENIED_PATHS)}]))
        # It may not overlap an allow whose requests cannot be seen.
        return None if any(other.mode in ("sni", "raw") and closeness(other, name) and
                           closeness(rule, name)
                           for other in allows for name in self.servers.addresses) else rule

    def next(self):
        server = self.chance.choice(SERVERS)
        self.allows[server] = self.allows_for(server)
        allows = [rule for rules in self.allows.values() for rule in rules]
        if pattern := self.maybe(0.2, ["**", "**.test", "*.test"]):
            allows += self.web_rules(pattern)
        denies = [self.deny(allows) for _ in range(self.chance.randint(2, 12))]
        denies = [Rule("tripwire", hosts=(TRIPWIRE,)), *filter(None, denies)]
        self.chance.shuffle(allows)
        self.chance.shuffle(denies)
        return Policy(tuple(allows), tuple(denies),
                      self.chance.choices(["reject", "decoy", "drop"], [12, 7, 1])[0])
