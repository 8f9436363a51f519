// SPDX-License-Identifier: BSD-3-Clause
// The parts of a DNS message, for the files that read and write one.
#pragma once

#include "base/cursor.h"
#include "proto/dns.h"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    FLAG_CHECKING_DISABLED = 0x0010,
    FLAG_RCODE = 0x000f,
    POINTER = 0xc0,
    RECORDS_READ = 256,
};

struct wire_name {
    uint8_t bytes[DNS_WIRE_NAME_SIZE];
    size_t size;
};

struct resource {
    struct wire_name owner;
    uint16_t type;
    uint16_t class;
    uint32_t ttl;
    struct cursor data;
};

struct counts {
    uint16_t questions, answers, authorities, additionals;
};

// Expands the name at `at`. Pointers lead into `message`; an empty one forbids them.
bool dns_read_name(struct cursor message, struct cursor *at, struct wire_name *out);
bool dns_read_resource(struct cursor message, struct cursor *at, struct resource *out);
bool dns_read_head(struct cursor *at, struct dns_question *out, struct counts *counts);

// Joins the labels with dots. False if the name has no canonical form.
bool dns_spell(const struct wire_name *name, uint8_t *spelling, size_t *size,
               char canonical[NAME_SIZE]);
