// SPDX-License-Identifier: BSD-3-Clause
// What the services that list and move a host's files have in common.
#pragma once

#include "honeynet/files/files.h"

enum {
    MODE_TEXT_SIZE = 11,
};

// These two are as in `ls -l`, and return out.
char *mode_text(mode_t mode, char out[MODE_TEXT_SIZE]);
char *time_text(time_t when, char out[DATE_SIZE]);
// Adds a line of a long listing, without its end.
void transfer_list(const struct files *files, const char *name, const struct file_info *info,
                   struct evbuffer *out);

// Records a file that a user sent over SSH, and raises `publish`.
void transfer_log_upload(struct decoy_flow *flow, const char *user, const struct upload *upload,
                         const char *name);
