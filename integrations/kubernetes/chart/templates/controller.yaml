# SPDX-License-Identifier: BSD-3-Clause
apiVersion: apps/v1
kind: Deployment
metadata: {name: sallyport-controller}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sallyport-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sallyport-controller}
    spec:
      serviceAccountName: sallyport-controller
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534}
      nodeSelector: {{ toJson .Values.controller.nodeSelector }}
      tolerations: {{ toJson .Values.controller.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: controller
          {{- include "sallyport.image" . | nindent 10 }}
          {{- include "sallyport.unprivileged" . | nindent 10 }}
          command: [python3, -m, sallyport.kubernetes, controller]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.controller.resources }}
          env:
            - {name: NAMESPACE, value: {{ quote .Release.Namespace }}}
            - {name: EVALUATIONS, value: {{ join " " .Values.namespaces | quote }}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
