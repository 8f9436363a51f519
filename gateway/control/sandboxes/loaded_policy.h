// SPDX-License-Identifier: BSD-3-Clause
// A policy as one sender gave it: compiled, held to that sender's rights, and with the files that
// it names read into sealed files for the workers.
#pragma once

#include "control/control.h"
#include "control/credentials.h"
#include "control/sandboxes/blob.h"
#include "policy/policy.h"

struct loaded_policy {
    struct policy *policy;
    struct credentials sender;
    char *path; // that the text came from, or NULL
    struct blob *image;
    struct blob *assets;
    struct blob *decoys;
    struct blob *archives[LIMIT_ARCHIVES]; // their indexes, and then NULL
    struct blob *server_image;             // the image less its allow rules, or NULL
    json_t *servers;                       // those of the `decoys` document
    json_t *honeytokens;                   // those that the policy lists
    json_t *webhook_keys;
    json_t *warnings;              // texts that name the path
    char *draft;                   // a file that holds the text for the next save, or NULL
    struct loaded_policy *attempt; // an earlier one that was put off, with the archives that it got
    size_t references;
};

// For a request whose "policy", if it has one, is a path: puts the file's text in its place, and
// the path in "policy_path".
bool loaded_policy_read_file(json_t *request, const struct credentials *reader,
                             struct fault *fault);

// From the "policy" and "policy_path" of a request, both optional. It blocks for as long as the
// policy takes to compile, and may run on any thread. Release *out on the loop, even after a
// failure. It must be NULL at first, and keep its value if the job is put off and calls this again.
bool loaded_policy_build(struct loaded_policy **out, const json_t *request,
                         const struct credentials *sender, const json_t *grants,
                         struct fault *fault);
struct loaded_policy *loaded_policy_ref(struct loaded_policy *loaded);
void loaded_policy_release(struct loaded_policy *loaded);

// Writes the text to the disk ahead of the next save, which then adds only a few keys. Any thread.
void loaded_policy_write_draft(struct loaded_policy *loaded);

// Does state_save() of `saved` with the policy among its keys. Loading reads the files that the
// policy names again.
bool loaded_policy_save(struct loaded_policy *loaded, const char *path, json_t *saved,
                        struct error *error);
struct loaded_policy *loaded_policy_load(const json_t *saved, struct fault *fault);
