// SPDX-License-Identifier: BSD-3-Clause
// PostgreSQL's COPY, to and from the client, as text or CSV.
#pragma once

#include "honeynet/decoys/database/postgres_client.h"

// If the text starts with a COPY, begins it and returns what follows; otherwise NULL. Afterwards
// the result has failed, or has rows to send, or `copy_input` is waiting for the client's.
const char *postgres_copy_begin(struct decoy_session *session, const char *text);

// While there is a `copy_input`: inserts its first row, if that is whole.
bool postgres_copy_step(struct decoy_session *session);
// CopyData, CopyDone or CopyFail.
void postgres_copy_take(struct decoy_session *session, char type, struct cursor *message);
// Records it, and keeps its rows unless the result has failed.
void postgres_copy_end(struct decoy_session *session);
