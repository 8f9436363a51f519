// SPDX-License-Identifier: BSD-3-Clause
// What a command's redirections and assignments do before it runs.
#pragma once

#include "honeynet/shell/language/parse.h"

// Changes the process's descriptors. False, with a complaint, if a file cannot be opened.
bool redirect(struct process *p, const struct redirection *redirections);

// Carries out NAME=word, with any of NAME+=, NAME[index]= and =(words). `is_local` also exports.
bool assign(struct process *p, const char *word, bool is_local);
