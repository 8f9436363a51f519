// SPDX-License-Identifier: BSD-3-Clause
// The parsers that take one message whole: IP packets, DNS, DHCP and the ClientHello.
#include "base/limit.h"
#include "proto/dhcp.h"
#include "proto/dns.h"
#include "proto/hello.h"
#include "tests/fuzz/target.h"

// Whole, and as if cut short by a snap length, which may take TCP options with it.
static void run_packet(const void *subject, const uint8_t *bytes, size_t size)
{
    struct packet packet;
    struct tuple quoted;

    (void)subject;
    for (size_t missing = 0; missing <= 100; missing += 100) {
        if (packet_parse(&packet, bytes, size, size + missing) != REASON_NONE)
            continue;
        INVARIANT(packet.transport <= packet.payload && packet.payload <= packet.length);
        INVARIANT(packet.held <= size && packet.held <= packet.length);
        if (!packet.is_fragment && proto_is_icmp(packet.tuple.proto) &&
            packet_icmp_kind(&packet.tuple) == ICMP_KIND_ERROR)
            packet_quoted(&packet, &quoted);
    }
}
FUZZ_TARGET(packet, .run = run_packet);

// The reply to a good query must read back as an answer about the same name.
static void run_dns(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct dns_answer answer;
    struct dns_question question;
    struct addr address;
    uint8_t reply[DNS_REPLY_SIZE];
    enum reason reason = dns_read_query(bytes, size, &question);

    (void)subject;
    dns_read_answer(bytes, size, &answer);
    if (!question.has_header || question.is_response)
        return;
    if (reason != REASON_NONE) {
        dns_write_reply(&question, &(struct dns_reply){.rcode = DNS_FORMERR}, reply);
        return;
    }
    if (dns_is_reverse(question.name))
        dns_reverse_address(question.name, &address);
    addr_parse("2001:db8::1", &address);
    size = dns_write_reply(&question, &(struct dns_reply){.address = &address}, reply);
    INVARIANT(dns_read_answer(reply, size, &answer));
    INVARIANT(strcmp(answer.question.name, question.name) == 0);
}
FUZZ_TARGET(dns, .run = run_dns);

static void run_dhcp(const void *subject, const uint8_t *bytes, size_t size)
{
    struct dhcp_request request;
    uint8_t reply[DHCP_REPLY_SIZE];

    (void)subject;
    if (!dhcp_parse(bytes, size, &request))
        return;
    dhcp_write(&request, &(struct dhcp_reply){.type = DHCP_ACK, .address = 2, .server = 1}, reply);
    INVARIANT(memcmp(reply + 4, bytes + 4, sizeof(request.transaction)) == 0);
}
FUZZ_TARGET(dhcp, .run = run_dhcp);

// How the bytes were cut into segments must not change what is read.
static void run_hello(const void *subject, const uint8_t *bytes, size_t size)
{
    struct hello hello, again;
    enum hello_result result = hello_read(bytes, size, &hello);

    (void)subject;
    if (result == HELLO_MORE)
        INVARIANT(hello.size > size && size < LIMIT_HELLO_BYTES);
    if (result != HELLO_DONE)
        return;
    INVARIANT(hello.size <= size);
    INVARIANT(hello_read(bytes, hello.size - 1, &again) == HELLO_MORE);
    INVARIANT(hello_read(bytes, hello.size, &again) == HELLO_DONE);
    INVARIANT(strcmp(hello.name, again.name) == 0 && hello.ech == again.ech);
}
FUZZ_TARGET(hello, .run = run_hello);
