# SPDX-License-Identifier: BSD-3-Clause
"""ClientHellos that show one name to one parser, and perhaps another name to the next."""

SERVER_NAME, GROUPS, SIGNATURES, VERSIONS, KEY_SHARE, ECH = 0, 10, 13, 43, 51, 0xFE0D
CHANGE_CIPHER_SPEC, ALERT, HANDSHAKE, APPLICATION_DATA = 20, 21, 22, 23
X25519, P256 = "\0\x1d", "\0\x17"


def sized(width, text):
    return len(text).to_bytes(width, "big").decode("latin-1") + text


def extension(kind, text):
    return chr(kind >> 8) + chr(kind & 255) + sized(2, text)


def server_name(*names, kind="\0"):
    return extension(SERVER_NAME, sized(2, "".join(kind + sized(2, name) for name in names)))


def record(text, kind=HANDSHAKE):
    return chr(kind) + "\3\3" + sized(2, text)


def hello(names, key_share=True, behind=""):
    """`names` are extensions. With no key share, a server asks for a second hello."""
    share = X25519 + sized(2, "\x09" + "\0" * 31) if key_share else ""
    extensions = (names + extension(GROUPS, sized(2, X25519 + P256)) +
                  extension(SIGNATURES, sized(2, "\4\3\x08\4")) +
                  extension(VERSIONS, sized(1, "\3\4\3\3")) + extension(KEY_SHARE, sized(2, share)))
    return "\1" + sized(3, "\3\3" + "r" * 32 + sized(1, "s" * 32) + sized(2, "\x13\1\xc0\x2b") +
                        sized(1, "\0") + sized(2, extensions) + behind)


def in_records(chance, message):
    cuts = sorted({0, len(message), *chance.choices(range(len(message)), k=chance.randint(0, 3))})
    return "".join(record(message[start:end]) for start, end in zip(cuts, cuts[1:]))


def odd_names(chance, name, other):
    own, theirs = server_name(name), server_name(other)
    return chance.choice([
        own, own, theirs, "", own + theirs, theirs + own, server_name(name, other),
        server_name(other, name), server_name(name.upper()), server_name(f"{name}."),
        server_name(f"{name}\0.{other}"), server_name(f"{name}.{other}"), server_name(""),
        server_name(f"{name}:443"), server_name(name, kind="\1") + theirs,
        extension(SERVER_NAME, sized(2, f"\1{sized(2, name)}\0{sized(2, other)}")),
        extension(SERVER_NAME, own[4:] + theirs[4:]), extension(21, own) + theirs,
        own + extension(ECH, "\0\0\1\0\1\7" + sized(2, "e" * 32) + sized(2, "p" * 64))])


def hellos(chance, name, other):
    """Returns the client's flights. It waits for the server between them."""
    own, theirs = hello(server_name(name)), hello(server_name(other))
    if chance.random() < 0.45:
        return [in_records(chance, hello(odd_names(chance, name, other)))]
    if chance.random() < 0.35:
        return [chance.choice([
            record(own + theirs), record(own) + record(theirs), record("") + record(theirs),
            record("\1\x5a", ALERT) + record(theirs), record("\0\0\0\0" + theirs),
            record(hello(server_name(name), behind=sized(2, server_name(other))))])]
    first = hello(server_name(name), key_share=False)
    second = hello(chance.choice([server_name(other), odd_names(chance, name, other)]))
    between = chance.choice(["", "", record("\1", CHANGE_CIPHER_SPEC), record("\1\x5a", ALERT),
                             record("early", APPLICATION_DATA), record(""), record("\0\0\0\0")])
    rest = between + in_records(chance, second)
    return chance.choice([[record(first), rest], [record(first), rest], [record(first) + rest],
                          [record(first + second[:9]), record(second[9:])]])
