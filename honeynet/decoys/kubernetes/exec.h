// SPDX-License-Identifier: BSD-3-Clause
// `kubectl exec`: a command in the decoy shell, over a WebSocket.
#pragma once

#include "honeynet/core/call.h"

// False, with the command recorded as failed, if the request is for SPDY, as before kubectl 1.30.
bool kubernetes_exec(struct call *call, const char *pod);
