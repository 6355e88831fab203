"""Builds through a recording `docker`, which pushes a real image to a real registry. No Docker engine runs."""

import io
import json
import os
import sys
import tarfile
from contextlib import ExitStack
from pathlib import Path

import support
from support import Json, Tally, await_server, eventually, expect, free_port, send

SECRET = "a-token-for-the-package-index"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


class Project(support.Project):
    """The project's own folder is the context, with a registry of its own."""

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.host = f"127.0.0.1:{free_port()}"
        self.aside = support.scratch(cleanup)
        settings = {"version": "0.1", "http": {"addr": self.host}}
        settings["storage"] = {"filesystem": {"rootdirectory": str(self.aside / "images")}}
        (self.aside / "registry.yaml").write_text(json.dumps(settings))
        log = self.aside / "registry.log"
        output = cleanup.enter_context(log.open("w"))
        command = [os.environ["REGISTRY"], "serve", self.aside / "registry.yaml"]
        server = self.launch(command, stdout=output, stderr=output)
        await_server(server, log, lambda: send("GET", f"http://{self.host}/v2/")[0] == 200)

        del self.env["ORGFORM_REGISTRIES"]
        self.env |= support.recording_docker(self.aside) | {"HOME": str(self.aside), "NPM_TOKEN": SECRET}
        self.write("platform.yaml", "version: 1\nname: demo\n")
        build = "{ context: .., args: { MODE: 'a b' }, secrets: { npm: '${env.NPM_TOKEN}' } }"
        for org in ["acme", "globex"]:
            image = f"{{ registry: '{self.host}', repository: team/web, build: {build} }}"
            self.write(f"orgs/{org}.yaml", f"images:\n  web: {image}\n")
        self.write("Dockerfile", "FROM scratch\nCOPY . .\n")
        self.write(".dockerignore", "*\n!src\nsrc/*.log\n")
        self.write("src/main.js", "one")
        self.write("src/debug.log", "noise")

    def calls(self) -> list[Json]:
        return support.docker_calls(self.aside)

    def pull(self, org: str) -> dict[str, bytes]:
        """The files of the image at the address that orgform gives."""
        name, digest = self.output(org, "images.web.uri").removeprefix(f"{self.host}/").split("@")
        base = f"http://{self.host}/v2/{name}"
        (layer,) = json.loads(send("GET", f"{base}/manifests/{digest}", headers={"accept": MANIFEST})[1])["layers"]
        with tarfile.open(fileobj=io.BytesIO(send("GET", f"{base}/blobs/{layer['digest']}")[1])) as archive:
            return {one.name: archive.extractfile(one).read() for one in archive if one.isfile()}


def tenants_share_one_build_and_a_plan_builds_nothing(project: Project) -> None:
    project.run("plan", 2)
    expect(project.calls(), [])
    project.converge()
    (call,) = project.calls()
    expect({"--push", "--provenance=false", "--platform=linux/amd64", "--build-arg=MODE=a b"} - {*call["args"]}, set())
    expect([project.pull("acme"), project.pull("globex")], [{"src/main.js": b"one"}] * 2)
    project.write("src/main.js", "two")
    project.converge()
    expect((len(project.calls()), project.pull("acme")), (2, {"src/main.js": b"two"}))


def a_secret_reaches_the_build_and_nothing_else(project: Project) -> None:
    project.write("src/fail", "")
    process = project.start("apply acme --yes")
    said = "".join(process.communicate())
    expect(
        (process.returncode, "[2/2] COPY" in said, "did not complete" in said, SECRET in said), (1, True, True, False)
    )
    (call,) = project.calls()
    expect((call["secrets"], SECRET in " ".join(call["args"])), ({"npm": SECRET}, False))
    (project.folder / "src/fail").unlink()
    project.converge()
    stored = [path for path in (project.folder / ".orgform").rglob("*") if path.is_file()]
    expect([path for path in stored if SECRET.encode() in path.read_bytes()], [])


def state_and_keys_stay_out_of_the_context(project: Project) -> None:
    project.converge()
    (project.folder / ".dockerignore").unlink()
    project.converge()
    files = project.pull("acme")
    expect(("platform.yaml" in files, [name for name in files if ".orgform" in name]), (True, []))


def a_run_that_is_killed_after_the_push_does_not_build_again(project: Project) -> None:
    (project.aside / "linger").touch()
    process = project.start("apply acme --yes")
    eventually("the push", (project.aside / "pushed").exists)
    process.kill()
    (project.aside / "linger").unlink()
    project.converge()
    expect((len(project.calls()), project.pull("acme")), (1, {"src/main.js": b"one"}))


def without_docker_the_step_is_blocked(project: Project) -> None:
    project.env["PATH"] = str(Path("/nonexistent"))
    project.run("apply --yes", 3, says="install Docker with buildx")


CASES = [
    tenants_share_one_build_and_a_plan_builds_nothing,
    a_secret_reaches_the_build_and_nothing_else,
    state_and_keys_stay_out_of_the_context,
    a_run_that_is_killed_after_the_push_does_not_build_again,
    without_docker_the_step_is_blocked,
]

if __name__ == "__main__":
    tally = Tally()
    tally.each([case for case in CASES if case.__name__ in sys.argv or len(sys.argv) == 1], Project)
    tally.close()
