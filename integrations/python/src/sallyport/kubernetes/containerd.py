# SPDX-License-Identifier: BSD-3-Clause
"""Installs the plugin, and checks that the running containerd gives our class's pods no other."""

import json
import os
from pathlib import Path

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from ..errors import SallyportError
from .cluster import Object
from .cni import ANNOTATIONS, VERSION

PLUGIN = Path("/usr/libexec/sallyport-plugin")
CONF_FOLDER = Path("/etc/cni/sallyport.d")
CONF_NAME = "sallyport.conflist"
CONF = json.dumps({"cniVersion": VERSION, "name": "sallyport", "plugins": [
    {"type": "sallyport-kubernetes", "capabilities": {ANNOTATIONS: True}}]}).encode()
# Of the CRI's api.proto: StatusRequest{verbose: true}, and the number of StatusResponse.info.
VERBOSE, INFO = b"\x08\x01", 2


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    """No reader sees half of it, even after a power cut."""
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as out:
        out.write(content)
        out.flush()
        os.fsync(out.fileno())
    draft.chmod(mode)
    draft.replace(path)


def _fields(message: bytes, number: int) -> list[bytes]:
    return [field.data for field in UnknownFieldSet(Empty.FromString(message))
            if field.field_number == number]


class Containerd:
    def __init__(self, socket: str, bin_folder: str, handlers: list[str]) -> None:
        self._socket, self._bin_folder, self._handlers = socket, bin_folder, handlers

    def install(self) -> None:
        replace_file(Path(self._bin_folder, "sallyport-kubernetes"), PLUGIN.read_bytes(), 0o755)
        replace_file(CONF_FOLDER / CONF_NAME, CONF, 0o644)

    def _config(self) -> Object:
        """What it runs with, which its files do not show until it has been restarted."""
        try:
            with grpc.insecure_channel(f"unix://{self._socket}") as channel:
                status = channel.unary_unary("/runtime.v1.RuntimeService/Status")(VERBOSE, 3)
        except grpc.RpcError as error:
            raise SallyportError(f"no answer from {self._socket}: {error.details()}") from error
        for entry in _fields(status, INFO):
            if _fields(entry, 1) == [b"config"]:
                config: Object = json.loads(_fields(entry, 2)[0])
                return config
        raise SallyportError(f"the runtime at {self._socket} does not show its configuration")

    def check(self) -> None:
        """A handler with no folder of its own would give pods the cluster's network."""
        config = self._config()
        for name in self._handlers:
            handler = config.get("containerd", {}).get("runtimes", {}).get(name, {})
            if Path(handler.get("cniConfDir", "")) != CONF_FOLDER:
                raise SallyportError(f"containerd needs the runtime '{name}' with cni_conf_dir = "
                                     f"'{CONF_FOLDER}', and then a restart")
        cni = config.get("cni", {})
        folders = cni.get("binDirs") or [cni.get("binDir", "")]
        if Path(self._bin_folder) not in map(Path, folders):
            raise SallyportError(f"containerd's plugins are in {folders[0]}: set the chart's "
                                 "containerd.binFolder to that")
        # containerd takes the first file by name, whatever is in it.
        if os.listdir(CONF_FOLDER) != [CONF_NAME] or (CONF_FOLDER / CONF_NAME).read_bytes() != CONF:
            raise SallyportError(f"{CONF_FOLDER} must hold the chart's {CONF_NAME} and nothing "
                                 "else; a restart of this pod writes that file again")
