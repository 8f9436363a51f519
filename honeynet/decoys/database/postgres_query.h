// SPDX-License-Identifier: BSD-3-Clause
// PostgreSQL's simple and extended queries.
#pragma once

#include "honeynet/decoys/database/postgres_client.h"

// Runs the next statement of `script`, or ends it.
void postgres_script_step(struct decoy_session *session);

// Parse, Bind, Describe, Execute or Close.
void postgres_take_extended(struct decoy_session *session, char type, struct cursor *message);
void postgres_close_portal(struct postgres *postgres);
