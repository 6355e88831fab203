"""A real Traefik as the judge of the way in, and Docker Compose as the judge of what reaches a container.

Usage: proxy.py PREFIX, where PREFIX/bin holds both programs.
"""

import itertools
import json
import re
import sys
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

from docker_host import CLOUDFLARE, CONTAINER, INTERNET, Answer, DockerHost
from support import ACCOUNT, Json, Project, Tally, expect, finish

TOOLS = Path(sys.argv[1]) / "bin"
VISITOR = "198.51.100.7"
TUNNEL = "tunnel: { origin: 'http://coolify-proxy:80' }"
ORG = """\
domain: acme.example
apps:
  web: { image: 'web:1', port: 3000, hosts: [app, www] }
  api: { image: 'api:1', port: 3001, hosts: [app/v1] }
  admin: { image: 'admin:1', port: 3002, hosts: [app/admin, office], access: { domains: [acme.example] } }
services:
  status: { type: uptime-kuma, hosts: { uptime-kuma: { hosts: [status], port: 3003 } } }
  docs:
    compose: ../docs.yaml
    hosts: { site: { hosts: [docs, www/docs] } }
    access: { domains: [acme.example] }
"""
DOCS = """\
services:
  site:
    image: docs:1
    labels:
      traefik.http.middlewares.own.headers.customrequestheaders.X-Own: kept
      traefik.http.routers.side.rule: Host(`side.acme.example`)
"""
PORTS = {"web": 3000, "api": 3001, "admin": 3002, "status": 3003, "docs": 3004}
GUARDED = {"app/admin": "admin", "app/admin/x": "admin", "office/": "admin", "docs/": "docs", "www/docs/x": "docs"}
PUBLIC = {"app/": "web", "www/x": "web", "app/v1/x": "api", "status/": "status"}
VALUES = {
    "PLAIN": "text",
    "EMPTY": "",
    "DOLLARS": "pa$word $HOME $$ $(id)",
    "QUOTED": 'say "hi" # not a comment',
    "BACKSLASH": r"C:\new\table",
    "LINES": "one\ntwo\n\nfour",
    "UNICODE": "Zoë 東京 🙂",
    "JSON": '{"a": [1, "b c"]}',
    "NUMBER": "0027",
    "APOSTROPHES": "'it's' ''",
    "BACKSLASHES": r"a\\'b\$c\\",
    "JSON_DOLLARS": r"""{"a": "pa$word $$ it's", "b": "\n\"#"}""",
    "BRACES": "{{ name }} {not json's",
}
ENV_FILE = r"""
# A comment
export BARE = two words # and a comment
HASH=a#b
COLON: value
SINGLE='it\'s $HOME \n'
DOUBLE="tab\there \"quoted\" \$5 ${BARE}"
LINES="one
two"
FROM_DOTENV=${SECRET}
ADMIN=outranked
"""


def compose_config(project: Project, service: Json, env: str = "") -> Json:
    """What Compose makes of one container, as Coolify writes it: with a `.env` file, and `$` doubled in labels."""
    labels = [label.replace("$", "$$") for label in service.get("labels", [])]
    document = {"name": "judged", "services": {"one": {**service, "image": "x", "labels": labels, "env_file": ".env"}}}
    project.write("compose/compose.yaml", json.dumps(document))
    project.write("compose/.env", env)
    command = [TOOLS / "docker-compose", "--project-directory", "compose", "config", "--format", "json"]
    # Its output is a compose file again, in which `$` is doubled.
    return json.loads(finish(project.launch(command)).replace("$$", "$"))["services"]["one"]


