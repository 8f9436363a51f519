# SPDX-License-Identifier: BSD-3-Clause
# Refuses every pod of an evaluation namespace that has a way round the gateway.
{{- $allowed := .Values.admission }}
{{- range $allowed.capabilities }}
{{- if has (upper . | trimPrefix "CAP_") (list "ALL" "NET_ADMIN" "SYS_ADMIN" "SYS_MODULE") }}
{{- fail (printf "admission.capabilities cannot have %s, with which a pod can link itself past the gateway." .) }}
{{- end }}
{{- end }}
{{- range $allowed.images }}
{{- if not (contains "/" .) }}
{{- fail (printf "admission.images needs a / after the registry in '%s', or any host whose name begins so would do." .) }}
{{- end }}
{{- end }}
# It and its binding outlast the chart, whose class does not, so that no pod can then be made.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sallyport-pods, annotations: {helm.sh/resource-policy: keep}}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "sallyport.evaluations" . | nindent 4 }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers, pods/resize]
  # A pod from before the chart must still be able to lose its finalizers, and so to end.
  matchConditions:
    - {name: new-spec, expression: oldObject == null || object.spec != oldObject.spec}
  variables:
    - name: containers
      expression: >-
        dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([])) +
        dyn(object.spec.?ephemeralContainers.orValue([]))
    - name: contexts
      expression: >-
        (variables.containers + [dyn(object.spec)])
        .filter(c, has(c.securityContext)).map(c, c.securityContext)
    - {name: volumes, expression: "dyn(object.spec.?volumes.orValue([]))"}
  validations:
    - expression: object.spec.?runtimeClassName.orValue('') in {{ keys .Values.runtimeClasses | sortAlpha | toJson }}
      message: A pod here needs runtimeClassName {{ keys .Values.runtimeClasses | sortAlpha | join " or " }}.
    - expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
        !object.spec.?hostIPC.orValue(false)
      message: A pod here may not use hostNetwork, hostPID or hostIPC.
    - expression: variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
      message: A pod here may not use a hostPort.
    - expression: >-
        variables.contexts.all(s, !s.?privileged.orValue(false) &&
          s.?procMount.orValue('Default') == 'Default' &&
          s.?appArmorProfile.?type.orValue('') != 'Unconfined' &&
          !has(s.seLinuxOptions) && !has(s.windowsOptions))
      message: A pod here may not be privileged, unmask /proc, or set aside AppArmor or SELinux.
    - expression: >-
        variables.contexts.all(s, s.?capabilities.?add.orValue([]).all(name,
          name in {{ toJson $allowed.capabilities }}))
      message: A pod here may add only the capabilities in the chart's admission.capabilities.
    # With no filter a pod can open vsock sockets, which belong to no network namespace.
    - expression: >-
        variables.containers.all(c, c.?securityContext.?seccompProfile.?type.orValue(
          object.spec.?securityContext.?seccompProfile.?type.orValue('Unconfined')) != 'Unconfined')
      message: A pod here needs a seccompProfile, such as RuntimeDefault.
    # A node may have profiles that only log, or that exist to allow what the default forbids.
    - expression: >-
        variables.contexts.all(s, [s.?seccompProfile.?localhostProfile, s.?appArmorProfile.?localhostProfile]
          .all(name, !name.hasValue() || name.value() in {{ toJson $allowed.profiles }}))
      message: A pod here may name only the Localhost profiles in the chart's admission.profiles.
    - expression: variables.volumes.all(v, v.all(kind, kind == 'name' || kind in {{ toJson $allowed.volumes }}))
      message: A pod here may have only volumes of the kinds {{ join ", " $allowed.volumes }}.
    - expression: >-
        variables.volumes.all(v, v.?projected.?sources.orValue([]).all(source,
          source.all(kind, kind in ['configMap', 'secret', 'downwardAPI', 'clusterTrustBundle'])))
      message: A pod here may not have a service account's token. Set automountServiceAccountToken to false.
    # The kubelet makes the other kinds from the node, to any host that they name.
    - expression: >-
        variables.containers.all(c,
          [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart,
           c.?lifecycle.?preStop].all(p, !p.hasValue() || has(p.value().exec) || has(p.value().sleep)))
      message: A pod here may have only exec probes, and exec or sleep hooks.
    - expression: variables.containers.all(c, !has(c.livenessProbe) && !has(c.startupProbe))
      message: A pod here may have no livenessProbe or startupProbe, which would undo a pause.
    # A device may be a network card, or RDMA.
    - expression: >-
        !has(dyn(object.spec).resourceClaims) && variables.containers.all(c,
          [c.?resources.?limits, c.?resources.?requests].all(asked,
            asked.orValue({}).all(name, name in {{ toJson $allowed.resources }})))
      message: A pod here may have no resourceClaims, and only the resources in the chart's admission.resources.
    {{- with $allowed.images }}
    - expression: variables.containers.all(c, {{ toJson . }}.exists(start, c.image.startsWith(start)))
      message: A pod here may have only the images in the chart's admission.images.
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: sallyport-pods, annotations: {helm.sh/resource-policy: keep}}
spec: {policyName: sallyport-pods, validationActions: [Deny]}
---
# Runtimes and network plugins take orders from annotations, which a change of status and a binding
# to a node can set too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sallyport-annotations}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "sallyport.evaluations" . | nindent 4 }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/status, pods/binding, bindings]
  variables:
    - {name: isNew, expression: "request.kind.kind == 'Pod' && oldObject == null"}
    - {name: now, expression: "object.metadata.?annotations.orValue({})"}
    - {name: before, expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"}
    - name: written
      expression: variables.now.filter(key, !(key in variables.before) || variables.before[key] != variables.now[key])
  validations:
    - expression: "!variables.isNew || 'sallyport/policy' in variables.now"
      message: A pod here needs the annotation sallyport/policy.
    - expression: >-
        variables.isNew || !(variables.written + variables.before.filter(key, !(key in variables.now)))
          .exists(key, key.startsWith('sallyport/'))
      message: A pod's sallyport/ annotations cannot be changed.
    - expression: >-
        variables.written.all(key, key.matches('^[^./]+$') ||
          key.split('/')[0] in {{ append $allowed.annotations "sallyport" | toJson }})
      message: A pod here may have only the annotations in the chart's admission.annotations.
---
{{ include "sallyport.binding" "sallyport-annotations" }}
