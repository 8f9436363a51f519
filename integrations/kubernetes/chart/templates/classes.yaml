# SPDX-License-Identifier: BSD-3-Clause
# The kubelet checks the selector too, so a pod that names its own node is also held to it.
{{- range $name, $handler := .Values.runtimeClasses }}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: {{ quote $name }}}
handler: {{ quote $handler }}
scheduling:
  nodeSelector: {sallyport/ready: "true"}
{{- end }}
