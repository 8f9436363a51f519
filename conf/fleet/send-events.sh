#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Sends a gateway's events and receipts to the collector, through rsyslog (docs/fleet.md). It takes
# SALLYPORT_STATE, and the variables of rsyslog-node.conf. It ends when any of its parts does, so
# run it under something that starts it again.
#
# `events -f` reads the log because rsyslog's own reader, when files are renamed under it, either
# sends them all again or misses lines. Each start sends the whole log, since nothing here can know
# which lines were on their way when the last one ended.
set -eu

state=${SALLYPORT_STATE:-/var/lib/sallyport}
work=$(mktemp -d)
export RSYSLOG_SOCKET=$work/socket
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
# The first process of a container gets only the signals that it handles.
trap 'exit 0' TERM

send() {
    logger --socket "$RSYSLOG_SOCKET" --socket-errors=on --size 200000 --tag sallyport
}

rsyslogd -n -iNONE -f "$(dirname "$0")/rsyslog-node.conf" &
until [[ -S $RSYSLOG_SOCKET && -e $state/receipts.jsonl ]]; do
    kill -0 $!
    sleep 0.1
done
sallyport events --follow --json "$state" | send &
{
    find "$state" -maxdepth 1 -name 'receipts.jsonl.[0-9]*' -exec cat {} +
    exec tail -n +1 -F "$state/receipts.jsonl"
} | send &
wait -n
exit 1
