// SPDX-License-Identifier: BSD-3-Clause
// What the configuration takes from /etc/resolv.conf.
#pragma once

#include <jansson.h>

// Gives `all` the "nameservers" and "search_domains" that it lacks, and each name server its port.
void resolv_conf_fill(json_t *all);
