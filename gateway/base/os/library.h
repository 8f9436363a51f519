// SPDX-License-Identifier: BSD-3-Clause
// Loads a library that only one command needs. Linked to `sallyport`, NSS and libpcap would bring
// in twelve files, and nearly double the time that every command takes to start.
#pragma once

#include "base/error.h"

// Returns NULL on failure. The library stays loaded. Call it before entering a sandbox's view of
// the files, which is not to be trusted.
void *library_open(const char *soname, struct error *error);

// One of its functions, with the type that its header declares: LIBRARY_CALL(nss, NSS_Shutdown)().
#define LIBRARY_CALL(library, function) \
    ((__typeof__(&(function)))library_symbol(library, #function))
void *library_symbol(void *library, const char *name);
