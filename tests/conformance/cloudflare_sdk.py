"""Cloudflare's official SDK, with strict validation, reads what orgform made and makes what orgform adopts."""

import hashlib
from contextlib import ExitStack
from typing import Any

from cloudflare import APIResponseValidationError, Cloudflare
from cloudflare.types.r2 import Bucket
from cloudflare.types.rulesets.phase_update_response import Ruleset
from cloudflare.types.shared import CloudflareTunnel
from cloudflare.types.zero_trust.tunnels.cloudflared import ConfigurationGetResponse
from cloudflare.types.zones import Zone
from support import ACCOUNT, TOKEN, Project, Tally, expect, full_platform, loopback

ORIGIN = "http://coolify-proxy:80"
CATCH_ALL = {"service": "http_status:404"}
HOSTS = {
    "harbour.example": "admin ai auth broker chat cms edge files globex globex-auth integrations jobs mail sfu",
    "acme.example": "@ auth",
    "initech.example": "@ auth office-app status",
}
RATE_LIMITS = "http_ratelimit"


class Account:
    def __init__(self, project: Project) -> None:
        self.project = project
        url = f"{loopback(project.sandbox)}/client/v4"
        client = Cloudflare(api_token=TOKEN, base_url=url, max_retries=0, _strict_response_validation=True)
        self.sdk = project.cleanup.enter_context(client)
        self.tunnels = self.sdk.zero_trust.tunnels.cloudflared
        self.access = self.sdk.zero_trust.access

    def zone(self, name: str) -> Zone:
        (zone,) = self.sdk.zones.list(name=name)
        return zone

    def records(self, zone: str) -> list[Any]:
        # Small pages, so that the SDK's paging is judged too.
        return list(self.sdk.dns.records.list(zone_id=self.zone(zone).id, per_page=5))

    def tunnel(self) -> CloudflareTunnel:
        (tunnel,) = self.tunnels.list(account_id=ACCOUNT, is_deleted=False)
        return tunnel

    def ingress(self) -> list[dict[str, Any]]:
        """The SDK's model wants a `hostname` in every rule, though Cloudflare's last rule has none."""
        reply = self.tunnels.configurations.with_raw_response.get(self.tunnel().id, account_id=ACCOUNT)
        result = reply.json()["result"]
        expect(result["config"]["ingress"].pop()["service"], CATCH_ALL["service"])
        rules = ConfigurationGetResponse.model_validate(result).config.ingress
        return [rule.to_dict() for rule in rules]

    def buckets(self) -> list[Bucket]:
        """The SDK's model wants a lower-case `location`, though Cloudflare answers in upper case."""
        buckets = self.sdk.r2.buckets
        names = [bucket.name for bucket in buckets.list(account_id=ACCOUNT).buckets]
        results = [buckets.with_raw_response.get(name, account_id=ACCOUNT).json()["result"] for name in names]
        return [Bucket.model_validate(result | {"location": result["location"].lower()}) for result in results]

    def rate_limits(self, zone: str) -> list[Any]:
        return list(self.sdk.rulesets.phases.get(RATE_LIMITS, zone_id=self.zone(zone).id).rules)


def hosts(zone: str) -> list[str]:
    return [f"{label}.{zone}".removeprefix("@.") for label in HOSTS[zone].split()]


def validation_is_strict_and_both_exemptions_are_needed(account: Account) -> None:
    for read, what in [
        (account.tunnels.configurations.get, account.tunnel().id),
        (account.sdk.r2.buckets.get, "harbour-initech-uploads"),
    ]:
        try:
            read(what, account_id=ACCOUNT)
        except APIResponseValidationError:
            continue
        raise AssertionError(f"the SDK accepted the reply for {what}")


def reads_the_zones(account: Account) -> None:
    zones = {zone.name: (zone.status, zone.type, zone.account.id) for zone in account.sdk.zones.list()}
    expect(zones, dict.fromkeys(HOSTS, ("active", "full", ACCOUNT)))
    outputs = account.project.json("output initech")["outputs"]
    expect(account.zone("initech.example").name_servers, outputs["zone.name_servers"])


