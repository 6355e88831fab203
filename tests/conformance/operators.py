"""A real S3 server enforces the manual's policy for an operator who may touch only one org."""

import re
from contextlib import ExitStack

from storage import KEY, SECRET, Storage
from support import ACCOUNT, ROOT, Project, Tally, expect

(PRINTED,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/state.md").read_text(), re.DOTALL)
# SeaweedFS takes a principal only as a bare ARN, and puts every user in one account.
POLICY = re.sub(r'{ "AWS": "arn:aws:iam::\d+(:user/support)" }', r'"arn:aws:iam::000000000000\1"', PRINTED)
BUCKET = "northwind-infra"
# It has no rights but those of the policy.
OPERATOR = {"name": "support", "credentials": [{"accessKey": "support", "secretKey": "another-secret"}]}
PLATFORM = """\
version: 1
name: demo
domain: demo.example
vars: {{ release: 1 }}
state: {{ url: "s3://{bucket}/orgform", endpoint: "{s3}", region: us-east-1 }}
cloudflare:
  account_id: {account}
  tunnel: {{ origin: "http://coolify-proxy:80" }}
coolify: {{ url: "{sandbox}", server: main }}
secrets: {{ shared: {{ generate: 16 }} }}
"""
ORG = """\
secrets: { session: { generate: 16 } }
databases: { main: { engine: postgres } }
apps:
  web:
    image: demo/web:${platform.vars.release}
    port: 80
    hosts: ["@"]
    env: { SESSION: "${secrets.session}", SHARED: "${platform.secrets.shared}" }
"""


class Fleet(Project):
    """The bucket's owner has applied it, and the operator is now at work, with a new release in the files."""

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        storage = Storage(cleanup, BUCKET, (OPERATOR,))
        storage.client.put_bucket_policy(Bucket=BUCKET, Policy=POLICY)
        self.use_sandbox_as_vendors()
        self.vendor("POST", "/_sandbox/seed", {"servers": ["main"]})
        self.write(
            "platform.yaml", PLATFORM.format(bucket=BUCKET, s3=storage.url, account=ACCOUNT, sandbox=self.sandbox)
        )
        for org in ["acme", "acme-two", "globex"]:
            self.write(f"orgs/{org}.yaml", ORG)
        self.write("keygen/platform.yaml", "version: 1\nname: keygen\n")
        self.run("-C keygen apply --yes")
        self.env["ORGFORM_KEY_FILE"] = str(next(self.folder.rglob("orgform/key")))
        self.env |= {"AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        self.run("apply --yes")
        self.env |= {"AWS_ACCESS_KEY_ID": "support", "AWS_SECRET_ACCESS_KEY": "another-secret"}
        self.edit("platform.yaml", "release: 1", "release: 2")

    def writes(self) -> int:
        return sum(request["write"] for request in self.vendor("GET", "/_sandbox/requests"))


def other_scopes_are_refused_before_any_write_to_a_vendor(fleet: Fleet) -> None:
    before = fleet.writes()
    for scope in ["globex", "acme-two", "platform", "acme globex", ""]:
        fleet.run(f"apply {scope} --yes", 1, says="403 AccessDenied")
    for command in ["rotate globex secrets.session", "rotate platform secrets.shared", "restart --all"]:
        fleet.run(f"{command} --yes", 1, says="403 AccessDenied")
    for command in ["destroy globex --yes --allow-data-loss", "backup globex", "backup --all"]:
        fleet.run(command, 1, says="403 AccessDenied")
    expect(fleet.writes(), before)


def the_operator_has_the_whole_life_of_their_own_org(fleet: Fleet) -> None:
    fleet.edit("orgs/acme.yaml", '["@"]', '["@", shop]')
    commands = ["apply acme", "rotate acme secrets.session", "restart acme", "rollback acme"]
    for command in [*(f"{it} --yes" for it in commands), "backup acme", "destroy acme --yes --allow-data-loss"]:
        process = fleet.start(command)
        _, said = process.communicate()
        assert process.returncode == 0 and "cannot" not in said, f"`{command}` gave {process.returncode}\n{said}"
    history = fleet.json("history acme --limit 6")["history"]
    expect([(it["command"], it["ending"]) for it in reversed(history)], [(it, "complete") for it in DONE])
    fleet.run("plan globex", 2)


DONE = ["apply", "rotate", "restart", "rollback", "backup", "destroy"]

if __name__ == "__main__":
    tally = Tally()
    cases = [other_scopes_are_refused_before_any_write_to_a_vendor, the_operator_has_the_whole_life_of_their_own_org]
    tally.together(cases, Fleet)
    tally.close()
