// SPDX-License-Identifier: BSD-3-Clause
// What a sandbox needs in order to trust the gateway's CA: a PEM bundle, a Java trust store, and
// the environment variables that point clients at them.
#pragma once

#include "base/error.h"

#define TRUST_BUNDLE_NAME "ca-certificates.crt"
#define TRUST_JAVA_NAME "cacerts"
#define TRUST_JAVA_PASSWORD "changeit"

// The CA's certificates and then, if with_system, this host's public roots, which flows that are
// not decrypted need. ca_pem is terminated. Returns text to free, or NULL.
char *trust_bundle(const char *ca_pem, bool with_system, struct error *error);

// A Java trust store (JKS) with every certificate of a bundle. Returns bytes to free, or NULL.
uint8_t *trust_java_store(const char *bundle, size_t *size, struct error *error);

// Writes both, mode 0644, into a folder that exists.
bool trust_write(const char *folder, const char *ca_pem, bool with_system, struct error *error);

// The variables whose value is the bundle's path. Ends with NULL.
extern const char *const trust_variables[];

// "NAME=value" for each of those, and for Java's options, given the folder as the sandbox sees it.
// Ends with NULL.
char **trust_environment(const char *folder);
void trust_environment_free(char **environment);
