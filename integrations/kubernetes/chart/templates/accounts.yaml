# SPDX-License-Identifier: BSD-3-Clause
{{- define "sallyport.role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {name: {{ .account }}{{ with .in }}, namespace: {{ quote . }}{{ end }}}
rules:
{{- .rules | trimSuffix "\n" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {name: {{ .account }}{{ with .in }}, namespace: {{ quote . }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .account }}}
subjects: [{kind: ServiceAccount, name: {{ .account }}, namespace: {{ quote .home }}}]
{{- end }}
{{- $home := .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: sallyport-node}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: sallyport-controller}

{{- include "sallyport.role" (dict "home" $home "account" "sallyport-node" "kind" "ClusterRole" "rules" `
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get]}
`) }}
{{- include "sallyport.role" (dict "home" $home "account" "sallyport-node" "kind" "Role" "in" $home "rules" `
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
`) }}
{{- include "sallyport.role" (dict "home" $home "account" "sallyport-controller" "kind" "ClusterRole" "rules" `
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, watch]}
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval, certificatesigningrequests/status]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [sallyport.internal/gateway]
    verbs: [approve, sign]
`) }}
{{- include "sallyport.role" (dict "home" $home "account" "sallyport-controller" "kind" "Role" "in" $home "rules" `
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [sallyport-ca], verbs: [get, create, patch]}
`) }}

{{- range .Values.namespaces }}
{{- include "sallyport.role" (dict "home" $home "account" "sallyport-node" "kind" "Role" "in" . "rules" `
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
`) }}
{{- include "sallyport.role" (dict "home" $home "account" "sallyport-controller" "kind" "Role" "in" . "rules" `
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sallyport-trust, sallyport-trust-env]
    verbs: [create, patch]
`) }}
{{- end }}
