// SPDX-License-Identifier: BSD-3-Clause
// Reads from an event how far its traffic got.
#include "report/delivery.h"

enum delivery delivery_of(const struct entry *entry)
{
    const char *state = entry_text(entry, "flow", "state");
    bool allowed = strcmp(entry->verdict, "allow") == 0;
    bool has_traffic = entry->flow_id || entry->is_verdict;

    if (!*entry->verdict || !has_traffic || entry_member(entry, NULL, "replay") ||
        strcmp(entry->reason, "forwarded") == 0 || strcmp(state, "labelled") == 0 ||
        strcmp(state, "closed") == 0 || strcmp(state, "scan") == 0 ||
        entry_flag(entry, "sallyport", "folded"))
        return DELIVERY_UNSAID;
    if (*entry_text(entry, "sallyport", "upstream"))
        return allowed && !*entry_text(entry, "sallyport", "ended") ? DELIVERY_WHOLE
                                                                    : DELIVERY_PART;
    if (!allowed)
        return strcmp(entry->verdict, "decoy") == 0 ? DELIVERY_DECOY : DELIVERY_REFUSED;
    if (entry_is(entry, "dns") || entry_is(entry, "tls"))
        return DELIVERY_GATEWAY;
    // A flow to a bare address may leave by the uplink, and then has no further event.
    if (strcmp(state, "new") == 0)
        return *entry_text(entry, "sallyport", "name") ? DELIVERY_GATEWAY : DELIVERY_WHOLE;
    // The record is written before the dial, so one that was never finished may have left.
    return entry_flag(entry, "sallyport", "interrupted") ? DELIVERY_PART : DELIVERY_GATEWAY;
}

const char *delivery_sentence(enum delivery delivery)
{
    static const char *const sentences[DELIVERY_COUNT] = {
        [DELIVERY_UNSAID] = "",
        [DELIVERY_GATEWAY] = "This step ended in the gateway, and sent nothing to a real host.",
        [DELIVERY_DECOY] = "Nothing of this reached a real host: it was diverted to a decoy.",
        [DELIVERY_REFUSED] = "Nothing of this reached a real host: it was refused.",
        [DELIVERY_PART] = "Part of this may have reached a real host before it was cut off.",
        [DELIVERY_WHOLE] = "This reached a real host.",
    };

    return sentences[delivery];
}
