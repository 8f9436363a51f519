// SPDX-License-Identifier: BSD-3-Clause
// A sealed file in memory. Sandboxes with the same bytes share one.
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/sandbox_id.h"

struct blob {
    struct blob *next;
    uint8_t digest[DIGEST_SIZE];
    size_t references;
    int fd;
    uint64_t archive_bytes; // what it counts towards archives_megabytes
    char *source;           // of a policy's image: its text as a JSON string, ready to be saved
};

// Each gives a reference, or NULL, and may be called on any thread.
struct blob *blob_new(const void *bytes, size_t size, struct error *error);
// The image of a policy's text, which is compiled only if no sandbox has it yet. Its messages begin
// "policy:LINE:", whoever sent it.
struct blob *blob_of_policy(const json_t *text, struct error *error);

// The index of an open WARC file, which is made only if no sandbox has it from that same file.
// Within a job of the compile queue, it may fail by putting that job off.
struct blob *blob_of_archive(int warc, struct error *error);
// The most that all archives may hold together. Call it before there are threads.
void blob_limit_archives(uint64_t megabytes);

// On the loop only.
void blob_release(struct blob *blob);
