// SPDX-License-Identifier: BSD-3-Clause
// Loads libraries when they are needed. It reads no traffic.
#include "base/os/library.h"

#include <dlfcn.h>

#include "base/util.h"

void *library_open(const char *soname, struct error *error)
{
    void *library = dlopen(soname, RTLD_NOW);

    if (!library)
        fail(error, "cannot load a library: %s", dlerror());
    return library;
}

void *library_symbol(void *library, const char *name)
{
    void *symbol = library ? dlsym(library, name) : NULL;

    INVARIANT(symbol);
    return symbol;
}
