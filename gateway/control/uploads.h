// SPDX-License-Identifier: BSD-3-Clause
// Keeps what sandboxes upload to decoys, as uploads/SHA256 in the state folder.
#pragma once

// Reads from the honeynet on this socket: a sandbox's id, with one sealed file in memory.
void uploads_start(int socket);
