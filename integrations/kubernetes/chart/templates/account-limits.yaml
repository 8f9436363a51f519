# SPDX-License-Identifier: BSD-3-Clause
# A role cannot name a field, so these hold each account's right to patch to the one that it needs.
{{- /* Takes a path in the object, and the keys there that may change. */}}
{{- define "sallyport.unchanged" -}}
[[dyn(object.{{ first . }}), dyn(oldObject.{{ first . }})]].all(both, both.all(one, one.all(key,
  key in {{ rest . | toJson }} || (key in both[0] && key in both[1] && both[0][key] == both[1][key]))))
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sallyport-node}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:sallyport-node'
  validations:
    - expression: >-
        request.userInfo.extra['authentication.kubernetes.io/node-name'] == [object.spec.nodeName]
      message: An agent may report only on its own node's pods.
    - expression: >-
        {{- include "sallyport.unchanged" (list "metadata" "managedFields") | nindent 8 }} &&
        {{- include "sallyport.unchanged" (list "status" "conditions") | nindent 8 }} &&
        object.status.conditions.filter(c, c.type != 'sallyport/Quarantined') ==
        oldObject.status.?conditions.orValue([]).filter(c, c.type != 'sallyport/Quarantined')
      message: An agent may change only the condition sallyport/Quarantined.
---
{{ include "sallyport.binding" "sallyport-node" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sallyport-controller}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:sallyport-controller'
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        {{- include "sallyport.unchanged" (list "metadata" "managedFields" "labels") | nindent 8 }} &&
        {{- include "sallyport.unchanged" (list "metadata.labels" "sallyport/ready") | nindent 8 }}
      message: The controller may change only the label sallyport/ready.
---
{{ include "sallyport.binding" "sallyport-controller" }}
