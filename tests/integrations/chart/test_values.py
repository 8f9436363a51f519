# SPDX-License-Identifier: BSD-3-Clause
"""What Helm makes of the chart's values."""

import pytest
import yaml

from harnesses import LONG
from installation import CHART, EVALS, HOME

pytestmark = pytest.mark.timeout(LONG)


@pytest.mark.parametrize("values, cause", [
    ({"namespaces": []}, "namespaces"),
    ({"namespace": [EVALS]}, "'namespace' not allowed"),
    ({"namespaces": [HOME]}, "a namespace of its own"),
    ({"admission": {"capabilities": ["NET_ADMIN"]}}, "cannot have NET_ADMIN"),
    ({"admission": {"images": ["registry.example.com"]}}, "needs a / after the registry"),
])
def test_bad_values_are_refused_with_the_cause(installed, values, cause):
    done = installed.helm("--dry-run=client", values=values, check=False)
    assert done.returncode != 0 and cause in done.stderr


def test_the_notes_warn_if_any_image_may_be_pulled(installed):
    for images in ([], ["localhost/"]):
        said = installed.helm("--dry-run=client", values={"admission": {"images": images}}).stdout
        assert ("admission.images is empty" in said) == (not images)


def test_another_collector_gets_the_state_folder_and_the_nodes_name(kube):
    rendered = kube.cluster.helm("template", CHART, "--set=namespaces={evals}",
                                 "--set=collector.container.image=other").stdout
    [pod] = [one["spec"]["template"]["spec"] for one in yaml.safe_load_all(rendered)
             if one and one["kind"] == "DaemonSet"]
    _, _, other = pod["containers"]
    assert (other["image"], other["env"][0]["name"]) == ("other", "NODE")
    assert other["volumeMounts"] == [
        {"name": "state", "mountPath": "/var/lib/sallyport", "readOnly": True}]
