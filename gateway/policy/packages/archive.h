// SPDX-License-Identifier: BSD-3-Clause
// The names of release files, which hold a package's name and a version.
#pragma once

#include "policy/packages/package.h"

#define DIGITS "0123456789"

// Whether the text begins with a number and a dot, or with Python's epoch.
bool starts_version(const char *text);
// What follows the hyphen, and the v or V that a file's name may have before its version.
const char *number_after(const char *hyphen);

// Both ignore case, and need something before the suffix.
bool cut_suffix(char *text, const char *suffix);
bool has_extension(const char *file, const char *extension);

// Splits NAME-VERSION.EXTENSION. Returns the version, which lies in `name`, or NULL.
const char *archive_split(const char *file, char name[PACKAGE_TEXT_SIZE]);