class Server(Project):
    def __init__(self, cleanup: ExitStack, way: str, org: str = ORG) -> None:
        super().__init__(cleanup)
        self.tunnelled = way == TUNNEL
        coolify = "coolify: { url: 'https://coolify.example', server: main }"
        self.write(
            "platform.yaml", f"version: 1\nname: demo\n{coolify}\ncloudflare: {{ account_id: {ACCOUNT}, {way} }}\n"
        )
        self.write("orgs/acme.yaml", org)
        self.write("docs.yaml", DOCS)
        self.use_sandbox_mode()
        self.converge()

    def running(self, key: str) -> tuple[str, dict[str, str], int]:
        labels = self.container(f"demo-acme-{key}")["labels"]
        return key, compose_config(self, {"labels": labels})["labels"], PORTS[key]

    def boot(self, *more: tuple[str, dict[str, str], int]) -> "Server":
        self.host = DockerHost(self, TOOLS / "traefik", [*map(self.running, PORTS), *more])
        return self

    def visit(self, place: str, scheme: str = "https", sent: dict[str, str] | None = None) -> Answer:
        """A request that has passed Cloudflare, with the headers that Cloudflare and cloudflared add."""
        host, path = split(place)
        headers = {"X-Forwarded-For": VISITOR, "X-Forwarded-Proto": scheme, "Cf-Visitor": f'{{"scheme":"{scheme}"}}'}
        headers |= sent or {}
        if not self.tunnelled:
            return self.host.send(CLOUDFLARE, host, path, headers, tls=scheme == "https")
        if header := self.rule(host, path).get("originRequest", {}).get("httpHostHeader"):
            host, headers["X-Forwarded-Host"] = header, host
        return self.host.send(CONTAINER, host, path, headers)

    def rule(self, host: str, path: str) -> Json:
        tunnel = f"/client/v4/accounts/{ACCOUNT}/cfd_tunnel/{self.output('platform', 'tunnel.id')}/configurations"
        rules = self.vendor("GET", tunnel)["result"]["config"]["ingress"]
        path = path.partition("?")[0]
        matching = (rule for rule in rules if fnmatch(host, rule.get("hostname", "")))
        return next(rule for rule in matching if re.search(rule.get("path", ""), path))


def split(place: str) -> tuple[str, str]:
    label, _, path = place.partition("/")
    return f"{label}.acme.example", f"/{path}"


def every_host_answers_through_cloudflare_under_its_own_name(server: Server) -> None:
    for place, name in (PUBLIC | GUARDED).items():
        answer = server.visit(place)
        expect((place, answer.name, answer.headers.get("host")), (place, name, split(place)[0]))
    expect(server.visit("docs/").headers["x-own"], "kept")


def no_guarded_container_answers_any_other_sender(server: Server) -> None:
    claims = {"X-Forwarded-Proto": "https", "X-Forwarded-For": CLOUDFLARE, "Cf-Visitor": '{"scheme":"https"}'}
    places = [*GUARDED, "side/", "app/admin.php", "www/docs.html", "app/x/../admin", "app//admin"]
    for place, source, tls, port in itertools.product(places, [INTERNET, CONTAINER], [False, True], ["", ":80", ":1"]):
        host, path = split(place)
        answer = server.host.send(source, host + port, path, claims | {"X-Forwarded-Host": host}, tls)
        assert answer.name not in GUARDED.values(), f"{place} answered {source} with {answer}"
    # The same request does reach a container that is not guarded.
    expect(server.host.send(INTERNET, "app.acme.example", "/", tls=not server.tunnelled).name, "web")


def a_path_that_access_does_not_cover_never_reaches_the_guarded_container(server: Server) -> None:
    for place in ["app/admin.php", "app/administer", "www/docs.html"]:
        expect((place, server.visit(place).status), (place, 403))


def plain_http_is_redirected(server: Server) -> None:
    for place in PUBLIC | GUARDED:
        expect(server.visit(f"{place}?q=1", "http").location, "https://{}{}?q=1".format(*split(place)))


def a_container_sees_https_the_visitor_and_nothing_that_the_visitor_forged(server: Server) -> None:
    forged = {name: "forged" for name in ["X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Real-Ip"]}
    for place in PUBLIC | GUARDED:
        seen = server.visit(place, sent=forged).headers
        expect([seen[f"x-forwarded-{name}"] for name in ["proto", "port", "host"]], ["https", "443", split(place)[0]])
        expect(seen["x-forwarded-for"], f"{VISITOR}, {CONTAINER}")
        assert not re.search(r"forged|\d{20}", json.dumps(seen)), seen


def one_hosts_proof_opens_no_other(server: Server) -> None:
    proof = server.rule(*split("office/"))["originRequest"]["httpHostHeader"].split(":")[1]
    expect(server.host.send(CONTAINER, f"office.acme.example:{proof}", "/").name, "admin")
    expect(server.host.send(CONTAINER, f"docs.acme.example:{proof}", "/").name, None)


def a_sender_on_the_internet_cannot_name_its_own_address(server: Server) -> None:
    seen = server.host.send(INTERNET, "app.acme.example", "/", {"X-Forwarded-For": VISITOR}).headers
    expect(seen["x-forwarded-for"], INTERNET)


def every_host_answers_while_an_old_and_a_new_container_both_run(server: Server) -> None:
    old = server.running("web")
    server.edit("orgs/acme.yaml", "hosts: [app, www] }", "hosts: [app, www], access: { domains: [acme.example] } }")
    server.converge()
    server.boot(old)
    for place in ["app/", "www/x"] * 4:
        answer = server.visit(place)
        expect((answer.name, answer.headers.get("host")), ("web", split(place)[0]))


