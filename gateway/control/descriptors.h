// SPDX-License-Identifier: BSD-3-Clause
// Keeps some of control's file descriptors free. Once they run out, any step can fail for a reason
// that looks like the sandbox's own, and a halt might not be saved.
#pragma once

#include "base/error.h"

// Raises the limit of open files as far as it may, and returns it. Workers inherit it.
size_t descriptors_raise_limit(void);

// `sandboxes` is how many there are to be.
bool descriptors_suffice_to_attach(size_t sandboxes, struct error *error);
// It asks for fewer, so that whatever was attached under a limit comes back under it.
bool descriptors_suffice_to_restore(size_t sandboxes, struct error *error);
