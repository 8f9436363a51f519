// SPDX-License-Identifier: BSD-3-Clause
// Tells what a server's program does by itself from what the sandbox makes it do. Until the first
// connection into a server, the sandbox has sent it nothing. Its start-up could still read what the
// sandbox wrote elsewhere, so each record keeps the reason that it was excused from.
#pragma once

#include "control/sandboxes/sandbox.h"

void server_routine_begin(const struct sandbox *sandbox, const char *server); // as it is started
void server_routine_end(const struct sandbox *sandbox, const char *server);   // as it is dialled

// Gives the record REASON_SERVER_ROUTINE if it would raise an alarm for a server's own doing.
void server_routine_excuse(const struct sandbox *sandbox, struct record *record);

// Once the sandbox's last record has been read.
void server_routines_forget(const struct sandbox *sandbox);
