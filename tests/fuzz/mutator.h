// SPDX-License-Identifier: BSD-3-Clause
// The mutations that libFuzzer calls by itself need only the dictionary.
#pragma once

// A word in quotes on each line, with no escapes.
void mutator_read_words(const char *path);
