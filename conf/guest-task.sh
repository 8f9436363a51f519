#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Runs in a guest of `sallyport vm`, once its network is up (docs/vm.md). /dev/vdb is a tar archive
# with ca.pem and the script `run`. What that leaves in /result goes to /dev/vdc as another.
mkdir -p /task /result
tar -xf /dev/vdb -C /task
export SSL_CERT_FILE=/task/ca.pem CURL_CA_BUNDLE=/task/ca.pem REQUESTS_CA_BUNDLE=/task/ca.pem \
    PIP_CERT=/task/ca.pem GIT_SSL_CAINFO=/task/ca.pem NODE_EXTRA_CA_CERTS=/task/ca.pem
(cd /task && sh ./run) >/result/output 2>&1
echo $? >/result/status
tar -cf - -C /result . | dd of=/dev/vdc bs=64k conv=fsync 2>/dev/null

# Firecracker ends on a reboot, and asks for one on the kernel's command line.
if grep -q reboot=k /proc/cmdline; then
    reboot -f
fi
poweroff -f
