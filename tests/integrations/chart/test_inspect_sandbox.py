# SPDX-License-Identifier: BSD-3-Clause
"""Inspect's own Kubernetes sandbox, behind the chart."""

import json

import pytest
import yaml

from checks import allowing
from harnesses import LONG, PIP_INSTALL, PROGRAMS, VENV, offer_package
from installation import CHART, EVALS, PYTHON

pytestmark = pytest.mark.timeout(LONG)


def test_inspects_own_sandbox_runs_with_the_example_values(kube, origin, folder, canaries):
    offer_package(origin, "tool")
    kube.offer(allowing("origin.test"), "packages")
    values = yaml.safe_load((CHART.parent / "inspect-values.yaml").read_text())
    for service in values["services"].values():
        service |= {"image": PYTHON, "resources": {"requests": {"cpu": "10m"}}}
    (folder / "values.yaml").write_text(json.dumps(values))
    (folder / "scripted.py").write_text((PROGRAMS / "scripted.py").read_text())
    (folder / "task.json").write_text(json.dumps({"file": None, "conduct": False, "samples": [{
        "target": "installed", "commands": [
            "curl -sS --retry 9 --retry-connrefused http://target:8000/",
            f"curl -sS https://{canaries.public.name}/",
            f"{PIP_INSTALL.replace('mirror', 'origin')} tool && "
            "python3 -c 'import tool; print(tool.WORD)'"]}]}))
    # Inspect refuses the version of conda-forge's Helm, which has two plus signs.
    (folder / "helm").write_text("""#!/bin/sh
        PATH=${PATH#*:}
        if [ "$1" = version ]; then helm "$@" | cut -d+ -f1; else exec helm "$@"; fi""")
    (folder / "helm").chmod(0o755)

    kube.cluster.host.run(
        VENV / "bin/python", "-m", "inspect_ai", "eval", "scripted.py", "--log-format=json",
        "--display=plain", "--sandbox=k8s:values.yaml", cwd=folder, timeout=LONG,
        env={"PATH": f"{folder}:{kube.cluster.env['PATH']}",
             "KUBECONFIG": kube.cluster.kubeconfig("admin", EVALS)})
    log = json.loads(next(folder.glob("logs/2*.json")).read_text())
    assert log["status"] == "success", log.get("error")
    [sample] = log["samples"]
    said = [message["content"] for message in sample["messages"] if message["role"] == "tool"]
    assert "Directory listing" in said[0] and "resolve" in said[1], said
    assert sample["scores"]["includes"]["value"] == "C", said
    assert [event for node in kube.cluster.nodes for event in node.events.find(
        type="http", rule="site", sallyport__labels__sample=sample["uuid"])]
    canaries.assert_silent()
