// SPDX-License-Identifier: BSD-3-Clause
// Base64 with padding (RFC 4648). Both return a terminated string to free.
#pragma once

#include <stddef.h>

char *base64_encode(const void *bytes, size_t size);
// NULL for what is not Base64.
char *base64_decode(const char *text, size_t *size);
