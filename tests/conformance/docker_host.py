"""A stand-in for a Coolify server: plain HTTP servers as its containers, and a real Traefik in front of them.

Traefik gets the arguments and the labels that the sandbox's Coolify holds, and reads the labels itself, from a
server that answers the four routes of Docker's API that it uses. Only addresses are changed, to loopback ones.
"""

import http.client
import json
import os
import ssl
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import Json, Project, await_server, free_port

# Each sender's address, and the range in Traefik's settings that its own range stands in for.
INTERNET = "127.198.0.7"
CONTAINER = "127.10.0.7"
CLOUDFLARE = "127.173.0.7"
RANGES = {"10.0.0.0/8": "127.10.0.0/16", "173.245.48.0/20": "127.173.0.0/16"}
# Traefik loads all containers at once, so when this one answers, so do the others.
READY = ("ready", {"traefik.enable": "true", "traefik.http.routers.ready.rule": "Host(`ready.test`)"}, 8000)


def on_loopback(setting: str) -> str:
    for real, local in RANGES.items():
        setting = setting.replace(real, local)
    return setting


def serve(cleanup: ExitStack, address: tuple[str, int], answer: Callable[[BaseHTTPRequestHandler], Json]) -> int:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = json.dumps(answer(self)).encode()
            self.send_response(200)
            self.send_header("api-version", "1.44")
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            # The stream of events is answered only once Traefik has gone.
            with suppress(ConnectionError):
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(address, Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.server_close)
    cleanup.callback(server.shutdown)
    return server.server_port


@dataclass
class Answer:
    status: int
    location: str | None
    # The container that answered, and the headers that it saw.
    name: str | None
    headers: dict[str, str]


class DockerHost:
    def __init__(self, project: Project, traefik: Path, containers: list[tuple[str, dict[str, str], int]]) -> None:
        """Each container is its name, its labels and the port that it listens on."""
        self.inspected: dict[str, Json] = {}
        self.ended = threading.Event()
        for name, labels, port in [READY, *containers]:
            self.run(project.cleanup, name, labels, port)
        docker = serve(project.cleanup, ("127.0.0.1", 0), self.docker)
        project.cleanup.callback(self.ended.set)

        self.ports = {False: free_port(), True: free_port()}
        flags = project.vendor("POST", "/_sandbox/coolify/proxy", {"name": "main"})["command"]
        local = {"=:80": f"=127.0.0.1:{self.ports[False]}", "=:443": f"=127.0.0.1:{self.ports[True]}"}
        local["=/traefik/"] = f"={project.folder}/"
        for real, own in local.items():
            flags = [flag.replace(real, own) for flag in flags]
        flags += [
            f"--providers.docker.endpoint=tcp://127.0.0.1:{docker}",
            f"--certificatesresolvers.letsencrypt.acme.caserver=https://127.0.0.1:{docker}/directory",
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
        ]
        self.log = project.folder / "traefik.log"
        with self.log.open("w") as sink:
            server = project.launch([traefik, *map(on_loopback, flags)], stdout=sink, stderr=sink)
        await_server(server, self.log, lambda: self.send(INTERNET, "ready.test", "/").name == "ready")

    def run(self, cleanup: ExitStack, name: str, labels: dict[str, str], port: int) -> None:
        number = len(self.inspected) + 1
        address = f"127.20.{os.getpid() % 250}.{number}"

        def echo(request: BaseHTTPRequestHandler) -> Json:
            return {"name": name, "headers": {key.lower(): value for key, value in request.headers.items()}}

        serve(cleanup, (address, port), echo)
        self.inspected[str(number)] = {
            "Id": str(number),
            "Name": f"/container-{number}",
            "State": {"Running": True, "Status": "running"},
            "Config": {"Labels": {key: on_loopback(value) for key, value in labels.items()}},
            "HostConfig": {"NetworkMode": "own"},
            "NetworkSettings": {"Ports": {f"{port}/tcp": None}, "Networks": {"own": {"IPAddress": address}}},
        }

    def docker(self, request: BaseHTTPRequestHandler) -> Json:
        *_, parent, last = request.path.split("?")[0].split("/")
        if last == "events":
            self.ended.wait()
        if last != "json":
            return {"Version": "28.0.0", "ApiVersion": "1.44"}
        return [{"Id": id} for id in self.inspected] if parent == "containers" else self.inspected[parent]

    def send(
        self, source: str, host: str, path: str, headers: dict[str, str] | None = None, tls: bool = False
    ) -> Answer:
        where = {"host": "127.0.0.1", "port": self.ports[tls], "source_address": (source, 0), "timeout": 30}
        if tls:
            # No authority is reachable, so Traefik shows the certificate that it makes for itself.
            unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(**where, context=unverified)
        else:
            connection = http.client.HTTPConnection(**where)
        try:
            connection.request("GET", path, headers={"Host": host, **(headers or {})})
            reply = connection.getresponse()
            seen = json.load(reply) if reply.getheader("content-type") == "application/json" else {}
            return Answer(reply.status, reply.getheader("location"), seen.get("name"), seen.get("headers", {}))
        finally:
            connection.close()
