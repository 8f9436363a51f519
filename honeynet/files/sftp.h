// SPDX-License-Identifier: BSD-3-Clause
// SFTP, version 3, over a host's files.
#pragma once

#include "honeynet/core/session.h"

extern const struct stream_decoy sftp_decoy;

// Call it right after decoy_session_new().
void sftp_set_user(struct decoy_session *session, const char *user);
