// SPDX-License-Identifier: BSD-3-Clause
// `server-init`, the first program of a server under `run` or `vm` (base/ipc/server_wire.h). It
// runs inside the server, in any image, so it is linked statically and with the C library alone.
// Whoever is root there can replace it, and so nothing outside trusts what it says.
#pragma once

#include <pwd.h>
#include <stddef.h>

// Terminated words, one after another.
struct words {
    char *at;
    size_t left;
};

// Takes the next one. It exits if there is none.
char *words_next(struct words *words);
// The same for a number in decimal.
size_t words_number(struct words *words);

// Writes all of it, or exits.
void write_all(int fd, const void *bytes, size_t size);

// Finds an account, or adds it; NULL if it cannot be. It lasts until the next call.
struct passwd *account_find(const char *name);
// Becomes that user, in its home and with its variables, or exits.
void account_enter(const struct passwd *account);

// Runs the command that a connection asks for, and exits.
_Noreturn void serve_command(int client);