def a_wildcard_takes_only_the_names_that_no_other_app_has(server: Server) -> None:
    server.edit("orgs/acme.yaml", "hosts: [app/v1]", "hosts: [app/v1, '*']")
    server.converge()
    server.boot()
    for place, name in (PUBLIC | GUARDED | {"north/x": "api", "south/": "api"}).items():
        answer = server.visit(place)
        expect((place, answer.name, answer.headers.get("host")), (place, name, split(place)[0]))
    expect(server.visit("north/x", "http").location, "https://north.acme.example/x")
    no_guarded_container_answers_any_other_sender(server)


def compose_delivers_each_value_as_it_was_declared(server: Server) -> None:
    env = json.dumps(VALUES, ensure_ascii=False)
    server.write("orgs/acme.yaml", f"apps:\n  web: {{ image: 'web:1', env: {env} }}\n")
    server.write("orgs/globex.yaml", f"services:\n  tool: {{ compose: ../docs.yaml, env: {env} }}\n")
    server.converge()
    owners = {"applications": ("acme", "app/web"), "services": ("globex", "service/tool")}
    for collection, (org, address) in owners.items():
        rows = server.vendor("GET", f"/api/v1/{collection}/{server.ids(org)[f'coolify.{address}']}/envs")
        written = "\n".join(f"{row['key']}={row['real_value'] or ''}" for row in rows if not row["is_preview"])
        expect(compose_config(server, {}, written)["environment"], VALUES)
        copied = {name: f"${{{name}}}" for name in VALUES}
        expect(compose_config(server, {"environment": copied}, written)["environment"], VALUES)


def compose_reads_the_file_that_was_sent_as_it_reads_the_original(server: Server) -> None:
    own = {"ADMIN": "${SECRET:?}", "LEVEL": "${LEVEL:-info}", "PRICE": "$$5", "EMPTY": "", "SECRET": None}
    container = {"image": "a:1", "environment": own, "env_file": "app.env"}
    server.write("kit/compose.yaml", json.dumps({"services": {"one": container}}))
    server.write("kit/.env", "SECRET='pa$word'\nEMPTY=filled\n")
    server.write("kit/app.env", ENV_FILE)
    server.write("orgs/acme.yaml", "services:\n  kit: { compose: ../kit/compose.yaml }\n")
    server.converge()
    command = [TOOLS / "docker-compose", "--project-directory", "kit", "config", "--format", "json"]
    meant = json.loads(finish(server.launch(command)).replace("$$", "$"))["services"]["one"]["environment"]

    path = f"/api/v1/services/{server.ids('acme')['coolify.service/kit']}"
    server.write("sent/compose.yaml", server.vendor("GET", path)["docker_compose_raw"])
    rows = server.vendor("GET", f"{path}/envs")
    server.write("sent/.env", "\n".join(f"{row['key']}={row['real_value'] or ''}" for row in rows))
    command[2] = "sent"
    sent = json.loads(finish(server.launch(command)).replace("$$", "$"))["services"]["one"]["environment"]
    expect({name: value for name, value in sent.items() if value or not name.startswith("ORGFORM_")}, meant)


def main() -> None:
    tally = Tally()
    either = [
        every_host_answers_through_cloudflare_under_its_own_name,
        no_guarded_container_answers_any_other_sender,
        a_path_that_access_does_not_cover_never_reaches_the_guarded_container,
        plain_http_is_redirected,
    ]
    tunnelled = [
        a_container_sees_https_the_visitor_and_nothing_that_the_visitor_forged,
        one_hosts_proof_opens_no_other,
        a_sender_on_the_internet_cannot_name_its_own_address,
    ]
    print("Behind the tunnel")
    tally.together(either + tunnelled, lambda cleanup: Server(cleanup, TUNNEL).boot())
    changed = [
        every_host_answers_while_an_old_and_a_new_container_both_run,
        a_wildcard_takes_only_the_names_that_no_other_app_has,
    ]
    tally.each(changed, lambda cleanup: Server(cleanup, TUNNEL))
    print("With origin_ip")
    tally.together(either, lambda cleanup: Server(cleanup, "origin_ip: 192.0.2.7").boot())
    print("Values")
    values = [
        compose_delivers_each_value_as_it_was_declared,
        compose_reads_the_file_that_was_sent_as_it_reads_the_original,
    ]
    tally.each(values, lambda cleanup: Server(cleanup, TUNNEL, "{}\n"))
    tally.close()


if __name__ == "__main__":
    main()
