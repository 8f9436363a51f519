// SPDX-License-Identifier: BSD-3-Clause
// The shell's settings, which `set` and a new shell's options change.
#pragma once

#include "honeynet/shell/language/process.h"

// By name, or by letter if that is NULL. False, with a complaint, if there is no such setting.
bool setting_change(struct process *p, char letter, const char *name, bool is_on);
