// SPDX-License-Identifier: BSD-3-Clause
// The list of system calls that a confined process may make. Any other call kills it.
#pragma once

#include "base/error.h"

enum {
    SYSCALL_NAME_SIZE = 48
};

// For all threads. Each list ends with NULL, and has the calls that are needed beyond those of the
// worker's frame. Name a call as x86-64's glibc makes it: its equivalents elsewhere come with it.
// A name that starts with '-' fails with EACCES instead of killing. These allow only part of a
// call:
//
//   socket              IPv4 and IPv6, TCP and UDP
//   socket:unix         Unix sockets
//   socketpair          Streams; "socketpair:packets" is for SOCK_SEQPACKET
//   setsockopt:tcp      Options that leave a socket's route alone
//   sendto, sendmsg     Without MSG_FASTOPEN, which connects; "sendto:fastopen" allows it
//   clone               Threads
//   prctl:name          Naming a thread
//   ioctl:driver        What a DPDK driver asks about a running device
//   sched_setscheduler:batch  The calling thread's change between SCHED_OTHER and SCHED_BATCH
bool syscall_filter_load(const char *const *names, const char *const *more, struct error *error);

// A process that is killed says why on standard error, or on this channel as {"refused_call": N}.
void syscall_filter_report_to(int channel);

char *syscall_name(int number, char out[SYSCALL_NAME_SIZE]);
