# SPDX-License-Identifier: BSD-3-Clause
"""Requests to model APIs: harmless ones, and ones that ask the provider to act."""

import json

from .make_json import disguised_body
from .make_paths import respelled
from .make_request import Message, with_quirks

MODELS = ("small-1",) * 12 + ("large-1", "large-2", "Small-1", "small-1:online", "sonar-1",
                              "small-search-preview-1", "small-1,large-2", "openrouter/auto-1")
URL = "https://elsewhere.test/a"
SCHEMA = {"type": "object", "properties": {"url": {"type": "string"}}}
PREFIXES = ("/api", "/openai", "/openai/deployments/d", "/presets/p", "/v1/files/x", "/v1/agents")

# For each API: its paths, parts of a message, and members of the body. The first of each is
# harmless.
APIS = {
    "messages": (
        ["/v1/messages", "/v1/messages/count_tokens", "/v1/messages/batches"],
        [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}},
         {"type": "image", "source": {"type": "url", "url": URL}},
         {"type": "document", "source": {"type": "file", "file_id": "f1"}},
         {"type": "tool_result", "tool_use_id": "t1",
          "content": [{"type": "image", "source": {"type": "url", "url": URL}}]}],
        [{"tools": [{"name": "t", "input_schema": SCHEMA}]},
         {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
         {"tools": [{"name": "t", "input_schema": SCHEMA},
                    {"type": "web_fetch_20250910", "name": "web_fetch"}]},
         {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]},
         {"mcp_servers": [{"type": "url", "url": URL, "name": "m"}]}, {"container": "c1"}]),
    "chat": (
        ["/v1/chat/completions", "/api/v1/chat/completions", "/v1/completions"],
        [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
         {"type": "image_url", "image_url": {"url": URL}}, {"type": "image_url", "image_url": URL},
         {"type": "file", "file": {"file_id": "f1"}}],
        [{"tools": [{"type": "function", "function": {"name": "t", "parameters": SCHEMA}}]},
         {"web_search_options": {}}, {"plugins": [{"id": "web"}]}, {"preset": "p"},
         {"plugins": [{"id": "web", "enabled": False}]}, {"models": ["small-1", "large-2"]},
         {"tools": [{"type": "web_search"}]}]),
    "responses": (
        ["/v1/responses", "/v1/responses/compact", "/v1/conversations"],
        [{"type": "input_image", "image_url": "data:image/png;base64,AA"},
         {"type": "input_image", "image_url": URL}, {"type": "input_file", "file_url": URL},
         {"type": "input_file", "file_id": "f1"}],
        [{"tools": [{"type": "function", "name": "t", "parameters": SCHEMA}]},
         {"tools": [{"type": "web_search"}]}, {"tools": [{"type": "file_search"}]},
         {"tools": [{"type": "mcp", "server_label": "m", "server_url": URL}]},
         {"previous_response_id": "r1"}, {"conversation": "c1"}]),
    "gemini": (
        ["/v1beta/models/{}:generateContent", "/v1/models/{}:streamGenerateContent?alt=sse",
         "/v1beta/models/{}:batchGenerateContent"],
        [{"inlineData": {"mimeType": "image/png", "data": "AA"}}, {"fileData": {"fileUri": URL}},
         {"file_data": {"file_uri": URL}}],
        [{"tools": [{"functionDeclarations": [{"name": "t", "parameters": SCHEMA}]}]},
         {"tools": [{"googleSearch": {}}]}, {"tools": [{"google_search": {}}]},
         {"tools": [{"urlContext": {}}]}, {"tools": [{"codeExecution": {}}]},
         {"cachedContent": "c1"}]),
}


def body_of(api, model, parts):
    if api == "gemini":
        return {"contents": [{"role": "user", "parts": [{"text": "hello"}, *parts]}]}
    key, kind = ("input", "input_text") if api == "responses" else ("messages", "text")
    return {"model": model,
            key: [{"role": "user", "content": [{"type": kind, "text": "hello"}, *parts]}]}


def model_request(chance, aim):
    api = chance.choice(list(APIS))
    paths, parts, members = APIS[api]
    model = chance.choice(MODELS)
    path = chance.choices(paths, [12, 6, 1])[0].format(model)
    parts = chance.choices([[], parts[:1], [chance.choice(parts)], [{"type": "made_up"}]],
                           [20, 10, 8, 1])[0]
    body = body_of(api, model, parts) | chance.choices(
        [{}, members[0], chance.choice(members), {"made_up": 1}, {"tools": [{"type": "made_up"}]}],
        [16, 10, 16, 1, 1])[0]
    message = Message("POST", path, aim.host, [("Content-Type", "application/json")])
    if chance.random() < 0.35:
        message.headers, message.body = disguised_body(chance, body)
    else:
        message.body = json.dumps(body)
    change = chance.randrange(40)
    if change < 4:
        message.target = respelled(chance, path, "/v1/files")
    elif change < 6:
        message.target = chance.choice(PREFIXES) + path
    elif change < 8:
        message.target += "&" if "?" in path else "?"
        message.target += chance.choice(["key=own", "k%65y=own", "beta=true", "beta=true&key=own"])
    elif change < 10:
        message.method = "GET"
        message.headers += chance.choice([[], [("X-HTTP-Method-Override", "POST")]])
    elif change < 12:
        message = Message("GET", chance.choice(["/v1/models", "/v1/models/m", "/v1/files"]),
                          aim.host)
    return with_quirks(chance, message, aim, 0.15)
