"""SeaweedFS, a real S3-compatible server, on loopback."""

import json
import socket
from contextlib import ExitStack
from pathlib import Path

from support import Json, await_server, scratch, send, spawn


def start_seaweed(cleanup: ExitStack, prefix: Path, identities: list[Json]) -> str:
    """Gives the URL of its S3 API. With no identities, it takes any credentials."""
    folder = scratch(cleanup)
    with ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(8)]
    flags = [f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-filer", "-s3"]
    for part in ["master", "volume", "filer", "s3"]:
        port = ports.pop()
        flags += [f"-{part}.port={port}", f"-{part}.port.grpc={ports.pop()}"]
    flags += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=10MiB", "-s3.port.iceberg=0"]
    flags += [f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock", "-s3.iam=false"]
    if identities:
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        flags.append("-s3.config=s3.json")
    log, env = folder / "log", {"HOME": str(folder), "TMPDIR": str(folder)}
    with log.open("w") as sink:
        server = spawn([prefix / "bin/weed", "server", *flags], folder, env, stdout=sink, stderr=sink)
    cleanup.enter_context(server)
    # Its data is about to be deleted, and a graceful stop takes ten seconds.
    cleanup.callback(server.kill)
    url = f"http://127.0.0.1:{port}"
    await_server(server, log, lambda: send("GET", url)[0] < 500)
    return url
