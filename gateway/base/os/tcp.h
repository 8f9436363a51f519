// SPDX-License-Identifier: BSD-3-Clause
// Options of TCP sockets that more than one worker sets.
#pragma once

#include <stdbool.h>

// Sends small writes at once, and probes a silent peer, so that a dead one is noticed and no NAT
// forgets a live one. Accepted sockets inherit both from their listener.
void socket_tune(int fd);

// Whether closing it will send a reset, and drop what is unsent. Accepts -1.
void socket_close_resets(int fd, bool resets);
// Closes a TCP socket with a reset. Accepts -1.
void socket_reset(int fd);
