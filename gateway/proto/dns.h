// SPDX-License-Identifier: BSD-3-Clause
// DNS messages (RFC 1035, RFC 6891): reads a sandbox's queries and a capture's answers, and writes
// the gateway's replies. Over TCP, the two-byte length is the caller's.
#pragma once

#include "base/addr.h"
#include "base/name.h"
#include "base/reason.h"

enum {
    DNS_PORT = 53,
    DNS_HEADER_SIZE = 12,
    DNS_WIRE_NAME_SIZE = 255,
    DNS_REPLY_SIZE = 512, // holds any reply that we write, so none is ever truncated
    DNS_ANSWER_ADDRESSES = 64,
    DNS_ANSWER_NAMES = 16,
    DNS_TYPE_TEXT_SIZE = 12,
    DNS_CLASS_IN = 1,
};

enum dns_type {
    DNS_A = 1,
    DNS_NS = 2,
    DNS_CNAME = 5,
    DNS_SOA = 6,
    DNS_PTR = 12,
    DNS_MX = 15,
    DNS_TXT = 16,
    DNS_AAAA = 28,
    DNS_OPT = 41,
    DNS_HTTPS = 65,
    DNS_ANY = 255,
};

enum dns_rcode {
    DNS_NOERROR = 0,
    DNS_FORMERR = 1,
    DNS_SERVFAIL = 2,
    DNS_NXDOMAIN = 3,
    DNS_NOTIMP = 4,
    DNS_BADVERS = 16,
};

struct dns_question {
    uint16_t id;
    uint16_t flags;
    uint16_t type;
    uint16_t class;
    bool has_header;   // false if the message is too short to answer
    bool is_response;  // never answer one
    bool has_question; // the fields below, the type and the class are set
    bool edns;
    uint8_t edns_version;
    char name[NAME_SIZE]; // canonical; "" unless it is a well-formed host name
    // The labels as they came, joined by dots: any bytes, for the log only. Not terminated.
    uint8_t spelling[DNS_WIRE_NAME_SIZE];
    size_t spelling_size;
    uint8_t wire[DNS_WIRE_NAME_SIZE];
    size_t wire_size;
};

// Returns REASON_NONE, REASON_DNS_MALFORMED, REASON_DNS_UNSUPPORTED (another opcode, class or EDNS
// version) or REASON_DNS_BAD_NAME. The root is no bad name, and is "". Fills in as much of *out as
// it could read.
enum reason dns_read_query(const void *bytes, size_t size, struct dns_question *out);

struct dns_answer {
    struct dns_question question;
    enum dns_rcode rcode;
    // The canonical names that the question's name leads to by CNAME, in order.
    char aliases[DNS_ANSWER_NAMES][NAME_SIZE];
    size_t alias_count;
    // The A and AAAA records of the question's name or an alias. Others are ignored.
    struct addr addresses[DNS_ANSWER_ADDRESSES];
    size_t address_count;
};

// False unless it is a response with one question. One that is cut off gives its whole records.
bool dns_read_answer(const void *bytes, size_t size, struct dns_answer *out);

struct dns_reply {
    enum dns_rcode rcode;
    uint32_t ttl;
    const struct addr *address; // an A or AAAA record, or NULL
    const char *pointer;        // a PTR record with this canonical name, or NULL
    // A record of the question's type, MX, NS or SOA, that names this label under the question's
    // name; or for TXT its text. At most 63 bytes, or NULL.
    const char *word;
};

// The question must have a header. Returns the size.
size_t dns_write_reply(const struct dns_question *question, const struct dns_reply *reply,
                       uint8_t out[DNS_REPLY_SIZE]);

// Whether a canonical name lies under in-addr.arpa or ip6.arpa.
bool dns_is_reverse(const char *name);
// The address that such a name spells in full.
bool dns_reverse_address(const char *name, struct addr *out);

// "A", "AAAA", or "TYPE65280".
const char *dns_type_name(uint16_t type, char scratch[DNS_TYPE_TEXT_SIZE]);
// "NOERROR", "NXDOMAIN", or "OTHER".
const char *dns_rcode_name(enum dns_rcode rcode);
