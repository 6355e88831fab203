"""cloudflared judges the ingress rules that orgform wrote to the sandbox. Both of its commands are offline.

It is run by hand, since no registry that CI uses has the program:

    ORGFORM_BIN=target/debug/orgform python3 tests/conformance/cloudflared.py PATH_TO_CLOUDFLARED
"""

import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

from support import ACCOUNT, Json, Project, Tally, expect, finish, full_platform, spawn

PLATFORM = f"""\
version: 1
name: demo
domain: demo.example
coolify: {{ url: "https://coolify.example", server: main }}
cloudflare:
  account_id: "{ACCOUNT}"
  tunnel: {{ origin: "http://coolify-proxy:80" }}
apps:
  connector: {{ image: "cloudflared:1", env: {{ TUNNEL_TOKEN: "${{tunnel.token}}" }} }}
"""
HOST = "acme-app.demo.example"
# Each declared path, with the same as a browser sends it and with a neighbour that is not under it.
PATHS = [
    ("/v1.0", "/v1.0", "/v1x0"),
    ("/a+b", "/a+b", "/aab"),
    ("/(x)", "/(x)", "/x"),
    ("/[yz]", "/[yz]", "/y"),
    ("/p|q", "/p%7Cq", "/q"),
    ("/$top^", "/$top%5E", "/top"),
    ("/n{2}", "/n%7B2%7D", "/nn"),
    ("/~me-too&co", "/~me-too&co", "/me-too"),
    ("/two%20words", "/two%20words", "/two%2520words"),
    ("/na%C3%AFve", "/na%C3%AFve", "/naive"),
]
TUNNELS = f"/client/v4/accounts/{ACCOUNT}/cfd_tunnel"


class Tunnel:
    def __init__(self, project: Project) -> None:
        self.project = project

    def path(self) -> str:
        (tunnel,) = self.project.vendor("GET", TUNNELS)["result"]
        return f"{TUNNELS}/{tunnel['id']}/configurations"

    def rules(self) -> list[Json]:
        return list(self.project.vendor("GET", self.path())["result"]["config"]["ingress"])

    def declare(self, *hosts: str) -> None:
        apps = {f"a{number}": {"image": "web:1", "port": 80, "hosts": [host]} for number, host in enumerate(hosts)}
        self.project.write("orgs/acme.yaml", json.dumps({"apps": apps}, ensure_ascii=False))
        self.project.converge()
        self.validate()

    def cloudflared(self, rules: list[Json], *args: str, code: int = 0, says: str = "") -> str:
        self.project.write("tunnel.yml", json.dumps({"ingress": rules}, ensure_ascii=False))
        command = [Path(sys.argv[1]).resolve(), "tunnel", "--no-autoupdate", "--config", "tunnel.yml", "ingress"]
        return finish(spawn([*command, *args], self.project.folder, self.project.env), code, says)

    def validate(self) -> None:
        self.cloudflared(self.rules(), "validate", says="\nOK\n")

    def match(self, url: str) -> Json:
        rules = self.rules()
        found = re.search(r"Matched rule #(\d+)", self.cloudflared(rules, "rule", f"https://{url}"))
        assert found, f"no rule takes {url}"
        return rules[int(found[1])]

    def assert_refused(self, url: str) -> None:
        rule = self.match(url)
        expect((url, rule["service"], rule.get("hostname")), (url, "http_status:404", None))


def platform(cleanup: ExitStack) -> Tunnel:
    project = Project(cleanup)
    project.write("platform.yaml", PLATFORM)
    project.use_sandbox_mode()
    return Tunnel(project)


def the_full_platforms_rules_are_valid_and_each_is_reached(tunnel: Tunnel) -> None:
    tunnel.validate()
    *rules, _ = tunnel.rules()
    assert rules, "the fixture has no rules"
    for rule in rules:
        prefix = rule.get("path", "").removeprefix("^").removesuffix("(/|$)").replace("\\", "")
        expect(tunnel.match(f"{rule['hostname']}{prefix}/page"), rule)
    tunnel.assert_refused("stranger.example/")
    tunnel.cloudflared(rules, "validate", code=1, says="last ingress rule must match all URLs")


