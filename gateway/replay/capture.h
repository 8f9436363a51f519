// SPDX-License-Identifier: BSD-3-Clause
// Reads pcap and pcapng, plain or gzipped, from a file or a pipe, in one pass.
#pragma once

#include "base/error.h"

enum {
    LINKTYPE_RAW_IP = 101 // libpcap's DLT_RAW differs from the number in files
};

struct frame {
    const uint8_t *bytes; // until the next read
    uint32_t held;
    uint32_t on_wire;
    uint64_t seconds;
    uint32_t nanoseconds;
    uint16_t link_type; // as in files: LINKTYPE_*
};

enum capture_result {
    CAPTURE_FRAME,
    CAPTURE_END,
    CAPTURE_CUT,     // the file ends inside a record; the error says so
    CAPTURE_DAMAGED, // the rest cannot be read; the error says why
};

struct capture_file;

// "-" is standard input.
struct capture_file *capture_file_open(const char *path, struct error *error);
void capture_file_close(struct capture_file *file);

enum capture_result capture_file_next(struct capture_file *file, struct frame *out,
                                      struct error *error);

// How much has been read, from 0 to 1, or a negative number for a pipe.
double capture_file_progress(const struct capture_file *file);
