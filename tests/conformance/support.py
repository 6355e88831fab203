"""What every judge needs: a project that is driven through the binary, servers on loopback, and a tally."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from email.message import Message
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ["ORGFORM_BIN"]).resolve()
ACCOUNT = "0123456789abcdef0123456789abcdef"
TOKEN = "a-token-for-the-emulator"
PATIENCE = 300
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

Json: TypeAlias = Any
Subject = TypeVar("Subject")


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise AssertionError(f"got\n    {actual!r}\nand wanted\n    {wanted!r}")


def eventually(what: str, probe: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not probe():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def loopback(url: str) -> str:
    """Given an empty URL, a vendor's client would call the vendor."""
    assert url.startswith("http://127.0.0.1:"), f"{url!r} is not on loopback"
    return url


def send(
    method: str, url: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> tuple[int, bytes, Message]:
    headers = {"content-type": "application/json", **(headers or {})}
    request = urllib.request.Request(loopback(url), body, headers, method=method)
    try:
        with DIRECT.open(request, timeout=PATIENCE) as reply:
            return reply.status, reply.read(), reply.headers
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read(), refusal.headers


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as held:
        return int(held.getsockname()[1])


def scratch(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory()))


def spawn(command: Iterable[object], folder: Path, env: dict[str, str], **more: object) -> subprocess.Popen[str]:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([str(word) for word in command], cwd=folder, env=env, text=True, **(streams | more))


def finish(process: subprocess.Popen[str], code: int = 0, says: str = "", stdin: str | None = None) -> str:
    """Gives the process's stdout, once it has ended with this code and has said this on either stream."""
    try:
        out, err = process.communicate(stdin, timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == code, f"{process.args!r} gave {process.returncode}, not {code}\n{out}{err}"
    assert says in f"{out}{err}", f"no {says!r} in\n{out}{err}"
    return out


def await_server(server: subprocess.Popen[str], log: Path, answers: Callable[[], object]) -> None:
    def ready() -> object:
        assert server.poll() is None, f"{server.args!r} has ended\n{log.read_text()}"
        try:
            return answers()
        except OSError:
            return False

    eventually(f"{server.args!r} to answer", ready)


class Project:
    """A project in a folder of its own, which is also its home. What it starts ends with `cleanup`."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.folder = scratch(cleanup)
        self.env = {"HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true", "ORGFORM_REGISTRIES": "off"}
        self.sandbox = ""

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.folder / name).read_text()
        assert old in text, f"{name} has no {old!r}"
        self.write(name, text.replace(old, new))

    def launch(
        self, command: Iterable[object], env: dict[str, str] | None = None, **more: object
    ) -> subprocess.Popen[str]:
        process = self.cleanup.enter_context(spawn(command, self.folder, self.env | (env or {}), **more))
        self.cleanup.callback(process.kill)
        return process

    def start(self, args: str, **env: str) -> subprocess.Popen[str]:
        return self.launch([BINARY, *args.split()], env)

    def run(self, args: str, code: int = 0, says: str = "") -> str:
        return finish(self.start(args), code, says)

    def json(self, args: str, code: int = 0) -> Json:
        return json.loads(self.run(f"{args} --format json", code))

    def converge(self, flags: str = "") -> None:
        self.run(f"apply --yes {flags}")
        self.run("plan")

    def destroy(self) -> None:
        self.run("destroy --all --yes --allow-data-loss")

    def output(self, scope: str, path: str) -> str:
        return self.run(f"output {scope} {path} --reveal").removesuffix("\n")

    def ids(self, scope: str) -> dict[str, str]:
        """The remote ids in an org's sandbox state, by kind and name."""
        records = json.loads((self.folder / f".orgform/sandbox/state/orgs/{scope}.json").read_text())["records"]
        return {address.removeprefix(f"{scope}/"): record.get("id") for address, record in records.items()}

    def serve(self) -> str:
        """Starts a sandbox that holds what the files expect, and gives its URL."""
        server = self.start("sandbox serve --no-rate-limits")
        assert server.stdout is not None and server.stderr is not None
        url = server.stdout.readline().strip()
        assert url, f"the sandbox did not start\n{server.stderr.read()}"
        self.sandbox = loopback(url)
        return url

    def use_sandbox_mode(self) -> None:
        self.env["ORGFORM_SANDBOX_URL"] = self.serve()

    def use_sandbox_as_vendors(self) -> None:
        """Outside sandbox mode, so that the files can name a real server as well."""
        url = self.serve()
        self.env |= {"CLOUDFLARE_BASE_URL": f"{url}/client/v4", "COOLIFY_URL": url, "ZITADEL_URL": url}
        self.env |= dict.fromkeys(["CLOUDFLARE_API_TOKEN", "COOLIFY_TOKEN", "ZITADEL_TOKEN"], TOKEN)

    def vendor(self, method: str, path: str, body: object = None) -> Json:
        headers = {"authorization": f"Bearer {TOKEN}", "x-sandbox-actor": "test"}
        data = None if body is None else json.dumps(body).encode()
        status, reply, _ = send(method, self.sandbox + path, data, headers)
        assert status == 200, f"{method} {path} gave {status}: {reply!r}"
        return json.loads(reply)

    def container(self, name: str) -> Json:
        """What Coolify runs under this name, with its `env` and `files`."""
        (running,) = self.vendor("POST", "/_sandbox/coolify/containers", {"name": name})
        return running


def recording_docker(folder: Path) -> dict[str, str]:
    """Puts a stand-in for `docker` in the folder, and gives the variables that make it the only one."""
    script = Path(__file__).resolve().with_name("recording_docker.py")
    (folder / "docker").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{script}" "$@"\n')
    (folder / "docker").chmod(0o755)
    return {"PATH": str(folder), "DOCKER_RECORDS": str(folder)}


def docker_calls(folder: Path) -> list[Json]:
    calls = folder / "calls.jsonl"
    return [json.loads(line) for line in calls.read_text().splitlines()] if calls.exists() else []


def full_platform(cleanup: ExitStack) -> Project:
    project = Project(cleanup)
    fixture = ROOT / "fixtures/full-platform"
    shutil.copytree(fixture, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".orgform"))
    project.use_sandbox_mode()
    # The platform hosts its own ZITADEL, which the first apply only deploys.
    project.run("apply --yes", 3)
    project.converge()
    return project


class Tally:
    def __init__(self) -> None:
        self.results: list[bool] = []
        # Unwinding stops the servers, which the default action would leave running.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

    def each(self, cases: Iterable[Callable[[Subject], None]], setup: Callable[[ExitStack], Subject]) -> None:
        """Runs each case on a subject of its own."""
        for case in cases:
            try:
                with ExitStack() as cleanup:
                    case(setup(cleanup))
            except Exception:
                self.results.append(False)
                print(f"FAILED  {case.__name__}\n{traceback.format_exc()}", flush=True)
            else:
                self.results.append(True)
                print(f"ok      {case.__name__}", flush=True)

    def together(self, cases: Iterable[Callable[[Subject], None]], setup: Callable[[ExitStack], Subject]) -> None:
        """Runs the cases in order on one subject."""
        with ExitStack() as cleanup:
            subject = setup(cleanup)
            self.each(cases, lambda _: subject)

    def close(self) -> None:
        print(f"{self.results.count(True)} passed, {self.results.count(False)} failed")
        sys.exit(0 if self.results and all(self.results) else 1)
