"""Drives the orgform binary against moto, and checks each result through boto3."""

import sys
from contextlib import ExitStack
from pathlib import Path

import boto3
import support
from botocore.client import BaseClient
from support import Tally, await_server, expect, free_port, loopback, send

SERVICE = "guardduty.amazonaws.com"


class Project(support.Project):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        port, log = free_port(), support.scratch(cleanup) / "moto.log"
        self.endpoint = loopback(f"http://127.0.0.1:{port}")
        output = cleanup.enter_context(log.open("w"))
        command = [Path(sys.executable).with_name("moto_server"), "--host", "127.0.0.1", "--port", port]
        server = self.launch(command, stdout=output, stderr=output)
        await_server(server, log, lambda: send("GET", f"{self.endpoint}/moto-api/")[0] == 200)
        self.env |= {"AWS_ENDPOINT_URL": self.endpoint, "AWS_REGION": "us-east-1"}
        self.env |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "test")

    def aws(self, service: str) -> BaseClient:
        keys = dict.fromkeys(["aws_access_key_id", "aws_secret_access_key"], "test")
        return boto3.client(service, endpoint_url=self.endpoint, region_name="us-east-1", **keys)

    def declare(self, sections: str) -> None:
        self.write("platform.yaml", f"version: 1\nname: demo\n{sections}")


def an_organization_gets_its_services_policy_types_and_administrator(project: Project) -> None:
    client = project.aws("organizations")
    root = client.create_organization(FeatureSet="ALL") and client.list_roots()["Roots"][0]["Id"]
    made = [client.create_account(Email=f"{name}@demo.example", AccountName=name) for name in ["one", "two"]]
    client.enable_aws_service_access(ServicePrincipal="sso.amazonaws.com")

    def administrators() -> list[str]:
        listed = client.list_delegated_administrators(ServicePrincipal=SERVICE)["DelegatedAdministrators"]
        return [one["Id"] for one in listed]

    for account in [one["CreateAccountStatus"]["AccountId"] for one in made]:
        settings = f"policy_types: [TAG_POLICY], delegated_admins: {{ {SERVICE}: '{account}' }}"
        project.declare(f"aws:\n  organization: {{ trusted_services: [cloudtrail.amazonaws.com], {settings} }}\n")
        project.converge()
        expect(administrators(), [account])
    project.destroy()
    trusted = client.list_aws_service_access_for_organization()["EnabledServicePrincipals"]
    expect({one["ServicePrincipal"].split(".")[0] for one in trusted}, {"sso", "cloudtrail", "guardduty"})
    (types,) = [one["PolicyTypes"] for one in client.list_roots()["Roots"] if one["Id"] == root]
    expect(({"Type": "TAG_POLICY", "Status": "ENABLED"} in types, administrators()), (True, []))


def a_stack_gets_its_topics_and_its_service_role(project: Project) -> None:
    project.write("queue.yaml", "Resources: { Queue: { Type: AWS::SQS::Queue } }\n")
    role, topic = "arn:aws:iam::123456789012:role/deployer", project.aws("sns").create_topic(Name="events")["TopicArn"]
    project.declare(f"stacks:\n  orders: {{ template: queue.yaml, service_role: '{role}', notify: ['{topic}'] }}\n")
    project.converge()
    (own,) = project.aws("cloudformation").describe_stacks()["Stacks"]
    expect((own["RoleARN"], own["NotificationARNs"]), (role, [topic]))


def state_is_encrypted_with_its_kms_key(project: Project) -> None:
    s3, key = project.aws("s3"), project.aws("kms").create_key()["KeyMetadata"]["Arn"]
    s3.create_bucket(Bucket="team")
    # An apply with local state makes a sealing key.
    project.write("keygen/platform.yaml", "version: 1\nname: keygen\n")
    project.run("-C keygen apply --yes")
    project.env["ORGFORM_KEY_FILE"] = str(next(project.folder.rglob("orgform/key")))
    project.declare(f"state: {{ url: 's3://team/demo', kms_key: '{key}' }}\nprotect: true\n")
    project.converge()
    names = [one["Key"] for one in s3.list_objects_v2(Bucket="team")["Contents"]]
    expect({s3.head_object(Bucket="team", Key=name).get("SSEKMSKeyId") for name in names}, {key})


if __name__ == "__main__":
    tally = Tally()
    tally.each(
        [
            an_organization_gets_its_services_policy_types_and_administrator,
            a_stack_gets_its_topics_and_its_service_role,
            state_is_encrypted_with_its_kms_key,
        ],
        Project,
    )
    tally.close()
