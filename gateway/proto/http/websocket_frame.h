// SPDX-License-Identifier: BSD-3-Clause
// The header of a WebSocket frame (RFC 6455, 5.2).
#pragma once

#include "base/cursor.h"

enum {
    WEBSOCKET_CONTROL_BYTES = 125, // the most that a control frame may carry
    WEBSOCKET_COMPRESSED = 0x40,   // among the reserved bits (RFC 7692, 6)
};

enum websocket_opcode {
    WEBSOCKET_CONTINUATION = 0,
    WEBSOCKET_BINARY = 2,
    WEBSOCKET_CLOSE = 8,
    WEBSOCKET_PING = 9,
    WEBSOCKET_PONG = 10,
};

struct websocket_frame {
    bool is_final, is_control, is_masked;
    uint8_t reserved, opcode;
    uint8_t key[4]; // zeroes unless it is masked
    uint64_t size;  // of the payload, which follows
};

// If the header is not all there, the cursor fails.
struct websocket_frame websocket_frame_read(struct cursor *cursor);
