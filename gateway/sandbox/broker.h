// SPDX-License-Identifier: BSD-3-Clause
// Makes socket calls for a sandbox, on kernels whose Landlock cannot tell its Unix sockets from the
// host's. It runs in the sandbox's first process.
//
// Looking at an address and then letting the call go on would be a race, since another thread can
// change both the address and the descriptor. So every connect() is made here, on copies.
// sendmsg() names a destination too, but only on a datagram socket, so there are none of those:
// whoever asks for one gets SOCK_SEQPACKET, which behaves alike once connected.
#pragma once

#include <linux/seccomp.h>

// Answers one notification for connect(), socket() or socketpair(), perhaps later from a thread.
void broker_serve(int listener, const struct seccomp_notif *call);
