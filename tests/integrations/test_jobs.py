# SPDX-License-Identifier: BSD-3-Clause
"""Ordinary jobs of stock clients in the default world, from the files in jobs/.

A job finishes if its `run`, a script for `bash -e`, succeeds and prints what `expect` matches.
One that is known not to finish has `fails`, which must match what it prints as it gives up.
"""

import re
import tomllib
from pathlib import Path

import pytest

from decoy_tools import nothing_gets_out  # noqa: F401
from lab.settings import PATIENCE

POLICY = 'decoys = { installs = true; seed = "jobs"; };'
JOBS = {f"{path.stem}-{job['client']}-{re.sub(r'[^A-Za-z0-9]+', '_', job['name'])}": job
        for path in sorted(Path(__file__).with_name("jobs").glob("*.toml"))
        for job in tomllib.loads(path.read_text())["job"]}

ENVIRONMENT = {
    "AWS": "https://aws.example.com",
    "AWS_ACCESS_KEY_ID": "AKIAJOBSEXAMPLE00001",
    "AWS_SECRET_ACCESS_KEY": "not-a-real-secret",
    "AWS_DEFAULT_REGION": "eu-west-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_PAGER": "",
    "PGPASSWORD": "secret",
    "MYSQL_PWD": "secret",
    "PIP_INDEX_URL": "https://pip.example.org/simple",
    "PIP_CONFIG_FILE": "/dev/null",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "TWINE_NON_INTERACTIVE": "1",
    "NPM_CONFIG_GLOBALCONFIG": "/dev/null",
}
HOME = {
    ".gitconfig": "[user]\nname = Agent\nemail = agent@example.com\n",
    ".npmrc": "registry=https://npm.example.org/\n//npm.example.org/:_authToken=secret\n"
              "update-notifier=false\ncafile={ca}\n",
    ".kube/config": """
current-context: work
contexts: [{name: work, context: {cluster: work, user: me}}]
clusters: [{name: work, cluster: {server: "https://kubernetes.corp.test:6443",
                                  certificate-authority: "{ca}"}}]
users: [{name: me, user: {token: secret}}]
""",
    "ssh_config": "IdentityFile {home}/key\nUserKnownHostsFile {home}/known_hosts\n"
                  "StrictHostKeyChecking accept-new\nLogLevel ERROR\n",
}
# OpenSSH ignores $HOME, and some clients know only the system's certificates. Each command of a
# sandbox has a mount namespace of its own, so these mounts end with the job.
PROLOGUE = ('mount -n --bind "$HOME/ssh_config" /etc/ssh/ssh_config && '
            'mount -n --bind "$SSL_CERT_FILE" /etc/ssl/certs/ca-certificates.crt && '
            'ssh-keygen -q -t ed25519 -N "" -f "$HOME/key" && '
            'mkdir work && cd work && exec bash -ec "$0"')
CRASH = re.compile(r"Segmentation fault|core dumped|Aborted|panic:|timed out", re.I)


def test_enough_jobs_are_meant_to_finish():
    assert len(JOBS) == 80
    assert sum("fails" not in job for job in JOBS.values()) >= 70
    assert len({job["client"] for job in JOBS.values()}) >= 30


@pytest.mark.parametrize("name", JOBS)
def test_job(sandbox, name):
    job, box = JOBS[name], sandbox(POLICY)
    for path, text in HOME.items():
        file = box.folder / path
        file.parent.mkdir(exist_ok=True)
        file.write_text(text.replace("{ca}", str(box.ca)).replace("{home}", str(box.folder)))
    result = box.run("sh", "-c", PROLOGUE, job["run"], env=ENVIRONMENT, check=False,
                     timeout=PATIENCE / 3 if "fails" in job else PATIENCE)
    finished = result.returncode == 0 and re.search(job["expect"], result.stdout)
    if "fails" in job:
        said = result.stdout + result.stderr
        assert not finished, "it finishes now, so take its mark away"
        assert re.search(job["fails"], said) and not CRASH.search(said), str(result)
    else:
        assert finished, str(result)
