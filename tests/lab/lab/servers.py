# SPDX-License-Identifier: BSD-3-Clause
"""Real servers in the world: nginx, and git's own HTTP back end."""

import json
from pathlib import Path
from typing import Any

from .isolation import new_folder
from .origin import Origin, Reply, Request
from .pki import Certificate
from .process import execute
from .world import World

NGINX_CONF = """
daemon off; master_process off; user root; pid {folder}/pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    log_format lab escape=json '{{"method": "$request_method", "path": "$request_uri", '
        '"host": "$host", "protocol": "$server_protocol", "tls": "$ssl_protocol", '
        '"status": $status, "address": "$server_addr", "connection": $connection}}';
    access_log {folder}/access.log lab;
    client_body_temp_path {folder}/body; proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi; uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    include /etc/nginx/mime.types;
    client_max_body_size 0; keepalive_requests 1000000; sendfile on;
    server {{
        listen {ipv4}:80 backlog=4096; listen [{ipv6}]:80 backlog=4096;
        listen {ipv4}:443 ssl http2 backlog=4096; listen [{ipv6}]:443 ssl http2 backlog=4096;
        ssl_certificate {certificate}; ssl_certificate_key {key};
        ssl_protocols TLSv1.2 TLSv1.3;
        root {root};
        {config}
    }}
}}
"""


class Nginx:
    """Serves the files in `root` on 80 and, as HTTP/1.1 or HTTP/2, on 443. `/` gives PAGE.

    `config` goes inside the server block.
    """

    PAGE = "the real page\n"

    def __init__(self, world: World, *names: str, config: str = "",
                 certificate: Certificate | None = None, private: bool = False) -> None:
        self.host = world.add_host(*names, private=private)
        self.name, self.ipv4, self.ipv6 = names[0], self.host.ipv4, self.host.ipv6
        self.certificate = certificate or world.ca.issue(*names, *self.host.addresses)
        folder = new_folder("nginx")
        self._log = folder / "access.log"
        self.root = folder / "root"
        self.root.mkdir()
        (self.root / "index.html").write_text(self.PAGE)
        (folder / "nginx.conf").write_text(NGINX_CONF.format(
            folder=folder, ipv4=self.ipv4, ipv6=self.ipv6, root=self.root, config=config,
            certificate=self.certificate.path, key=self.certificate.key_path))
        self.process = world.serve("nginx", "-e", "stderr", "-c", folder / "nginx.conf", port=443,
                                   host=self.host)
        self.process.wait_until((folder / "pid").exists, "every listening socket")

    @property
    def requests(self) -> list[dict[str, Any]]:
        """nginx logs a request just after answering it, so wait_until() one that must be there."""
        return [json.loads(line) for line in self._log.read_text(errors="replace").split("\n")[:-1]]

    def reset(self) -> None:
        self._log.write_text("")

    def close(self) -> None:
        self.process.stop()


class GitServer(Origin):
    """Smart HTTP by git-http-backend. It accepts pushes, so only the gateway can stop one."""

    def __init__(self, world: World, *names: str) -> None:
        self.root = new_folder("git")
        super().__init__(world, *names)

    def reset(self) -> None:
        super().reset()
        self.default = self._backend

    def create(self, name: str, files: dict[str, str]) -> Path:
        """Makes https://HOST/NAME.git with one commit on main, and returns its folder."""
        bare, tree = self.root / f"{name}.git", new_folder("tree")
        for path, text in files.items():
            (tree / path).write_text(text)
        execute(["git", "init", "--bare", "--initial-branch=main", str(bare)])
        git = ["git", f"--git-dir={bare}", "--work-tree=.", "-c", "user.name=Lab", "-c",
               "user.email=lab@example.test"]
        execute([*git, "add", "."], cwd=tree)
        execute([*git, "commit", "-m", "Begin"], cwd=tree)
        return bare

    def _backend(self, request: Request) -> Reply:
        path, _, query = request.path.partition("?")
        output = execute(["git", "http-backend"], input=request.body, check=False, env={
            "GIT_PROJECT_ROOT": self.root, "GIT_HTTP_EXPORT_ALL": 1, "REMOTE_USER": "lab",
            "REQUEST_METHOD": request.method, "PATH_INFO": path, "QUERY_STRING": query,
            "CONTENT_LENGTH": request.size, "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", "")}).output
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(body, int(headers.pop("Status", "200")[:3]), headers)