def a_path_is_text_whatever_its_characters(tunnel: Tunnel) -> None:
    tunnel.declare(*(f"app{declared}" for declared, _, _ in PATHS))
    taken = set()
    for _, sent, neighbour in PATHS:
        rule = tunnel.match(f"{HOST}{sent}")
        expect((sent, rule.get("hostname")), (sent, HOST))
        expect(tunnel.match(f"{HOST}{sent}/below?query"), rule)
        taken.add(rule["path"])
        for other in [neighbour, f"{sent}x", f"/above{sent}"]:
            tunnel.assert_refused(f"{HOST}{other}")
    expect(len(taken), len(PATHS))


def the_longest_path_wins_in_whichever_order_they_came(tunnel: Tunnel) -> None:
    hosts = ["app/api", "app", "app/api/v2/admin", "app/api/v2", "app/%C3%A9", "app/%C3%A9/x"]
    for count in range(1, len(hosts) + 1):
        tunnel.declare(*hosts[:count])
    for prefix in ["/api", "/api/v2", "/api/v2/admin", "/é", "/é/x"]:
        expect(tunnel.match(f"{HOST}{prefix}/page").get("path"), f"^{prefix}(/|$)")
    rest = tunnel.match(f"{HOST}/apiary")
    expect((rest.get("hostname"), rest.get("path")), (HOST, None))
    tunnel.assert_refused(f"x.{HOST}/api")


def other_rules_keep_their_requests_and_take_none_of_ours(tunnel: Tunnel) -> None:
    tunnel.declare("first")
    theirs = [
        {"path": "\\.php$", "service": "http_status:403"},
        {"hostname": "*.demo.example", "service": "http://theirs:80"},
        {"service": "http_status:503"},
    ]
    tunnel.project.vendor("PUT", tunnel.path(), {"config": {"ingress": theirs[:2] + tunnel.rules()[:1] + theirs[2:]}})
    tunnel.declare("first", "app/api")
    for host, path in [("acme-first.demo.example", "/"), (HOST, "/api")]:
        expect(tunnel.match(host + path).get("hostname"), host)
    others = ["other.demo.example/index.php", f"{HOST}/else", "stranger.example/"]
    expect([tunnel.match(url)["service"] for url in others], [rule["service"] for rule in theirs])


def a_rule_that_kept_its_escapes_is_mended_in_place(tunnel: Tunnel) -> None:
    tunnel.declare("app/caf%C3%A9")
    ours, last = tunnel.rules()
    tunnel.project.vendor("PUT", tunnel.path(), {"config": {"ingress": [ours | {"path": "^/caf%C3%A9(/|$)"}, last]}})
    tunnel.assert_refused(f"{HOST}/caf%C3%A9")
    expect([step["action"] for step in tunnel.project.json("apply --yes")["steps"]], ["update"])
    expect((tunnel.rules(), tunnel.match(f"{HOST}/caf%C3%A9")), ([ours, last], ours))


def only_the_catch_all_is_left_when_the_last_org_goes(tunnel: Tunnel) -> None:
    tunnel.declare("app", "app/api")
    tunnel.project.run("destroy acme --yes")
    tunnel.validate()
    tunnel.assert_refused(f"{HOST}/api")


if __name__ == "__main__":
    tally = Tally()
    tally.each([the_full_platforms_rules_are_valid_and_each_is_reached], lambda cleanup: Tunnel(full_platform(cleanup)))
    cases = [
        a_path_is_text_whatever_its_characters,
        the_longest_path_wins_in_whichever_order_they_came,
        other_rules_keep_their_requests_and_take_none_of_ours,
        a_rule_that_kept_its_escapes_is_mended_in_place,
        only_the_catch_all_is_left_when_the_last_org_goes,
    ]
    tally.each(cases, platform)
    tally.close()
