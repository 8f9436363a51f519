# SPDX-License-Identifier: BSD-3-Clause
apiVersion: v2
name: sallyport
description: A default-deny egress gateway on each node, for the pods of evaluation namespaces
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