def reads_the_records(account: Account) -> None:
    target = f"{account.tunnel().id}.cfargotunnel.com"
    wanted = [(host, "CNAME", target, 1, True) for zone in HOSTS for host in hosts(zone)] + [
        ("harbour.example", "MX", "smtp.harbour.example", 1, False),
        ("harbour.example", "TXT", '"v=spf1 mx -all"', 1, False),
        ("smtp.harbour.example", "A", "192.0.2.25", 1, False),
        ("office.initech.example", "A", "192.0.2.10", 3600, False),
        ("office.initech.example", "AAAA", "2001:db8::10", 1, False),
        ("docs.initech.example", "CNAME", "pages.example", 1, True),
        ("initech.example", "MX", "smtp.harbour.example", 1, False),
        ("_dmarc.initech.example", "TXT", '"v=DMARC1; p=reject"', 1, False),
        ("_imaps._tcp.initech.example", "SRV", "1 993 smtp.harbour.example", 1, False),
        ("initech.example", "CAA", '0 issue "letsencrypt.org"', 1, False),
        ("lab.initech.example", "NS", "ns1.lab.example", 1, False),
    ]
    records = [record for zone in HOSTS for record in account.records(zone)]
    expect(sorted((each.name, each.type, each.content, each.ttl, each.proxied) for each in records), sorted(wanted))
    expect([each.priority for each in records if each.type == "MX"], [10, 10])
    expect(
        {each.type: each.data.to_dict() for each in records if each.type in {"SRV", "CAA"}},
        {
            "SRV": {"priority": 0, "weight": 1, "port": 993, "target": "smtp.harbour.example"},
            "CAA": {"flags": 0, "tag": "issue", "value": "letsencrypt.org"},
        },
    )
    expect({each.comment.split("/")[0] for each in records}, {"orgform=harbour"})


def reads_the_tunnel(account: Account) -> None:
    tunnel = account.tunnel()
    expect((tunnel.name, tunnel.config_src, tunnel.status), ("harbour", "cloudflare", "healthy"))
    token = account.tunnels.token.get(tunnel.id, account_id=ACCOUNT)
    expect(account.project.container("harbour-connector")["env"]["TUNNEL_TOKEN"], token)

    rules = [(rule["hostname"], rule.get("path", ""), rule["service"]) for rule in account.ingress()]
    paths = [("auth.harbour.example", "^/ui/v2/login(/|$)", ORIGIN), ("initech.example", "^/api(/|$)", ORIGIN)]
    logins = ["auth.acme.example", "auth.initech.example", "globex-auth.harbour.example"]
    origins = {host: ORIGIN for zone in HOSTS for host in hosts(zone)}
    origins |= dict.fromkeys(logins, "http://harbour-login:3000")
    expect(sorted(rules), sorted(paths + [(host, "", origin) for host, origin in origins.items()]))
    for rule in paths:
        assert rules.index(rule) < rules.index((rule[0], "", ORIGIN)), f"{rule} is never reached"


def reads_access(account: Account) -> None:
    policies = {policy.id: policy for policy in account.access.policies.list(account_id=ACCOUNT)}
    found = {}
    for app in account.access.applications.list(account_id=ACCOUNT):
        expect((app.type, [each.uri for each in app.destinations]), ("self_hosted", [app.domain]))
        (attached,) = app.policies
        policy = policies.pop(attached.id)
        found[app.domain] = (app.session_duration, policy.decision, [rule.to_dict() for rule in policy.include])
    wanted = {
        "admin.harbour.example": ("24h", "allow", [{"email_domain": {"domain": "harbour.example"}}]),
        "office-app.initech.example": ("8h", "allow", [{"email": {"email": "owner@initech.example"}}]),
        "office-app.initech.example/healthz": ("24h", "bypass", [{"everyone": {}}]),
    }
    expect((found, policies), (wanted, {}))


def reads_the_rate_limit(account: Account) -> None:
    (rule,) = account.rate_limits("initech.example")
    expect((rule.action, rule.enabled, rule.expression), ("block", True, 'starts_with(http.request.uri.path, "/api/")'))
    limit = rule.ratelimit
    expect((limit.requests_per_period, limit.period, limit.mitigation_timeout), (100, 10, 10))
    expect(sorted(limit.characteristics), ["cf.colo.id", "ip.src"])


