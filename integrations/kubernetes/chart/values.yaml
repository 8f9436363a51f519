# SPDX-License-Identifier: BSD-3-Clause
# docs/kubernetes.md has the steps. Install the chart once in a cluster, in a namespace of its own.

# What `make kubernetes-image` built, where the nodes can find it.
image: localhost/sallyport:0.1.0
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The evaluation namespaces, which must exist. Every pod in them is behind the gateway, or refused.
namespaces: []

# Each RuntimeClass, with the name of its runtime in containerd's configuration.
runtimeClasses:
  sallyport: sallyport

containerd:
  socket: /run/containerd/containerd.sock
  binFolder: /opt/cni/bin

# Lines of the gateway's configuration (docs/configuration.md). A change restarts the gateways.
config: ""

# A Secret whose keys policies may name, as files in /etc/sallyport/secrets/.
secret: ""

# What an evaluation pod may have. Each addition is yours to judge: it may be a way round the gateway.
admission:
  # Beginnings of image names, such as "registry.example.com/". With none, any image is pulled.
  images: []
  # The runtime's default set. Debuggers need no SYS_PTRACE for their own children, and with it a
  # pod can take over runc as that enters for an exec, before it has dropped its capabilities.
  capabilities: [AUDIT_WRITE, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, MKNOD, NET_BIND_SERVICE,
                 NET_RAW, SETFCAP, SETGID, SETPCAP, SETUID, SYS_CHROOT]
  # The nodes' own seccomp and AppArmor profiles that a pod may name, as localhostProfile.
  profiles: []
  volumes: [configMap, downwardAPI, emptyDir, projected, secret]
  resources: [cpu, memory, ephemeral-storage, hugepages-2Mi, hugepages-1Gi]
  # The parts before the slash. An annotation with no slash and no dot is always allowed.
  annotations: [batch.kubernetes.io, cluster-autoscaler.kubernetes.io, controller.kubernetes.io,
                karpenter.sh, kubectl.kubernetes.io]

# The DaemonSet.
gateway:
  nodeSelector: {}
  tolerations: []
  priorityClassName: system-node-critical
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 1}}
  readinessSeconds: 5
  resources: {requests: {cpu: 250m, memory: 256Mi}}
  agentResources: {requests: {cpu: 20m, memory: 128Mi}}

controller:
  nodeSelector: {}
  tolerations: []
  resources: {requests: {cpu: 20m, memory: 128Mi}}

# Where the nodes send their events and receipts (docs/fleet.md).
collector:
  # With a host, rsyslog runs beside each gateway. The Secret has ca.crt, tls.crt and tls.key.
  host: ""
  port: 2514
  secret: sallyport-collector
  resources: {requests: {cpu: 20m, memory: 32Mi}}
  # For another collector: a container to run beside each gateway, written as in a pod, and the
  # volumes that it needs. It gets the node's name as $NODE, and the state folder, read-only, as
  # /var/lib/sallyport.
  container: {}
  volumes: []
