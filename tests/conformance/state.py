"""Leases and conditional writes against a real S3 server, with the sandbox as the vendors.

Usage: state.py PREFIX, where PREFIX/bin holds the server.

SeaweedFS serialises the writes to one key with a lock that each writer polls once a second. Under a
burst it now and then drops an inner connection: that write gets a 500, and the lock stays taken
until it expires. So a contended write can take most of a minute, and leases here last longer.
"""

import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from email.message import Message
from itertools import pairwise
from pathlib import Path

from seaweed import start_seaweed
from support import ACCOUNT, Json, Project, Tally, eventually, finish, send

BUCKET = "conformance"
ORGS = [f"org{number}" for number in range(8)]

PLATFORM = """\
version: 1
name: demo
domain: demo.example
state: {{ url: "s3://{bucket}/{prefix}", endpoint: "{s3}", region: us-east-1 }}
cloudflare:
  account_id: {account}
  tunnel: {{ origin: "http://coolify-proxy:80" }}
coolify: {{ url: "{sandbox}", server: main }}
"""
ORG = """\
domain: {org}.example
apps:
  web: {{ image: "nginx:1.27", port: 80, hosts: [app], health: / }}
"""


class Fleet(Project):
    """A project with its own prefix in the bucket, its own sandbox, and its platform applied."""

    def __init__(self, s3: str, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.use_sandbox_as_vendors()
        self.vendor("POST", "/_sandbox/seed", {"servers": ["main"]})

        prefix = uuid.uuid4().hex
        self.objects = f"{s3}/{BUCKET}/{prefix}"
        platform = PLATFORM.format(bucket=BUCKET, prefix=prefix, s3=s3, account=ACCOUNT, sandbox=self.sandbox)
        self.write("platform.yaml", platform)
        for org in ORGS:
            self.write(f"orgs/{org}.yaml", ORG.format(org=org))

        # An apply with local state makes a sealing key, which saves installing age-keygen.
        self.write("keygen/platform.yaml", "version: 1\nname: keygen\n")
        self.run("-C keygen apply --yes")
        key = next(self.folder.rglob("orgform/key"))
        self.env |= {
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "ORGFORM_KEY_FILE": str(key),
            "ORGFORM_LEASE_SECONDS": "240",
        }
        self.run("apply platform --yes")

    def history(self, org: str) -> list[Json]:
        """Oldest first."""
        return list(reversed(self.json(f"history {org}")["history"]))

    def stuck_holder(self, effect: str) -> subprocess.Popen[str]:
        """An apply of the first org, which hangs where it creates its app."""
        fault = {"provider": "coolify", "method": "POST", "path": "applications", "effect": effect}
        self.vendor("POST", "/_sandbox/faults", fault)
        holder = self.start(f"apply {ORGS[0]} --yes", ORGFORM_LEASE_SECONDS="5")
        eventually("the holder to hang", lambda: self.vendor("GET", "/_sandbox/faults")[0]["request"])
        return holder

    def assert_applied_once(self, orgs: list[str]) -> None:
        self.run(f"plan {' '.join(orgs)}")
        assert len(self.vendor("GET", "/api/v1/applications")) == len(orgs), "an app is missing or doubled"


def settled(
    method: str, url: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> tuple[int, bytes, Message]:
    """The first answer that is not a 500."""
    answers = (send(method, url, body, headers) for _ in range(10))
    answer = next((answer for answer in answers if answer[0] != 500), None)
    assert answer, f"{method} {url} gave nothing but 500"
    return answer


def the_server_honours_conditional_writes(s3: str) -> None:
    def race(url: str, condition: dict[str, str]) -> None:
        bodies = [uuid.uuid4().bytes for _ in range(4)]
        with ThreadPoolExecutor(len(bodies)) as pool:
            statuses = list(pool.map(lambda body: send("PUT", url, body, condition)[0], bodies))
        assert statuses.count(200) <= 1 and set(statuses) <= {200, 409, 412, 500}, f"{condition} gave {statuses}"
        # A 500 leaves the outcome unknown, so where no write was accepted, one of those must have won.
        winning = 200 if 200 in statuses else 500
        winners = [body for body, status in zip(bodies, statuses, strict=True) if status == winning]
        assert settled("GET", url)[1] in winners, f"a refused write landed: {statuses}"
        assert settled("PUT", url, b"late", condition)[0] == 412, f"{condition} held twice"

    for _round in range(5):
        url = f"{s3}/{BUCKET}/{uuid.uuid4()}"
        assert settled("PUT", url, b"x", {"if-match": '"0"'})[0] in {404, 412}, "If-Match made a key"
        race(url, {"if-none-match": "*"})
        race(url, {"if-match": settled("GET", url)[2]["etag"]})


def of_eight_applies_of_one_org_one_writes_at_a_time(fleet: Fleet) -> None:
    for process in [fleet.start(f"apply {ORGS[0]} --yes --wait 4m") for _ in range(8)]:
        finish(process)
    runs = fleet.history(ORGS[0])
    assert [bool(run["steps"]) for run in runs] == [True] + [False] * 7, "more than one run found work"
    for earlier, later in pairwise(runs):
        ended, started = datetime.fromisoformat(earlier["ended_at"]), datetime.fromisoformat(later["started_at"])
        assert ended <= started, "two runs overlapped"
    fleet.assert_applied_once(ORGS[:1])


def eight_applies_of_different_orgs_lose_no_tunnel_rule(fleet: Fleet) -> None:
    # A slow write leaves time for others to read the old rules, unless the lease keeps them out.
    slow = {"provider": "cloudflare", "method": "PUT", "path": "configurations", "times": 99}
    fleet.vendor("POST", "/_sandbox/faults", slow | {"effect": {"delay": 300}})
    for process in [fleet.start(f"apply {org} --yes") for org in ORGS]:
        finish(process)
    tunnels = f"/client/v4/accounts/{ACCOUNT}/cfd_tunnel"
    tunnel = fleet.vendor("GET", tunnels)["result"][0]["id"]
    rules = fleet.vendor("GET", f"{tunnels}/{tunnel}/configurations")["result"]["config"]["ingress"]
    assert sorted(rule["hostname"] for rule in rules[:-1]) == [f"app.{org}.example" for org in ORGS], rules
    fleet.assert_applied_once(ORGS)


def a_killed_holder_is_taken_over(fleet: Fleet) -> None:
    holder = fleet.stuck_holder("hang_after")
    fleet.run(f"apply {ORGS[0]} --yes", 5)
    holder.kill()
    holder.wait()
    fleet.run(f"apply {ORGS[0]} --yes")
    assert [run["ending"] for run in fleet.history(ORGS[0])] == ["unfinished", "complete"]
    fleet.assert_applied_once(ORGS[:1])


def a_holder_paused_past_its_lease_writes_nothing(fleet: Fleet) -> None:
    holder = fleet.stuck_holder("hang_before")
    holder.send_signal(signal.SIGSTOP)
    fleet.vendor("DELETE", "/_sandbox/faults")
    fleet.run(f"apply {ORGS[0]} --yes --wait 1m")

    def state() -> list[tuple[int, bytes]]:
        return [send("GET", f"{fleet.objects}/orgs/{ORGS[0]}.json{end}")[:2] for end in ("", ".backup")]

    before = state()
    assert [status for status, _ in before] == [200, 200]
    fleet.vendor("DELETE", "/_sandbox/requests")
    holder.send_signal(signal.SIGCONT)
    finish(holder, 5)
    assert state() == before, "the old holder wrote state"
    assert fleet.vendor("GET", "/_sandbox/requests") == [], "the old holder called a vendor"
    fleet.assert_applied_once(ORGS[:1])


CASES = [
    of_eight_applies_of_one_org_one_writes_at_a_time,
    eight_applies_of_different_orgs_lose_no_tunnel_rule,
    a_killed_holder_is_taken_over,
    a_holder_paused_past_its_lease_writes_nothing,
]


def takes_writes(s3: str) -> bool:
    try:
        send("PUT", f"{s3}/{BUCKET}")
        return send("PUT", f"{s3}/{BUCKET}/ready", b"x")[0] == 200
    except OSError:
        return False


if __name__ == "__main__":
    tally = Tally()
    with ExitStack() as running:
        server = start_seaweed(running, Path(sys.argv[1]), [])
        eventually("the server to take writes", lambda: takes_writes(server))
        tally.each([the_server_honours_conditional_writes], lambda _: server)
        tally.each(CASES, lambda cleanup: Fleet(server, cleanup))
    tally.close()
