# SPDX-License-Identifier: BSD-3-Clause
{{- if has .Release.Namespace .Values.namespaces }}
{{- fail "Install the chart in a namespace of its own, and not in one of `namespaces`." }}
{{- end }}
# Agents follow this, so a new namespace restarts no gateway.
apiVersion: v1
kind: ConfigMap
metadata: {name: sallyport-settings}
data:
  namespaces: {{ join " " .Values.namespaces | quote }}
  sallyport.conf: {{ include "sallyport.config" . | quote }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sallyport-gateway}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sallyport-gateway}
  updateStrategy: {{ toJson .Values.gateway.updateStrategy }}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sallyport-gateway}
      annotations:
        kubectl.kubernetes.io/default-container: gateway
        sallyport/config: {{ include "sallyport.config" . | sha256sum | quote }}
    spec:
      serviceAccountName: sallyport-node
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The gateway dials with the node's addresses and resolver, and pauses and kills its processes.
      hostNetwork: true
      hostPID: true
      dnsPolicy: Default
      priorityClassName: {{ quote .Values.gateway.priorityClassName }}
      nodeSelector: {{ toJson .Values.gateway.nodeSelector }}
      tolerations: {{ toJson .Values.gateway.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      initContainers:
        - name: certificate
          {{- include "sallyport.image" . | nindent 10 }}
          {{- include "sallyport.unprivileged" . | nindent 10 }}
          command: [python3, -m, sallyport.kubernetes, certificate]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          volumeMounts:
            - {name: ca, mountPath: /run/ca}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
        - name: gateway
          {{- include "sallyport.image" . | nindent 10 }}
          securityContext: {privileged: true}
          args: [serve, --config, /etc/sallyport/settings/sallyport.conf]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.gateway.resources }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sallyport}
            - {name: settings, mountPath: /etc/sallyport/settings, readOnly: true}
            - {name: secret, mountPath: /etc/sallyport/secrets, readOnly: true}
            - {name: ca, mountPath: /run/ca, readOnly: true}
            - {name: netns, mountPath: /run/netns, mountPropagation: HostToContainer}
            # The node keeps the bridges mounted, so that pods keep their links over a restart.
            - {name: bridges, mountPath: /run/sallyport-docker, mountPropagation: Bidirectional}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
        - name: agent
          {{- include "sallyport.image" . | nindent 10 }}
          {{- include "sallyport.unprivileged" . | nindent 10 }}
          command: [python3, -m, sallyport.kubernetes, agent]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.gateway.agentResources }}
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NAMESPACE, value: {{ quote .Release.Namespace }}}
            - {name: HANDLERS, value: {{ values .Values.runtimeClasses | sortAlpha | join " " | quote }}}
            - {name: CONTAINERD_SOCKET, value: /run/containerd/{{ base .Values.containerd.socket }}}
            - {name: BIN_FOLDER, value: {{ quote .Values.containerd.binFolder }}}
          readinessProbe:
            exec: {command: [env, CNI_COMMAND=STATUS, /usr/libexec/sallyport-plugin]}
            periodSeconds: {{ .Values.gateway.readinessSeconds }}
            timeoutSeconds: 10
            failureThreshold: 1
          volumeMounts:
            - {name: state, mountPath: /var/lib/sallyport}
            - {name: secret, mountPath: /etc/sallyport/secrets, readOnly: true}
            - {name: netns, mountPath: /run/netns, readOnly: true, mountPropagation: HostToContainer}
            - {name: socket, mountPath: /run/sallyport-kubernetes}
            - {name: containerd, mountPath: /run/containerd, readOnly: true, mountPropagation: HostToContainer}
            - {name: cni-conf, mountPath: /etc/cni/sallyport.d}
            - {name: cni-bin, mountPath: {{ quote .Values.containerd.binFolder }}}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- if .Values.collector.host }}
        - name: rsyslog
          {{- include "sallyport.image" . | nindent 10 }}
          {{- include "sallyport.unprivileged" . | nindent 10 }}
          command: [bash, /usr/share/doc/sallyport/conf/fleet/send-events.sh]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.collector.resources }}
          env:
            - {name: COLLECTOR_HOST, value: {{ quote .Values.collector.host }}}
            - {name: COLLECTOR_PORT, value: {{ quote .Values.collector.port }}}
            - {name: COLLECTOR_TLS, value: /run/collector}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sallyport, readOnly: true}
            - {name: rsyslog-tls, mountPath: /run/collector, readOnly: true}
            - {name: rsyslog-work, mountPath: /tmp}
        {{- end }}
        {{- with .Values.collector.container }}
        {{- $node := dict "name" "NODE" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName")) }}
        {{- $state := dict "name" "state" "mountPath" "/var/lib/sallyport" "readOnly" true }}
        - {{ merge (dict "name" "collector" "env" (prepend (.env | default list) $node)
                         "volumeMounts" (prepend (.volumeMounts | default list) $state)) . | toJson }}
        {{- end }}
      volumes:
        - {name: state, hostPath: {path: /var/lib/sallyport, type: DirectoryOrCreate}}
        - {name: netns, hostPath: {path: /run/netns, type: DirectoryOrCreate}}
        - {name: bridges, hostPath: {path: /run/sallyport-docker, type: DirectoryOrCreate}}
        - {name: socket, hostPath: {path: /run/sallyport-kubernetes, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: containerd, hostPath: {path: {{ dir .Values.containerd.socket | quote }}, type: Directory}}
        - {name: cni-conf, hostPath: {path: /etc/cni/sallyport.d, type: DirectoryOrCreate}}
        - {name: cni-bin, hostPath: {path: {{ quote .Values.containerd.binFolder }}, type: Directory}}
        - {name: ca, emptyDir: {medium: Memory}}
        - {name: settings, configMap: {name: sallyport-settings}}
        {{- if .Values.secret }}
        - {name: secret, secret: {secretName: {{ quote .Values.secret }}, defaultMode: 256}}
        {{- else }}
        - {name: secret, emptyDir: {}}
        {{- end }}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- if .Values.collector.host }}
        - {name: rsyslog-tls, secret: {secretName: {{ quote .Values.collector.secret }}, defaultMode: 256}}
        - {name: rsyslog-work, emptyDir: {}}
        {{- end }}
        {{- range .Values.collector.volumes }}
        - {{ toJson . }}
        {{- end }}
