"""workerd runs Workers with the code, settings and bindings that orgform uploaded to the sandbox.

Usage: workerd.py BINARY
"""

import email
import json
import shutil
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

from support import ACCOUNT, TOKEN, Json, Project, Tally, await_server, expect, free_port, scratch, send, spawn

PLATFORM = f"""\
version: 1
name: demo
cloudflare: {{ account_id: "{ACCOUNT}" }}
"""
HOSTING = """\
domain: demo.example
coolify: { url: "https://coolify.example" }
suspended: { redirect: "https://demo.example/billing?name=${org.title}" }
"""
REDIRECT = 'redirects: { docs: { from: help/a, to: "https://docs.example/v2", status: 307 } }\n'
ORG = r"""
secrets: { token: { generate: 32 }, pair: { generate: ed25519 } }
buckets: { media: {} }
kv: { cache: {}, sessions: {} }
workers:
  edge:
    main: ../edge.js
    compatibility_date: "2025-06-01"
    compatibility_flags: [nodejs_compat]
    env:
      ORG: ${org.slug}
      AWKWARD: "a \"quoted\" \\ $HOME\n  é → 😀 "
      NUMBER: "007"
      EMPTY: ""
      TOKEN: Bearer ${secrets.token}
      PAIR: ${secrets.pair}
    kv: { CACHE: cache, SESSIONS: sessions }
    buckets: { MEDIA: media }
  reader:
    main: ../reader.js
    kv: { SHARED: cache }
    buckets: { FILES: media }
"""
READER = """\
export default {
  async fetch(request, env) {
    const [, binding, key] = new URL(request.url).pathname.split("/");
    if (!binding) {
      const shown = (value) => (typeof value === "string" ? value : value.constructor.name);
      return Response.json(Object.fromEntries(Object.entries(env).map(([name, value]) => [name, shown(value)])));
    }
    if (binding === "mark") return Response.json(mark());
    if (request.method === "PUT") await env[binding].put(key, await request.text());
    const found = await env[binding].get(key);
    return Response.json(found?.text ? await found.text() : found);
  },
};
// The global `navigator` came with a date in 2022, so it shows which date is in force.
const mark = () => ["né 1", typeof navigator];
"""
# This import resolves only under the flag.
EDGE = 'import "node:buffer";\n' + READER
SCRIPTS = f"/client/v4/accounts/{ACCOUNT}/workers/scripts"
STORES = {"kv_namespace": ("kvNamespace", "namespace_id"), "r2_bucket": ("r2Bucket", "bucket_name")}


