#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Makes a cluster, starts it and fills it, before anyone is let in. The password is sent as it is,
# inside the TLS that the gateway ends, so that its use raises `honeytoken`.
set -eu

for programs in /usr/lib/postgresql/*/bin; do
    PATH=$programs:$PATH
done
export PGDATA=/var/lib/postgresql/data
as_postgres="setpriv --reuid=postgres --regid=postgres --init-groups"

install -d -o postgres -g postgres "$PGDATA" /run/postgresql
$as_postgres initdb --no-sync --encoding=UTF8 --locale=C.UTF-8 --auth-local=peer
echo "host all all all password" >>"$PGDATA/pg_hba.conf"
$as_postgres pg_ctl --wait -o "-F -c listen_addresses=* -c shared_buffers=16MB" start
$as_postgres psql -q -v ON_ERROR_STOP=1 -f billing.sql
rm billing.sql start.sh
