"""Cloudflare's official SDK, with strict validation, on custom hostnames, rules, settings and the rarer records."""

import json
import shutil
from contextlib import ExitStack
from typing import Any

from cloudflare.types.rulesets.phase_update_response import Ruleset
from cloudflare_sdk import Account
from support import ACCOUNT, ROOT, Project, Tally, eventually, expect

FIREWALL = "http_request_firewall_custom"
REDIRECTS = "http_request_dynamic_redirect"
CUSTOM = "books.acme.internal"
DIGEST = "0c72ac70b745ac19998811b131d662c9ac69dbdbe7cb23e5b514b56664c5d3d6"
# The name, the data as a zone file has it, and the same as the SDK has it.
RECORDS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "HTTPS": ("web", "1 . alpn=h2", {"priority": 1, "target": ".", "value": 'alpn="h2"'}),
    "SVCB": ("_dns", "2 doh.example. port=853", {"priority": 2, "target": "doh.example.", "value": 'port="853"'}),
    "TLSA": ("_443._tcp", f"3 1 1 {DIGEST}", {"usage": 3, "selector": 1, "matching_type": 1, "certificate": DIGEST}),
    "SSHFP": ("mail", f"4 2 {DIGEST}", {"algorithm": 4, "type": 2, "fingerprint": DIGEST}),
    "DS": ("lab", f"2371 13 2 {DIGEST}", {"key_tag": 2371, "algorithm": 13, "digest_type": 2, "digest": DIGEST}),
    "NAPTR": (
        "sip",
        '100 10 "S" "SIP+D2U" "" _sip._udp.example.',
        {
            "order": 100,
            "preference": 10,
            "flags": "S",
            "service": "SIP+D2U",
            "regex": "",
            "replacement": "_sip._udp.example.",
        },
    ),
}


class Edge(Account):
    def __init__(self, cleanup: ExitStack) -> None:
        project = Project(cleanup)
        shutil.copytree(ROOT / "fixtures/edge", project.folder, dirs_exist_ok=True)
        lines = [f"{name} {kind} {data}" for kind, (name, data, _) in RECORDS.items()]
        project.write("globex.zone", "\n".join([*lines, "lab NS ns1.lab.example.", "25 PTR mail.example."]))
        project.edit("platform.yaml", "server: main", "server: main, pools: { eu: { servers: [main, far] } }")
        project.edit("orgs/acme.yaml", "firewall:", "server: far\nfirewall:")
        project.use_sandbox_mode()
        project.vendor("POST", "/_sandbox/cloudflare/point_hostname", {"hostname": CUSTOM})
        super().__init__(project)

    def apply(self, flags: str = "") -> "Edge":
        """The first apply ends before the certificate is issued."""
        self.project.start(f"apply --yes {flags}").communicate()
        eventually("the certificate", lambda: [it.ssl.status for it in self.hostnames()] == ["active"])
        self.project.converge(flags)
        return self

    def hostnames(self) -> list[Any]:
        return list(self.sdk.custom_hostnames.list(zone_id=self.zone("demo.example").id))

    def rules(self, zone: str, phase: str) -> list[Any]:
        return list(self.sdk.rulesets.phases.get(phase, zone_id=self.zone(zone).id).rules)


def reads_the_custom_hostname_and_its_way_to_the_server(edge: Edge) -> None:
    (hostname,) = edge.hostnames()
    expect((hostname.hostname, hostname.status, hostname.ssl.method), (CUSTOM, "active", "http"))
    fallback = edge.sdk.custom_hostnames.fallback_origin.get(zone_id=edge.zone("demo.example").id)
    expect((fallback.origin, fallback.status), ("customers.demo.example", "active"))
    tunnels = {f"{it.id}.cfargotunnel.com": it.name for it in edge.tunnels.list(account_id=ACCOUNT, is_deleted=False)}
    leads_to = {record.name: tunnels[record.content] for record in edge.records("demo.example")}
    expect([leads_to[fallback.origin], leads_to[hostname.custom_origin_server]], ["demo", "demo.far"])


def reads_the_rules(edge: Edge) -> None:
    (redirect,) = edge.rules("globex.example", REDIRECTS)
    answer = redirect.action_parameters.from_value
    expect((redirect.action, answer.status_code, answer.preserve_query_string), ("redirect", 308, True))
    expect(answer.target_url.expression, 'concat("https://globex.example", http.request.uri.path)')
    (own,) = edge.rules("globex.example", FIREWALL)
    expect((own.action, own.expression), ("managed_challenge", "cf.client.bot"))
    (shared,) = edge.rules("demo.example", FIREWALL)
    condition = '(starts_with(lower(http.request.uri.path), "/admin")) and not ip.src in {192.0.2.0/24}'
    hosts = f'"acme.demo.example" "{CUSTOM}"'
    expect((shared.action, shared.expression), ("block", f"(http.host in {{{hosts}}} and ({condition}))"))


def reads_the_settings(edge: Edge) -> None:
    def value(zone: str, name: str) -> Any:  # noqa: ANN401
        return edge.sdk.zones.settings.get(name, zone_id=edge.zone(zone).id).value

    names = ["ssl", "min_tls_version"]
    expect([value("demo.example", name) for name in names], ["strict", "1.2"])
    expect([value("globex.example", name) for name in names], ["full", "1.3"])
    header = value("globex.example", "security_header").strict_transport_security
    expect((header.enabled, header.max_age), (True, 180 * 86400))


def reads_the_records(edge: Edge) -> None:
    records = edge.records("globex.example")
    found = {record.type: record.data.to_dict() for record in records if record.type in RECORDS}
    # The case of hexadecimal digits means nothing.
    found = json.loads(json.dumps(found).replace(DIGEST.upper(), DIGEST))
    expect(found, {kind: data for kind, (_, _, data) in RECORDS.items()})
    expect([record.content for record in records if record.type == "PTR"], ["mail.example"])


def adopts_what_the_sdk_made(edge: Edge) -> None:
    sdk = edge.sdk
    home, own = (sdk.zones.create(account={"id": ACCOUNT}, name=f"{it}.example").id for it in ["demo", "globex"])
    sdk.dns.records.create(zone_id=own, name="lab.globex.example", type="NS", content="ns1.lab.example", ttl=1)
    made = {
        sdk.dns.records.create(zone_id=own, name=f"{name}.globex.example", type=kind, data=data, ttl=1).id
        for kind, (name, _, data) in RECORDS.items()
    }
    made.add(sdk.custom_hostnames.create(zone_id=home, hostname=CUSTOM, ssl={"method": "http", "type": "dv"}).id)
    rules = [{"action": "block", "expression": "ssl"}, {"action": "managed_challenge", "expression": "cf.client.bot"}]
    theirs, declared = Ruleset.model_validate(sdk.rulesets.phases.update(FIREWALL, zone_id=own, rules=rules)).rules
    edge.apply("--adopt")
    ids = {*edge.project.ids("acme").values(), *edge.project.ids("globex").values()}
    expect((made | {declared.id}) - ids, set())
    expect(edge.rules("globex.example", FIREWALL)[0].to_dict(), theirs.to_dict())


if __name__ == "__main__":
    tally = Tally()
    reads = [
        reads_the_custom_hostname_and_its_way_to_the_server,
        reads_the_rules,
        reads_the_settings,
        reads_the_records,
    ]
    tally.together(reads, lambda cleanup: Edge(cleanup).apply())
    tally.each([adopts_what_the_sdk_made], Edge)
    tally.close()