def reads_the_worker(account: Account) -> None:
    name, scripts = "harbour-initech-images", account.sdk.workers.scripts
    expect([script.id for script in scripts.list(account_id=ACCOUNT)], [name])
    settings = scripts.script_and_version_settings.get(name, account_id=ACCOUNT)
    expect((settings.compatibility_date, settings.compatibility_flags), ("2026-07-01", ["nodejs_compat"]))
    bindings = [
        {"name": "CHANNEL", "type": "plain_text", "text": "stable"},
        {"name": "COOKIE_SECRET", "type": "secret_text"},
        {"name": "UPLOADS", "type": "r2_bucket", "bucket_name": "harbour-initech-uploads"},
    ]
    expect(sorted((each.to_dict() for each in settings.bindings), key=lambda each: each["name"]), bindings)
    code = (account.project.folder / "workers/images.js").read_bytes()
    assert code in scripts.content.with_raw_response.get(name, account_id=ACCOUNT).read(), "the code differs"
    routes = account.sdk.workers.routes.list(zone_id=account.zone("initech.example").id)
    expect([(route.pattern, route.script) for route in routes], [("initech.example/images/*", name)])


def reads_the_bucket_and_its_token(account: Account) -> None:
    name = "harbour-initech-uploads"
    expect([(bucket.name, bucket.storage_class) for bucket in account.buckets()], [(name, "Standard")])
    (token,) = account.sdk.accounts.tokens.list(account_id=ACCOUNT)
    (policy,) = token.policies
    expect((token.status, policy.effect), ("active", "allow"))
    expect(policy.resources, {f"com.cloudflare.edge.r2.bucket.{ACCOUNT}_default_{name}": "*"})
    expect([group.name for group in policy.permission_groups], ["Workers R2 Storage Bucket Item Write"])
    # R2's key id is the token's id, and its secret is the digest of the token's value.
    (live,) = account.project.vendor("GET", "/_sandbox/world")["cloudflare"]["tokens"]["live"]
    env = account.project.container("harbour-initech-api")["env"]
    expect((env["S3_KEY_ID"], env["S3_SECRET"]), (token.id, hashlib.sha256(live["value"].encode()).hexdigest()))


PLATFORM = f"""\
version: 1
name: demo
cloudflare:
  account_id: {ACCOUNT}
  tunnel: {{ origin: "{ORIGIN}" }}
coolify: {{ url: "https://coolify.example", server: main }}
"""
ORG = """\
domain: acme.example
dns:
  - { name: office, type: A, content: 192.0.2.10, ttl: 1h }
  - { name: "@", type: TXT, content: "v=spf1 mx -all" }
  - { name: _imaps._tcp, type: SRV, content: mail.example, priority: 0, weight: 1, port: 993 }
rate_limits:
  api: { path: /api/, requests: 100, period: 10s }
buckets:
  uploads: {}
apps:
  web: { image: "demo/web:1", port: 3000, hosts: [app], access: { emails: [owner@acme.example] } }
workers:
  edge: { main: ../edge.js, compatibility_date: 2026-07-01, routes: [app/edge/*] }
"""
CODE = 'export default { fetch: () => new Response("ok") };\n'


