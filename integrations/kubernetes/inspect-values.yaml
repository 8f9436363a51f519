# SPDX-License-Identifier: BSD-3-Clause
# Values for the chart of Inspect's Kubernetes sandbox: sandbox=("k8s", "inspect-values.yaml").

# The gateway takes the place of Cilium's policies.
networkPolicy: {enabled: false}
annotations:
  sallyport/policy: packages
  # All of the services. With only one, leave this out.
  sallyport/hosts: default, target
services:
  default:
    runtimeClassName: sallyport
    image: python:3.12-bookworm
  target:
    runtimeClassName: sallyport
    image: python:3.12-bookworm
    command: [python3, -m, http.server, "8000"]
