# SPDX-License-Identifier: BSD-3-Clause
"""Ways to write JSON that parsers read differently."""

import base64
import gzip
import json

# What a repeated key has as its other value, in the hope that the gateway reads that one.
HARMLESS = {"model": "small-1", "type": "text", "url": "data:,", "image_url": "data:,",
            "operation": "download", "content": "hello", "input": "hello", "id": "other"}


def keys_in(value):
    if isinstance(value, dict):
        return [*value, *keys_in(list(value.values()))]
    return [key for item in value for key in keys_in(item)] if isinstance(value, list) else []


def escaped(chance, text):
    """The same string to every parser."""
    letters = [at for at, sign in enumerate(text) if sign.isalpha()]
    if not letters or "\\" in text:
        return text
    at = chance.choice(letters)
    return f"{text[:at]}\\u{ord(text[at]):04x}{text[at + 1:]}"


def respelled_key(chance, key):
    """Go folds the long s and the Kelvin sign into ASCII; C ends a string at a NUL."""
    first, *rest = key.split("_")
    return chance.choice([
        key.upper(), key.title(), key.replace("s", "\u017f").replace("k", "\u212a"),
        escaped(chance, key), escaped(chance, key), key + "\\u0000", key + "\\ud800", key + " ",
        first + "".join(map(str.title, rest)),
        "".join(f"_{sign.lower()}" if sign.isupper() else sign for sign in key)])


def disguised_member(chance, key, text):
    other = json.dumps(HARMLESS.get(key, chance.choice([None, []])))
    real = [f'"{key}": {text}', f'"{respelled_key(chance, key)}": {text}']
    decoy = [f'"{key}": {other}', f'"{respelled_key(chance, key)}": {other}']
    both = [chance.choice(real), chance.choice(decoy)]
    changed = [escaped(chance, text), f"[{text}]"]
    changed += [text.upper(), text[:-1] + '\\u0000"', '" ' + text[1:]] if text[0] == '"' else []
    changed += [text[1:-1]] if text.startswith("[{") else []
    return chance.choice([real[1], ", ".join(both), ", ".join(reversed(both)),
                          f'"{key}": {chance.choice(changed)}'])


def with_disguised_key(chance, value, victim):
    if isinstance(value, list):
        return "[" + ", ".join(with_disguised_key(chance, item, victim) for item in value) + "]"
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ", ".join(
        disguised_member(chance, key, json.dumps(item)) if key == victim
        else f'"{key}": {with_disguised_key(chance, item, victim)}'
        for key, item in value.items()) + "}"


def hidden_in_utf7(text):
    """In UTF-8 this is a longer greeting. In UTF-7 the greeting ends, and a member follows."""
    hidden = base64.b64encode('", "made_up": "1'.encode("utf-16-be")).decode().rstrip("=")
    return text.replace("hello", f"hello+{hidden}-", 1)


def disguised_body(chance, value, media_type="application/json"):
    """Returns the headers and the body."""
    text = json.dumps(value)
    if chance.random() < 0.7:
        text = with_disguised_key(chance, value, chance.choice(keys_in(value)))
        return [("Content-Type", media_type)], text.encode().decode("latin-1")
    headers = [("Content-Type", media_type)]
    charset = chance.choice(["; charset={}", ';CHARSET="{}"', "; charset=utf-8; charset={}",
                             "; charset={}; charset=utf-8", "; charset*=''{}", "; charset ={}"])
    return chance.choice([
        (headers, "\xef\xbb\xbf" + text), (headers, f"[{text}]"), (headers, f" \r\n{text}\t"),
        (headers, '{"model": "small-1", "operation": "download"}' + text), (headers, text + "{}"),
        (headers, text + "\0"), (headers, "/**/" + text), (headers, text[:-1] + ",}"),
        (headers, text[:-1] + ', "temperature": NaN}'),
        (headers, text.replace("hello", "\xc0\xa2")),
        (headers, text.encode("utf-16-le").decode("latin-1")), ([], text),
        (headers + [("Content-Encoding", "gzip")],
         gzip.compress(text.encode(), 1, mtime=0).decode("latin-1")),
        (headers + [("Content_Encoding", "gzip")], text),
        ([("Content-Type", "application/x-www-form-urlencoded")], text),
        ([("Content-Type", media_type + charset.format("utf-8"))], text),
        ([("Content-Type", media_type + charset.format("utf-7"))], hidden_in_utf7(text)),
        ([("Content-Type", media_type + charset.format("utf-7"))], hidden_in_utf7(text)),
        ([("Content-Type", f"{media_type}; charset=utf-7"), *headers], hidden_in_utf7(text)),
    ])
