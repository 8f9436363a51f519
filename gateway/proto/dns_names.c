// SPDX-License-Identifier: BSD-3-Clause
// Reads the reverse names that a sandbox asks for, and names types and result codes.
#include <stdio.h>

#include "base/text.h"
#include "proto/dns.h"

bool dns_is_reverse(const char *name)
{
    return name_within(name, "in-addr.arpa") || name_within(name, "ip6.arpa");
}

static bool reverse_v6(const char *name, struct addr *out)
{
    char digits[33] = "";

    if (strlen(name) != 64 + strlen("ip6.arpa"))
        return false;
    for (size_t i = 0; i < 32; i++) {
        if (name[2 * i + 1] != '.')
            return false;
        digits[31 - i] = name[2 * i];
    }
    return hex_decode(out->bytes, sizeof(out->bytes), digits);
}

bool dns_reverse_address(const char *name, struct addr *out)
{
    const size_t suffix = strlen(".in-addr.arpa"), length = strlen(name);
    char text[ADDR_TEXT_SIZE];

    if (name_within(name, "ip6.arpa"))
        return reverse_v6(name, out);
    if (!name_within(name, "in-addr.arpa") || length <= suffix || length >= sizeof(text))
        return false;
    text_copy(text, length - suffix + 1, name);
    if (!addr_parse(text, out))
        return false;
    out->words[3] = __builtin_bswap32(out->words[3]);
    return true;
}

const char *dns_type_name(uint16_t type, char scratch[DNS_TYPE_TEXT_SIZE])
{
    static const char *const names[] = {
        [1] = "A",       [2] = "NS",     [5] = "CNAME", [6] = "SOA",    [10] = "NULL",
        [12] = "PTR",    [13] = "HINFO", [15] = "MX",   [16] = "TXT",   [28] = "AAAA",
        [33] = "SRV",    [35] = "NAPTR", [43] = "DS",   [44] = "SSHFP", [46] = "RRSIG",
        [48] = "DNSKEY", [52] = "TLSA",  [64] = "SVCB", [65] = "HTTPS", [251] = "IXFR",
        [252] = "AXFR",  [255] = "ANY",  [257] = "CAA"};

    if (type < COUNT_OF(names) && names[type])
        return names[type];
    snprintf(scratch, DNS_TYPE_TEXT_SIZE, "TYPE%u", type);
    return scratch;
}

const char *dns_rcode_name(enum dns_rcode rcode)
{
    static const char *const names[] = {"NOERROR",
                                        "FORMERR",
                                        "SERVFAIL",
                                        "NXDOMAIN",
                                        "NOTIMP",
                                        "REFUSED",
                                        [DNS_BADVERS] = "BADVERS"};

    return (size_t)rcode < COUNT_OF(names) && names[rcode] ? names[rcode] : "OTHER";
}