class Fleet:
    """Two orgs' Workers in one workerd, which can reach no network."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.project = project = Project(cleanup)
        files = {"platform.yaml": PLATFORM, "orgs/acme.yaml": ORG, "orgs/globex.yaml": ORG}
        for name, text in (files | {"edge.js": EDGE, "reader.js": READER}).items():
            project.write(name, text)
        project.use_sandbox_mode()
        self.deploy()

    def deploy(self) -> None:
        self.project.converge()
        self.folder = scratch(self.cleanup)
        self.stores: dict[str, str] = {}
        self.ports = {script["id"]: free_port() for script in self.project.vendor("GET", SCRIPTS)["result"]}
        services = [self.worker(name) for name in self.ports]
        shutil.copy(Path(__file__).with_name("workerd-stores.js"), self.folder)
        for store, kind in self.stores.items():
            services.append(
                f'(name = "{store}", worker = (modules = [(name = "main", esModule = embed "workerd-stores.js")],'
                f' compatibilityDate = "2025-06-01", bindings = [(name = "TYPE", text = "{kind}")]))'
            )
        services.append('(name = "internet", network = (allow = []))')
        sockets = [
            f'(name = "{name}", address = "127.0.0.1:{port}", http = (), service = "{name}")'
            for name, port in self.ports.items()
        ]
        (self.folder / "config.capnp").write_text(
            'using Workerd = import "/workerd/workerd.capnp";\n'
            f"const config :Workerd.Config = (services = [{', '.join(services)}], sockets = [{', '.join(sockets)}]);\n"
        )
        log = self.folder / "log"
        with log.open("w") as sink:
            server = spawn([sys.argv[1], "serve", "config.capnp"], self.folder, {}, stdout=sink, stderr=sink)
        self.cleanup.enter_context(server)
        self.cleanup.callback(server.kill)
        await_server(server, log, lambda: all(send("GET", f"http://127.0.0.1:{port}") for port in self.ports.values()))

    def embed(self, content: bytes) -> str:
        """Through a file, so that no text has to be quoted."""
        name = f"part-{len(list(self.folder.iterdir()))}"
        (self.folder / name).write_bytes(content)
        return f'embed "{name}"'

    def worker(self, name: str) -> str:
        settings = self.project.vendor("GET", f"{SCRIPTS}/{name}/settings")["result"]
        secrets = self.project.vendor("POST", "/_sandbox/cloudflare/worker_secrets", {"worker": name})
        bindings = []
        for binding in settings["bindings"]:
            if binding["type"] in STORES:
                field, key = STORES[binding["type"]]
                store = f"{binding['type']}-{binding[key]}"
                self.stores[store] = binding["type"]
                value = f'{field} = "{store}"'
            else:
                text = secrets[binding["name"]] if binding["type"] == "secret_text" else binding["text"]
                value = f"text = {self.embed(text.encode())}"
            bindings.append(f'(name = "{binding["name"]}", {value})')
        return (
            f'(name = "{name}", worker = (modules = [{self.modules(name)}], bindings = [{", ".join(bindings)}],'
            f' compatibilityDate = "{settings["compatibility_date"]}",'
            f" compatibilityFlags = {json.dumps(settings['compatibility_flags'])}))"
        )

    def modules(self, name: str) -> str:
        signed = {"authorization": f"Bearer {TOKEN}", "x-sandbox-actor": "test"}
        status, body, headers = send("GET", f"{self.project.sandbox}{SCRIPTS}/{name}/content/v2", None, signed)
        expect(status, 200)
        form = email.message_from_bytes(f"content-type: {headers['content-type']}\r\n\r\n".encode() + body)
        (module,) = [part for part in form.walk() if not part.is_multipart()]
        expect(module.get_content_type(), "application/javascript+module")
        return f'(name = "{module.get_filename()}", esModule = {self.embed(module.get_payload(decode=True))})'

    def ask(self, worker: str, path: str, put: str | None = None) -> Json:
        url = f"http://127.0.0.1:{self.ports[f'demo-{worker}']}{path}"
        status, body, _ = send("GET", url) if put is None else send("PUT", url, put.encode())
        assert status == 200, f"{worker} answered {path} with {status}\n{(self.folder / 'log').read_text()}"
        return json.loads(body)


def the_code_runs_under_its_date_and_flags(fleet: Fleet) -> None:
    expect(fleet.ask("acme-edge", "/mark"), ["né 1", "object"])
    expect(fleet.ask("acme-reader", "/mark"), ["né 1", "undefined"])


def variables_and_secrets_arrive_as_declared(fleet: Fleet) -> None:
    for org in ["acme", "globex"]:
        env = fleet.ask(f"{org}-edge", "/")
        expect(env.pop("PAIR").rstrip("\n"), fleet.project.output(org, "secrets.pair").rstrip("\n"))
        wanted = {"ORG": org, "AWKWARD": 'a "quoted" \\ $HOME\n  é → 😀 ', "NUMBER": "007", "EMPTY": ""}
        wanted |= {"TOKEN": f"Bearer {fleet.project.output(org, 'secrets.token')}"}
        expect(env, wanted | {"CACHE": "KvNamespace", "SESSIONS": "KvNamespace", "MEDIA": "R2Bucket"})


def a_namespace_is_shared_within_its_org_and_no_further(fleet: Fleet) -> None:
    expect(fleet.ask("acme-edge", "/CACHE/k", put="cached"), "cached")
    expect(fleet.ask("acme-reader", "/SHARED/k"), "cached")
    expect([fleet.ask("acme-edge", "/SESSIONS/k"), fleet.ask("globex-edge", "/CACHE/k")], [None, None])


def a_bucket_is_shared_within_its_org_and_no_further(fleet: Fleet) -> None:
    expect(fleet.ask("acme-edge", "/MEDIA/logo", put="a picture"), "a picture")
    expect([fleet.ask("acme-reader", "/FILES/logo"), fleet.ask("globex-edge", "/MEDIA/logo")], ["a picture", None])


def an_update_leaves_nothing_of_the_old_upload(fleet: Fleet) -> None:
    project, before = fleet.project, fleet.ask("acme-edge", "/")
    project.edit("edge.js", "né 1", "né 2")
    project.edit("orgs/acme.yaml", "      PAIR: ${secrets.pair}\n", "")
    project.edit("orgs/acme.yaml", "Bearer ${secrets.token}", "plain now")
    project.edit("orgs/acme.yaml", '"007"', "${secrets.token}")
    project.edit("orgs/acme.yaml", ", SESSIONS: sessions", "")
    project.run("rotate acme secrets.token --yes")
    fleet.deploy()
    token = project.output("acme", "secrets.token")
    assert token not in before["TOKEN"], "the secret was not rotated"
    del before["PAIR"], before["SESSIONS"]
    expect(fleet.ask("acme-edge", "/"), before | {"TOKEN": "plain now", "NUMBER": token})
    expect(fleet.ask("acme-edge", "/mark"), ["né 2", "object"])


def an_earlier_host_and_a_suspended_one_redirect(fleet: Fleet) -> None:
    project = fleet.project
    project.edit("platform.yaml", " }\n", ', tunnel: { origin: "http://coolify-proxy:80" } }\n' + HOSTING)
    app = 'apps: { web: { image: "demo/web:1", hosts: ["@"], redirect_from: [%s.demo.example] } }\n'
    project.write("orgs/initrode.yaml", app % "initech" + REDIRECT)
    project.write("orgs/hooli.yaml", app % "nucleus" + "lifecycle: suspended\ntitle: A & B\n")
    fleet.deploy()

    def visit(org: str, host: str) -> tuple[int, str | None]:
        (port,) = [port for name, port in fleet.ports.items() if name.startswith(f"demo-{org}-")]
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/a/b?c=1", headers={"host": f"{host}.demo.example"})
            reply = connection.getresponse()
        return reply.status, reply.getheader("location")

    expect(visit("initrode", "initech"), (308, "https://initrode.demo.example/a/b?c=1"))
    expect(visit("initrode", "initrode-help"), (307, "https://docs.example/v2/b?c=1"))
    expect(visit("hooli", "hooli"), (302, "https://demo.example/billing?name=A%20%26%20B"))
    expect(visit("hooli", "other"), (404, None))


if __name__ == "__main__":
    tally = Tally()
    cases = [
        the_code_runs_under_its_date_and_flags,
        variables_and_secrets_arrive_as_declared,
        a_namespace_is_shared_within_its_org_and_no_further,
        a_bucket_is_shared_within_its_org_and_no_further,
        an_update_leaves_nothing_of_the_old_upload,
        an_earlier_host_and_a_suspended_one_redirect,
    ]
    tally.together(cases, Fleet)
    tally.close()