class MadeByTheSdk(Account):
    """All that the files declare, made by the SDK, and beside it some things that they do not declare."""

    def __init__(self, cleanup: ExitStack) -> None:
        project = Project(cleanup)
        for name, text in {"platform.yaml": PLATFORM, "orgs/acme.yaml": ORG, "edge.js": CODE}.items():
            project.write(name, text)
        project.use_sandbox_mode()
        super().__init__(project)
        self.zone_id = self.sdk.zones.create(account={"id": ACCOUNT}, name="acme.example").id
        self.tunnel_id = self.tunnels.create(account_id=ACCOUNT, name="demo", config_src="cloudflare").id
        rules = [{"hostname": f"{label}.acme.example", "service": ORIGIN} for label in ["legacy", "app"]]
        config = {"ingress": [*rules, CATCH_ALL]}
        self.tunnels.configurations.with_raw_response.update(self.tunnel_id, account_id=ACCOUNT, config=config)

        srv = {"priority": 0, "weight": 1, "port": 993, "target": "mail.example"}
        self.declared = {
            self.zone_id,
            f"{self.tunnel_id}/app.acme.example",
            self.record("office.", "A", content="192.0.2.10", ttl=3600),
            self.record("", "TXT", content='"v=spf1 mx -all"'),
            self.record("_imaps._tcp.", "SRV", data=srv),
            self.bucket("demo-acme-uploads"),
            *self.site("app", "demo-acme-edge"),
            self.rate_limit(),
        }
        self.record("office.", "A", content="192.0.2.11", ttl=3600)
        self.record("", "TXT", content='"site-verification=AbC"', comment="Theirs")
        self.bucket("legacy")
        self.site("legacy", "legacy")

    def record(self, label: str, kind: str, ttl: int = 1, **more: object) -> str:
        name = f"{label}acme.example"
        return str(self.sdk.dns.records.create(zone_id=self.zone_id, name=name, type=kind, ttl=ttl, **more).id)

    def bucket(self, name: str) -> str:
        return str(self.sdk.r2.buckets.with_raw_response.create(account_id=ACCOUNT, name=name).json()["result"]["name"])

    def site(self, label: str, worker: str) -> list[str]:
        """A host behind Access with a Worker on one path. Gives the ids that orgform can know by their place."""
        host = f"{label}.acme.example"
        record = self.record(f"{label}.", "CNAME", content=f"{self.tunnel_id}.cfargotunnel.com", proxied=True)
        include = [{"email": {"email": "owner@acme.example"}}]
        policy = self.access.policies.create(account_id=ACCOUNT, name=label, decision="allow", include=include)
        app = self.access.applications.create(
            account_id=ACCOUNT, name=label, type="self_hosted", domain=host, policies=[policy.id]
        )
        script = self.sdk.workers.scripts.update(
            worker,
            account_id=ACCOUNT,
            metadata={"main_module": "edge.js", "compatibility_date": "2026-07-01"},
            files=[("edge.js", CODE.encode(), "application/javascript+module")],
        )
        route = self.sdk.workers.routes.create(zone_id=self.zone_id, pattern=f"{host}/edge/*", script=worker)
        return [record, app.id, script.id, route.id]

    def rate_limit(self) -> str:
        limit = {"requests_per_period": 100, "period": 10, "mitigation_timeout": 10}
        rule = {
            "action": "block",
            "expression": 'starts_with(http.request.uri.path, "/api/")',
            "ratelimit": {"characteristics": ["cf.colo.id", "ip.src"], **limit},
        }
        reply = self.sdk.rulesets.phases.update(RATE_LIMITS, zone_id=self.zone_id, rules=[rule])
        # This call's own type takes any object.
        return str(Ruleset.model_validate(reply).rules[0].id)

    def everything(self) -> dict[str, Any]:
        """Each object as the SDK reads it, by its id."""
        objects = [
            self.zone("acme.example"),
            *self.records("acme.example"),
            *self.rate_limits("acme.example"),
            *self.access.applications.list(account_id=ACCOUNT),
            *self.access.policies.list(account_id=ACCOUNT),
            *self.sdk.workers.scripts.list(account_id=ACCOUNT),
            *self.sdk.workers.routes.list(zone_id=self.zone_id),
        ]
        return (
            {each.id: each.to_dict() for each in objects}
            | {each.name: each.to_dict() for each in self.buckets()}
            | {f"{self.tunnel().id}/{rule['hostname']}": rule for rule in self.ingress()}
        )


def adopts_what_is_declared_and_leaves_the_rest(account: MadeByTheSdk) -> None:
    project, before = account.project, account.everything()
    project.run("apply --yes", 3, says="--adopt")
    refused = account.everything()
    expect({key: refused.get(key) for key in before}, before)

    project.converge("--adopt")
    expect(account.declared - set(project.ids("acme").values()), set())
    expect(account.tunnel().id, account.tunnel_id)
    adopted = account.everything()

    project.destroy()
    after = account.everything()
    expect(before.keys() - after.keys(), set())
    for key in before.keys() - account.declared:
        # A policy counts the applications that use it.
        expect(after[key] | {"app_count": 0}, before[key] | {"app_count": 0})
    for key in account.declared:
        expect(after[key], adopted[key])


if __name__ == "__main__":
    tally = Tally()
    reads = [
        validation_is_strict_and_both_exemptions_are_needed,
        reads_the_zones,
        reads_the_records,
        reads_the_tunnel,
        reads_access,
        reads_the_rate_limit,
        reads_the_worker,
        reads_the_bucket_and_its_token,
    ]
    tally.together(reads, lambda cleanup: Account(full_platform(cleanup)))
    tally.each([adopts_what_is_declared_and_leaves_the_rest], MadeByTheSdk)
    tally.close()
