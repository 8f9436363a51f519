{{- /* SPDX-License-Identifier: BSD-3-Clause */ -}}

{{- /* By name, because whoever may edit a namespace could take any other label off it. */ -}}
{{- define "sallyport.evaluations" -}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.namespaces }}}
{{- end }}

{{- /* Takes a policy's name. */ -}}
{{- define "sallyport.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ . }}}
spec: {policyName: {{ . }}, validationActions: [Deny]}
{{- end }}

{{- /* The version in which the cluster serves MutatingAdmissionPolicy, if it does. */ -}}
{{- define "sallyport.mutatingVersion" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" -}}
v1beta1
{{- end }}
{{- end }}

{{- define "sallyport.image" -}}
image: {{ quote .Values.image }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- end }}

{{- define "sallyport.unprivileged" -}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "sallyport.config" -}}
ca = { certificate = "/run/ca/chain.pem"; key = "/run/ca/key.pem"; };
{{ .Values.config }}
{{- end }}
