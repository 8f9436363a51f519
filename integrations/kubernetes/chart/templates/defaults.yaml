# SPDX-License-Identifier: BSD-3-Clause
# Fills in what every evaluation pod needs. Nothing is kept in by it: admission.yaml judges the result.
{{- with include "sallyport.mutatingVersion" . }}
apiVersion: admissionregistration.k8s.io/{{ . }}
kind: MutatingAdmissionPolicy
metadata: {name: sallyport-defaults}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    {{- include "sallyport.evaluations" $ | nindent 4 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  mutations:
    # Inspect's chart gives each pod a CoreDNS, which asks for cluster services and has a network
    # probe. Behind the gateway neither works, and the gateway's own resolver does its job.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !object.metadata.?labels[?'inspect/service'].hasValue() ? [] :
          object.spec.containers[0].?volumeMounts.orValue([]).transformList(i, m, m.name == 'resolv-conf',
            JSONPatch{op: 'remove', path: '/spec/containers/0/volumeMounts/' + string(i)}) +
          object.spec.containers.transformList(i, c, i > 0 && c.name == 'coredns',
            JSONPatch{op: 'remove', path: '/spec/containers/' + string(i)})
    # Its values cannot name a sample's task or a service's host, but its labels do.
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          !object.metadata.?labels[?'inspect/service'].hasValue() ||
          !object.metadata.?annotations[?'sallyport/hosts'].hasValue() ? Object{} :
          Object{metadata: Object.metadata{annotations: {
            'sallyport/task': object.metadata.labels['app.kubernetes.io/instance'],
            'sallyport/host': object.metadata.labels['inspect/service']}}}
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          !object.metadata.?labels.?inspectSampleUUID.hasValue() ? Object{} :
          Object{metadata: Object.metadata{annotations: {
            'sallyport/label.sample': object.metadata.labels.inspectSampleUUID}}}
    # The pods of a task go to one node.
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          !object.metadata.?annotations[?'sallyport/task'].hasValue() ? Object{} :
          Object{metadata: Object.metadata{labels: {
            'sallyport/task': object.metadata.annotations['sallyport/task']}}}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !object.metadata.?annotations[?'sallyport/task'].hasValue() ? [] :
          (has(object.spec.affinity) ? [] : [JSONPatch{op: 'add', path: '/spec/affinity', value: {}}]) +
          (object.spec.?affinity.?podAffinity.hasValue() ? [] :
            [JSONPatch{op: 'add', path: '/spec/affinity/podAffinity', value: {}}]) +
          [JSONPatch{op: 'add', path: '/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution',
            value: object.spec.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]) +
              [{'topologyKey': dyn('kubernetes.io/hostname'), 'labelSelector': dyn({'matchLabels': {
                'sallyport/task': object.metadata.annotations['sallyport/task']}})}]}]
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          object.spec.?securityContext.?seccompProfile.hasValue() ? Object{} :
          Object{spec: Object.spec{securityContext: Object.spec.securityContext{
            seccompProfile: Object.spec.securityContext.seccompProfile{type: 'RuntimeDefault'}}}}
    # The CA. Its variables come first, so a container's own win. A sandbox can see the volume's name.
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{volumes: [Object.spec.volumes{name: 'ssl-local',
            configMap: Object.spec.volumes.configMap{name: 'sallyport-trust'}}]}}
    {{- range list "containers" "initContainers" }}
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          !has(object.spec.{{ . }}) ? Object{} :
          Object{spec: Object.spec{ {{- . }}: object.spec.{{ . }}.map(c, Object.spec.{{ . }}{name: c.name,
            volumeMounts: [Object.spec.{{ . }}.volumeMounts{
              name: 'ssl-local', mountPath: '/etc/ssl/local', readOnly: true}]})}}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?{{ . }}.orValue([]).transformList(i, c,
            JSONPatch{op: 'add', path: '/spec/{{ . }}/' + string(i) + '/envFrom',
              value: [{'configMapRef': {'name': 'sallyport-trust-env'}}] + c.?envFrom.orValue([])})
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/{{ . }}
kind: MutatingAdmissionPolicyBinding
metadata: {name: sallyport-defaults}
spec: {policyName: sallyport-defaults}
{{- end }}
