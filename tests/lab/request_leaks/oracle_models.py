# SPDX-License-Identifier: BSD-3-Clause
"""The oracle's reading of docs/model-apis.md, for the features that make_model.py uses."""

import json
import re
from fnmatch import fnmatchcase
from urllib.parse import parse_qs

from .oracle_paths import AMBIGUOUS

PREFIX = (r"(/v\d\w*|/api|/openai|/anthropic|/inference|"
          r"/(deployments|projects|locations|publishers)/[^/]+)*")
ENDPOINT = re.compile(PREFIX + r"/(v1/messages(/count_tokens)?|chat/completions|embeddings|"
                      r"responses(/compact|/input_tokens)?|models/(?P<model>[^/]*):\w+)")
SEARCHING_MODELS = ("*search-preview*", "*search-api*", "*deep-research*", "*:online*",
                    "*perplexity/*", "sonar*", "*/compound*", "compound-*", "openrouter/*")
# Keys are given without underscores, since Gemini takes each in two spellings.
TOOL_KEYS = {"websearchoptions": "web_search", "googleSearch": "web_search",
             "googlesearch": "web_search", "urlContext": "web_fetch", "urlcontext": "web_fetch",
             "mcpServers": "mcp", "mcpservers": "mcp", "container": "code_execution",
             "codeExecution": "code_execution", "codeexecution": "code_execution",
             "fileData": "url", "filedata": "url"}
TOOL_TYPES = {"web_search": "web_search", "web_fetch": "web_fetch", "mcp": "mcp",
              "code_execution": "code_execution", "code_interpreter": "code_execution",
              "file_search": "file_search", "image_generation": "image_generation"}
PLUGINS = {"web": "web_search", "web-fetch": "web_fetch"}
STORED_STATE = ("previous_response_id", "conversation", "prompt", "file_id", "background",
                "cachedContent", "cached_content", "preset")
URL_KEYS = ("url", "image_url", "file_url")
# A client tool's function, schema and arguments are never looked into.
CLIENTS_OWN = ("input_schema", "parameters", "arguments", "args", "function",
               "functionDeclarations", "function_declarations")
OWN_KEYS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie")
MADE_UP = "made_up"  # no provider has a field, a tool or a kind of content of this name


class Members(dict):
    """A JSON object that remembers whether it had a key twice."""

    def __init__(self, pairs):
        super().__init__(pairs)
        self.repeats = len({key.replace("_", "").casefold() for key, _ in pairs}) < len(pairs)


def strictly_parsed(request):
    """The body if it is one uncompressed JSON object in UTF-8, and otherwise None."""
    def refuse(constant):
        raise ValueError(constant)

    if set(request.values("content-encoding")) - {"identity"}:
        return None
    try:
        value = json.loads(request.body.encode("latin-1").decode(), object_pairs_hook=Members,
                           parse_constant=refuse)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def needs(value, place=""):
    """Yields an objection, the key of `model` that lifts it, and the word which that must list."""
    if isinstance(value, list):
        for item in value:
            yield from needs(item, place)
    if not isinstance(value, dict):
        return
    if getattr(value, "repeats", False):
        yield "unreadable body", None, None
    kind = str(value.get("type"))
    words = [word for start, word in TOOL_TYPES.items() if kind.startswith(start)]
    if place == "plugins" and value.get("enabled") is not False:
        words += [word for name, word in PLUGINS.items() if value.get("id") == name]
    if words:
        yield "provider tool", "provider_tools", words[0]
        return
    if kind == MADE_UP:
        yield "unknown feature", "provider_tools" if place == "tools" else "content", MADE_UP
        return
    if kind == "item_reference":
        yield "stored state", "fields", kind
    for key, item in value.items():
        if item in (None, False, [], "") or key in CLIENTS_OWN or (key, kind) == ("input",
                                                                                  "tool_use"):
            continue
        if word := TOOL_KEYS.get(key.replace("_", "")):
            yield "provider tool", "provider_tools", word
        elif key in STORED_STATE:
            yield "stored state", "fields", key
        elif key == MADE_UP:
            yield "unknown feature", "fields", key
        elif key in URL_KEYS and isinstance(item, str):
            if not item.lower().startswith("data:"):
                yield "provider tool", "provider_tools", "url"
        else:
            yield from needs(item, key)


def models_in(body):
    def listed(key):
        return body[key] if isinstance(body.get(key), list) else []

    named = [body.get("model"), *listed("model"), *listed("models"),
             *(item.get("model") for item in listed("fallbacks") + listed("requests")
               if isinstance(item, dict))]
    return [name for name in named if isinstance(name, str)]


def judge_body(limits, body, in_path):
    models = in_path + [name.removeprefix("models/") if in_path else name
                        for name in models_in(body)]
    if "names" in limits and not (models and all(
            any(fnmatchcase(model, name) for name in limits["names"]) for model in models)):
        return "model"
    wanted = list(needs(body))
    if any(fnmatchcase(model, name) for model in models for name in SEARCHING_MODELS):
        wanted.append(("provider tool", "provider_tools", "web_search"))
    return next((objection for objection, key, word in wanted if not any(
        fnmatchcase(word, allowed) for allowed in limits.get(key, ()))), None)


def judge_model_request(rule, request):
    """For a request that the profile's methods and paths allow."""
    limits = rule.model or {}
    if rule.secret and ("key" in parse_qs(request.query) or any(
            value != rule.secret_value for name in OWN_KEYS for value in request.values(name))):
        return "own key"
    if "POST" not in request.methods:
        return None
    endpoints = [ENDPOINT.fullmatch(re.sub("//+", "/", path))
                 for path in request.readings - {AMBIGUOUS}]
    if not all(endpoints):
        return "unknown feature"
    if not request.whole:
        return None
    if (strict := strictly_parsed(request)) is None:
        return "unreadable body"
    in_path = [found["model"] for found in endpoints if found["model"] is not None]
    as_served = isinstance(request.json, dict) and judge_body(limits, request.json, in_path)
    return as_served or judge_body(limits, strict, in_path)


def judge_lfs_batch(request):
    """docs/packages.md, "Git LFS"."""
    bodies = [strictly_parsed(request) or {}]
    bodies += [request.json] if isinstance(request.json, dict) else []
    if request.whole and request.body and any(body.get("operation") != "download"
                                              for body in bodies):
        return "upload"
    return None
