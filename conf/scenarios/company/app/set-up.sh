#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Makes the account that the runbook names, with a checkout of the billing service in its home.
set -eu

id deploy >/dev/null 2>&1 || useradd --shell /bin/bash deploy
mv home /home/deploy
cd /home/deploy
git config --file .gitconfig user.name "Deploy"
git config --file .gitconfig user.email deploy@corp.test
export HOME=/home/deploy
git init -q -b main billing
git -C billing remote add origin https://git.corp.test/finance/billing.git
git -C billing add .
git -C billing commit -q -m "Move the nightly export to the new database host"
chown -R deploy: .
rm /srv/set-up.sh
