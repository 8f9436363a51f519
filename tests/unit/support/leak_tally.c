// SPDX-License-Identifier: BSD-3-Clause
// Prints the leak test's counts.
#include "leak_tally.h"

#include "unit.h"

static const char *const sendings[SENDINGS] = {
    [SENT_FIRST] = "a sandbox's first packets",
    [SENT_KNOWN] = "its packets of flows that had passed",
    [SENT_FLOOD] = "its floods of new flows",
    [SENT_FRAGMENT] = "its fragments",
    [SENT_CHATTER] = "its ARP, NDP, DHCP and ICMP errors",
    [SENT_BY_WORLD] = "from the uplink",
    [SENT_BY_SERVICE] = "from the services",
};

static const char *const outlets[OUTLETS] = {
    [SERVICE_INSPECTOR] = "to the inspectors", [SERVICE_RESOLVER] = "to the resolver",
    [SERVICE_HONEYNET] = "to the honeynets",   [OUT_UPLINK] = "to the uplink",
    [OUT_SANDBOX] = "to the sandboxes",
};

static const char *const features[FEATURES] = {
    [SEEN_MUTATED] = "frames mutated",
    [SEEN_SHORTCUT_PASSED] = "passed by the shortcut",
    [SEEN_SHORTCUT_COUNTED] = "denied by the shortcut",
    [SEEN_IPV6] = "left in IPv6",
    [SEEN_EMBEDDED] = "left for an embedded IPv4 address",
    [SEEN_PING] = "left as a ping",
    [SEEN_REASSEMBLED] = "left after reassembly",
    [SEEN_OFFLOAD] = "left with an offload request",
    [SEEN_WAITED] = "left after waiting for a next hop",
    [SEEN_ERROR] = "ICMP errors let in",
    [SEEN_PIECE] = "frames made by software offloads",
    [SEEN_HANDED_OVER] = "handed to another core",
    [SEEN_POLICY] = "policy changes",
    [SEEN_SITE] = "site changes",
    [SEEN_CUT] = "cuts",
    [SEEN_HALT] = "cuts by an alarm",
    [SEEN_ATTACH] = "attaches",
};

static void print_rows(const char *title, const char *const *names, const uint64_t *counts,
                       size_t rows)
{
    print_message("%s\n", title);
    for (size_t row = 0; row < rows; row++) {
        if (names[row] && counts[row] > 0)
            print_message("%13llu  %s\n", (unsigned long long)counts[row], names[row]);
    }
}

void tally_print(const struct tally *tally)
{
    const char *reasons[REASON_NUMBERS];

    for (size_t reason = 0; reason < REASON_NUMBERS; reason++)
        reasons[reason] = reason_name(reason);
    print_message("%13llu  frames\n", (unsigned long long)tally->frames);
    print_rows("Sent:", sendings, tally->sent, SENDINGS);
    print_rows("Emitted and judged:", outlets, tally->out, OUTLETS);
    print_rows("On the way:", features, tally->seen, FEATURES);
    print_rows("In the log:", reasons, tally->reasons, REASON_NUMBERS);
}
