# SPDX-License-Identifier: BSD-3-Clause
"""The Helm chart on a real cluster that has a bridge network. One serves the whole folder."""

import pytest

from collector import Collector
from installation import EVALS, ORDINARY, OTHER_EVALS, Installation
from lab.cluster import Cluster


@pytest.fixture(scope="session")
def installed(lab, world):
    cluster = Cluster(lab).start()
    made = Installation(cluster, world)
    made.send_to(Collector(lab))
    made.helm()
    made.wait_ready(made.node)
    made.offer("", "nothing", to=f"{EVALS}, {OTHER_EVALS}, {ORDINARY}")
    cluster("POST", "/apis/node.k8s.io/v1/runtimeclasses",
            {"metadata": {"name": "sallyport-plain"}, "handler": "runc"})
    with made.collector:
        yield made
        cluster.stop()


@pytest.fixture
def kube(installed):
    yield installed
    print(installed.diagnostics())
    installed.clear()
