// SPDX-License-Identifier: BSD-3-Clause
// What passes on the socket with which sshd hands an SSH channel to a honeynet.
//
// sshd sends a head, the command, and then the client's bytes as they are. The honeynet answers in
// frames, each a type, a big-endian length of two bytes, and that many bytes. A forward has the
// further host in place of a command, and is answered without frames.
#pragma once

#include "honeynet/core/channel.h"

struct channel_head {
    uint8_t kind; // enum channel_kind
    uint8_t terminal;
    uint16_t width, height;
    uint16_t port; // of a forward
    uint8_t floor; // likewise: an enum reason
    uint32_t command_size;
    char user[64];
    char term[32];
};

enum frame_type {
    FRAME_OUTPUT,
    FRAME_ERRORS,
    FRAME_STATUS, // one byte, and the last frame
};

enum {
    FRAME_HEAD_BYTES = 3,
    FRAME_BYTES = 16384,
};
