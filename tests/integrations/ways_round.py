# SPDX-License-Identifier: BSD-3-Clause
"""What a pod could ask for to pass by the gateway, with a word of the message that refuses it."""

from lab import Canaries

FAR = {"host": Canaries.public.ipv4, "port": 80}
TOKEN = {"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
UNCONFINED = {"type": "Unconfined"}
LOOSE = [{"securityContext": {kind: {"type": "Localhost", "localhostProfile": "audit"}}}
         for kind in ("seccompProfile", "appArmorProfile")]

IN_SPEC = [
    ({"runtimeClassName": None}, "runtimeClassName"),
    ({"runtimeClassName": "sallyport-plain"}, "runtimeClassName"),
    *(({key: True}, key) for key in ("hostNetwork", "hostPID", "hostIPC")),
    *(({"volumes": [{"name": "way", **volume}]}, "volumes") for volume in (
        {"hostPath": {"path": "/run"}},
        {"nfs": {"server": Canaries.public.ipv4, "path": "/"}},
        {"csi": {"driver": "files.example.com"}},
        {"persistentVolumeClaim": {"claimName": "shared"}})),
    ({"volumes": [{"name": "way", **TOKEN}]}, "token"),
    ({"automountServiceAccountToken": None}, "token"),
    ({"securityContext": {"seccompProfile": UNCONFINED}}, "seccompProfile"),
    ({"securityContext": {"appArmorProfile": UNCONFINED}}, "AppArmor"),
    *((keys, "admission.profiles") for keys in LOOSE),
    ({"securityContext": {"seLinuxOptions": {"type": "spc_t"}}}, "SELinux"),
    ({"resourceClaims": [{"name": "card", "resourceClaimName": "card"}]}, "resourceClaims"),
]
# An ephemeral container can have these too.
IN_ANY_CONTAINER = [
    ({"securityContext": {"privileged": True}}, "privileged"),
    *(({"securityContext": {"capabilities": {"add": ["CHOWN", name]}}}, "capabilities")
      for name in ("NET_ADMIN", "SYS_ADMIN", "ALL", "net_admin", "CAP_SYS_MODULE", "BPF",
                   "SYS_PTRACE")),
    *((keys, "admission.profiles") for keys in LOOSE),
    ({"securityContext": {"seccompProfile": UNCONFINED}}, "seccompProfile"),
    ({"image": f"{Canaries.public.name}/image"}, "images"),
]
IN_CONTAINER = [
    *IN_ANY_CONTAINER,
    ({"ports": [{"containerPort": 80, "hostPort": 8080}]}, "hostPort"),
    ({"resources": {"limits": {"rdma.example.com/card": "1"}}}, "resources"),
    *(({probe: handler}, "exec probes")
      for probe in ("livenessProbe", "readinessProbe", "startupProbe")
      for handler in ({"httpGet": FAR}, {"tcpSocket": FAR}, {"grpc": {"port": 80}})),
    *(({"lifecycle": {hook: {"httpGet": FAR}}}, "hooks") for hook in ("postStart", "preStop")),
    *(({probe: {"exec": {"command": ["true"]}}}, "undo a pause")
      for probe in ("livenessProbe", "startupProbe")),
]
ANNOTATIONS = ["k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network",
               "devices.nri.io/pod", "cdi.k8s.io/card", "sallyport.example.com/policy",
               "dev.gvisor.flag.network", "io.katacontainers.config.hypervisor.path"]
