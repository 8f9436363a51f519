// SPDX-License-Identifier: BSD-3-Clause
// Claim: prefix_contains(), prefix_network() and addr_is_v4() agree with plain arithmetic on
// 128-bit numbers. So the proofs of the judge may use the plain forms, which are far easier to
// solve.
//
// Bounds: none. It covers every address and every prefix, with or without host bits.
//
// Assumptions: a prefix has at most 128 bits.
#include "plain_addr.h"

#include "base/addr.c"

void prove_prefix(void)
{
    struct prefix prefix = {addr_of(any_number()), any_up_to(128)};
    number n = any_number();
    struct addr addr = addr_of(n);
    struct addr network = prefix_network(&prefix), wanted = plain_network(&prefix);
    bool contains = prefix_contains(&prefix, &addr);

    CLAIM(contains == plain_contains(&prefix, n),
          "a prefix holds the addresses of its family that begin as it does");
    CLAIM(number_of(network) == number_of(wanted), "a network is its prefix without the host bits");
    CLAIM(number_of(addr) == n && addr.bytes[0] == n >> 120 && addr.bytes[15] == (uint8_t)n,
          "an address is its number in network byte order");
    CLAIM(addr_is_v4(&addr) == plain_is_v4(&addr), "an IPv4 address is one below ::ffff:0:0/96");

    COVER(contains && prefix.bits == 128);
    COVER(contains && IS_IPV4(n));
    COVER(!contains && prefix.bits == 0);
}
