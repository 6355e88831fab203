"""Stands in for `docker buildx build --push`. It records its call, and pushes the context as an image's one layer.

A file `src/fail` in the context fails the build. While the folder of records has a file `linger`, it does not end.
"""

import hashlib
import io
import json
import os
import sys
import tarfile
import time
import urllib.request
from pathlib import Path

RECORDS = Path(os.environ["DOCKER_RECORDS"])
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def send(method: str, url: str, body: bytes, kind: str = "application/octet-stream") -> str:
    assert url.startswith("http://127.0.0.1:"), f"{url} is not on loopback"
    request = urllib.request.Request(url, body, {"content-type": kind}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.headers["location"]


def describe(content: bytes, kind: str) -> dict[str, object]:
    return {"mediaType": kind, "size": len(content), "digest": f"sha256:{hashlib.sha256(content).hexdigest()}"}


def push(image: str, context: Path) -> None:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for path in sorted(context.iterdir()):
            archive.add(path, path.name)
    rootfs = {"type": "layers", "diff_ids": [describe(layer.getvalue(), "")["digest"]]}
    config = json.dumps({"architecture": "amd64", "os": "linux", "rootfs": rootfs}).encode()
    manifest = {"schemaVersion": 2, "mediaType": MANIFEST}
    manifest["config"] = describe(config, "application/vnd.oci.image.config.v1+json")
    manifest["layers"] = [describe(layer.getvalue(), "application/vnd.oci.image.layer.v1.tar")]

    host, _, name = image.partition("/")
    name, _, tag = name.partition(":")
    if ".dkr.ecr." in host:
        import boto3

        endpoint = os.environ["AWS_ENDPOINT_URL"]
        assert endpoint.startswith("http://127.0.0.1:"), f"{endpoint} is not on loopback"
        ecr = boto3.client("ecr", endpoint_url=endpoint, region_name=host.split(".")[3])
        ecr.put_image(repositoryName=name, imageTag=tag, imageManifest=json.dumps(manifest))
        return
    for blob in [config, layer.getvalue()]:
        upload = send("POST", f"http://{host}/v2/{name}/blobs/uploads/", b"")
        send("PUT", f"{upload}&digest={describe(blob, '')['digest']}", blob)
    send("PUT", f"http://{host}/v2/{name}/manifests/{tag}", json.dumps(manifest).encode(), MANIFEST)


def main(args: list[str]) -> None:
    assert args[:2] == ["buildx", "build"], args
    assert Path(args[args.index("--file") + 1]).is_file()
    given = [one.removeprefix("--secret=id=").split(",env=") for one in args if one.startswith("--secret=")]
    secrets = {name: os.environ[variable] for name, variable in given}
    folder = os.environ.get("DOCKER_CONFIG")
    settings = folder and json.loads((Path(folder) / "config.json").read_text())
    with (RECORDS / "calls.jsonl").open("a") as calls:
        print(json.dumps({"args": args, "secrets": secrets, "folder": folder, "settings": settings}), file=calls)

    print("#5 [2/2] COPY . .", file=sys.stderr)
    context = Path(args[-1])
    if (context / "src/fail").exists():
        sys.exit(f"ERROR: the step did not complete, with {secrets}")
    (image,) = [one.removeprefix("--tag=") for one in args if one.startswith("--tag=")]
    push(image, context)
    (RECORDS / "pushed").touch()
    while (RECORDS / "linger").exists():
        time.sleep(0.05)


if __name__ == "__main__":
    main(sys.argv[1:])
