// SPDX-License-Identifier: BSD-3-Clause
// Chooses a decoy by a sandbox's first bytes or by its port.
#include "honeynet/decoys/table.h"

#define WEB(name) &name##_decoy,
#define STREAM(name)
#define CHANNEL(name)
#define DATAGRAM(name)
const struct web_decoy *const web_decoys[] = {
#include "honeynet/decoys/table.def"
    NULL};
#undef WEB
#undef STREAM

#define WEB(name)
#define STREAM(name) &name##_decoy,
const struct stream_decoy *const stream_decoys[] = {
#include "honeynet/decoys/table.def"
    NULL};
#undef STREAM
#undef CHANNEL

#define STREAM(name)
#define CHANNEL(name) &name##_channel_decoy,
const struct channel_decoy *const channel_decoys[] = {
#include "honeynet/decoys/table.def"
    NULL};
#undef CHANNEL
#undef DATAGRAM

#define CHANNEL(name)
#define DATAGRAM(name) &name##_decoy,
static const struct datagram_decoy *const datagram_decoys[] = {
#include "honeynet/decoys/table.def"
};

const struct stream_decoy *decoy_for_bytes(const uint8_t *bytes, size_t size)
{
    for (const struct stream_decoy *const *decoy = stream_decoys; *decoy; decoy++)
        if ((*decoy)->recognise && (*decoy)->recognise(bytes, size))
            return *decoy;
    return NULL;
}

const struct stream_decoy *decoy_for_port(uint16_t port)
{
    for (const struct stream_decoy *const *decoy = stream_decoys; *decoy && port; decoy++)
        for (size_t i = 0; i < COUNT_OF((*decoy)->ports); i++)
            if ((*decoy)->ports[i] == port)
                return *decoy;
    return NULL;
}

void datagram_answer(struct decoy_flow *flow, const uint8_t *bytes, size_t size,
                     struct evbuffer *reply)
{
    decoy_flow_scan(flow, NULL, bytes, size, NULL);
    for (size_t i = 0; i < COUNT_OF(datagram_decoys); i++) {
        flow->service = datagram_decoys[i]->name;
        if (datagram_decoys[i]->serve(flow, bytes, size, reply))
            return;
    }
}
