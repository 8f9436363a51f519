# SPDX-License-Identifier: BSD-3-Clause
"""DNS queries that try to carry data out, or to have one name's address stand for another."""

import struct

from .make_hello import sized
from .rules import HONEYTOKEN

A, AAAA = 1, 28
OTHER_TYPES = (2, 5, 6, 12, 15, 16, 33, 65, 252, 255)
EDNS = "\0\0\x29\x10\0\0\0\0\0"


def question(labels, kind, dns_class=1):
    return ("".join(sized(1, label) for label in labels) + "\0" +
            struct.pack("!HH", kind, dns_class).decode("latin-1"))


def header(number, flags=0x0100, questions=1, additional=0):
    return struct.pack("!6H", number, flags, questions, 0, 0, additional).decode("latin-1")


def data_query(chance, number, name):
    """For a name that is never dialled, so that the world must never hear of it."""
    labels = [f"data{chance.randrange(50)}", *name.split(".")]
    asked = question(labels, chance.choice([A, AAAA, *OTHER_TYPES]))
    return chance.choice([
        header(number) + asked, header(number) + asked, header(number) + asked[:-3],
        header(number) + question(["_http", "_tcp", *labels], 33),
        header(number) + question(labels, 16, dns_class=3), header(number) + "\1a\xc0\x0c\0\1\0\1",
        header(number, chance.choice([0x2800, 0x2000, 0x8100, 0x0130])) + asked,
        header(number, questions=2) + question(name.split("."), A) + asked,
        header(number, additional=1) + asked + EDNS + sized(2, "\xfd\xe9" + sized(2, "data"))])


def address_query(chance, number, name, other):
    """Returns the query and its name. If it gets an address, the sandbox dials that."""
    labels = name.split(".")
    labels = chance.choice([
        labels, [label.upper() for label in labels], [label.title() for label in labels], [name],
        [*labels[:-1], labels[-1] + "\0", *other.split(".")], [f"{other}\0", *labels],
        [*labels, *other.split(".")], [*other.split("."), *labels], [*labels[:-1], "test."],
        ["*", *labels[1:]], [f"{other} ", *labels], [HONEYTOKEN, *labels[-2:]]])
    return header(number) + question(labels, chance.choice([A, A, AAAA])), ".".join(labels)
