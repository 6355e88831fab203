"""Drives the orgform binary against MiniStack, and checks each result through boto3.

ministack.sh starts the server and sets the environment. Arguments name the cases to run; none means all.
"""

import base64
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import boto3
import support
from botocore.client import BaseClient
from support import Tally, expect, finish, loopback

ENDPOINT = loopback(os.environ["AWS_ENDPOINT_URL"])
PASSED_ON = (
    "PATH",
    "NODE_PATH",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_EC2_METADATA_DISABLED",
    "CDK_DISABLE_CLI_TELEMETRY",
    "CDK_DISABLE_VERSION_CHECK",
)

QUEUE = """\
Parameters:
  Delay: { Type: Number, Default: 1 }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-orders
      DelaySeconds: !Ref Delay
"""

CLASH = """\
  Clash:
    Type: AWS::SSM::Parameter
    Properties: { Name: NAME, Type: String, Value: ours }
"""

LINK = """\
  Link:
    Type: AWS::SSM::Parameter
    Properties: { Name: /drift/link, Type: String, Value: !GetAtt Queue.Arn }
Outputs:
  Url: { Value: !Ref Queue }
"""

FUNCTION = """\
Resources:
  Handler:
    Type: AWS::Lambda::Function
    Properties:
      FunctionName: NAME
      Code: code/
      Handler: index.main
      Runtime: python3.13
      Role: arn:aws:iam::000000000000:role/handler
"""

DOCKER_ASSET = """\
const cdk = require("aws-cdk-lib");
const { DockerImageAsset, Platform } = cdk.aws_ecr_assets;
const stack = new cdk.Stack(new cdk.App(), "Pictures");
const settings = { directory: "image", buildArgs: { MODE: "lean" }, platform: Platform.LINUX_ARM64 };
new cdk.aws_sqs.Queue(stack, "Queue");
new cdk.CfnOutput(stack, "Uri", { value: new DockerImageAsset(stack, "Image", settings).imageUri });
"""

SHOP = "platform/aws.stack/shop"

SERVICE = """\
Parameters:
  Image: { Type: String }
  Label: { Type: String }
Resources:
  Cluster:
    Type: AWS::ECS::Cluster
    Properties: { ClusterName: !Ref AWS::StackName }
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: !Ref AWS::StackName
      ContainerDefinitions:
        - Name: web
          Image: !Ref Image
          Memory: 128
          Environment: [{ Name: LABEL, Value: !Ref Label }]
  Web:
    Type: AWS::ECS::Service
    Properties:
      Cluster: !Ref Cluster
      ServiceName: web
      TaskDefinition: !Ref Task
      DesiredCount: 1
"""


def aws(service: str) -> BaseClient:
    return boto3.client(service, endpoint_url=ENDPOINT, region_name="us-east-1")


class Project(support.Project):
    """All cases share one server, so each has a name of its own."""

    numbers = count()

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.env |= {name: os.environ[name] for name in PASSED_ON}
        self.name = f"case{next(self.numbers)}"
        self.stack = f"{self.name}-shop"

    def declare(self, sections: str) -> None:
        self.write("platform.yaml", f"version: 1\nname: {self.name}\n{sections}")

    def declare_shop(self, template: str, more: str = "") -> None:
        self.write("shop.yaml", template)
        self.declare(f"stacks:\n  shop:\n    template: shop.yaml\n{more}")


def describe(stack: str) -> dict[str, Any]:
    return aws("cloudformation").describe_stacks(StackName=stack)["Stacks"][0]


def events(stack: str) -> list[Any]:
    reply = aws("cloudformation").describe_stack_events(StackName=stack)
    return list(reply["StackEvents"])


def live_stacks() -> set[str]:
    stacks = aws("cloudformation").describe_stacks()["Stacks"]
    return {one["StackName"] for one in stacks if one["StackStatus"] != "DELETE_COMPLETE"}


def queue_url(project: Project) -> str:
    return str(aws("sqs").get_queue_url(QueueName=f"{project.stack}-orders")["QueueUrl"])


def delay(project: Project) -> str:
    reply = aws("sqs").get_queue_attributes(QueueUrl=queue_url(project), AttributeNames=["DelaySeconds"])
    return str(reply["Attributes"]["DelaySeconds"])


def take_name(project: Project) -> tuple[str, str]:
    """Makes a parameter by hand, and gives its name and a template that clashes."""
    name = f"/{project.name}/taken"
    aws("ssm").put_parameter(Name=name, Type="String", Value="theirs")
    return name, QUEUE + CLASH.replace("NAME", name)


def push(repository: str, tag: str) -> str:
    manifest = json.dumps({"schemaVersion": 2, "annotations": {"tag": tag}})
    reply = aws("ecr").put_image(repositoryName=repository, imageTag=tag, imageManifest=manifest)
    return str(reply["image"]["imageId"]["imageDigest"])


def service(project: Project) -> dict[str, Any]:
    reply = aws("ecs").describe_services(cluster=project.stack, services=["web"])
    return reply["services"][0]


def running(project: Project) -> tuple[str, str]:
    """The digest and the label of the service's container."""
    name = service(project)["taskDefinition"]
    task = aws("ecs").describe_task_definition(taskDefinition=name)["taskDefinition"]
    container = task["containerDefinitions"][0]
    return container["image"].partition("@")[2], container["environment"][0]["value"]


def deploy_service(project: Project) -> str:
    aws("ecr").create_repository(repositoryName=project.name)
    digest = push(project.name, "v1")
    project.declare_shop(
        SERVICE,
        "    parameters: { Image: '${images.web.uri}', Label: one }\n"
        f"images:\n  web: {{ repository: {project.name}, tag: v1 }}\n",
    )
    project.converge()
    return digest


def declare_bootstrap(project: Project, more: str = "") -> None:
    cdk = Path(os.environ["NODE_PATH"]) / "aws-cdk" / "bin" / "cdk"
    command = ["node", str(cdk), "bootstrap", "--show-template", "--no-notices"]
    project.write("bootstrap.yaml", finish(project.launch(command)))
    project.declare(f"aws:\n  bootstrap:\n    template: bootstrap.yaml\n{more}")


def create(project: Project) -> None:
    project.declare_shop(QUEUE)
    project.run("plan", 2)
    expect(project.stack in live_stacks(), False)
    project.converge()
    expect((describe(project.stack)["StackStatus"], delay(project)), ("CREATE_COMPLETE", "1"))


def no_op(project: Project) -> None:
    project.declare_shop(QUEUE)
    project.converge()
    before = len(events(project.stack))
    project.write("shop.yaml", "# Reformatted.\n" + QUEUE.replace("{ ", "{   "))
    project.run("apply", says="no changes")
    expect(len(events(project.stack)), before)


def update(project: Project) -> None:
    project.declare_shop(QUEUE)
    project.converge()
    project.declare_shop(QUEUE, "    parameters: { Delay: 5 }\n    tags: { team: a }\n")
    project.converge()
    stack = describe(project.stack)
    expect((stack["StackStatus"], delay(project)), ("UPDATE_COMPLETE", "5"))
    expect({"Key": "team", "Value": "a"} in stack["Tags"], True)


def failed_update(project: Project) -> None:
    project.declare_shop(QUEUE)
    project.converge()
    name, clashing = take_name(project)
    project.write("shop.yaml", clashing)
    project.run("apply --yes", 1, says="Clash (AWS::SSM::Parameter) failed")
    expect(describe(project.stack)["StackStatus"], "UPDATE_ROLLBACK_COMPLETE")
    project.run("plan", 2)
    aws("ssm").delete_parameter(Name=name)
    project.converge()
    expect(aws("ssm").get_parameter(Name=name)["Parameter"]["Value"], "ours")


def failed_create_and_retry(project: Project) -> None:
    name, clashing = take_name(project)
    project.declare_shop(clashing)
    project.run("apply --yes", 1, says="Clash (AWS::SSM::Parameter) failed")
    expect(describe(project.stack)["StackStatus"], "ROLLBACK_COMPLETE")
    aws("ssm").delete_parameter(Name=name)
    project.converge()
    expect(describe(project.stack)["StackStatus"], "CREATE_COMPLETE")


def rollback(project: Project) -> None:
    first = deploy_service(project)
    second = push(project.name, "v2")
    project.edit("platform.yaml", "tag: v1", "tag: v2")
    project.converge()
    expect(running(project), (second, "one"))
    tags = describe(project.stack)["Tags"]

    project.edit("platform.yaml", "Label: one", "Label: two")
    project.run("rollback platform --yes")
    expect((running(project), describe(project.stack)["Tags"]), ((first, "one"), tags))
    newest = json.loads(project.run("releases platform --format json"))["releases"][0]
    recorded = newest["running"]["platform/aws.stack/shop"]
    expect(recorded["images"]["parameters.Image"]["tag"], "v1")
    expect(recorded["task_definitions"], [service(project)["taskDefinition"]])

    project.run("apply --yes", says="by a rollback to release 1")
    expect(running(project), (first, "two"))
    project.run("rollback platform --release")
    project.run("apply --code-only --yes")
    expect(running(project), (second, "two"))


def restart(project: Project) -> None:
    digest = deploy_service(project)
    before = service(project)["deployments"][0]["id"], len(events(project.stack))
    project.run("restart platform shop --yes")
    expect(service(project)["deployments"][0]["id"] == before[0], False)
    expect((running(project), len(events(project.stack))), ((digest, "one"), before[1]))


def drift_repair(project: Project) -> None:
    project.declare_shop(QUEUE + LINK, "    parameters: { Delay: 7 }\n")
    project.converge()
    project.run("drift platform")
    link = aws("ssm").get_parameter(Name="/drift/link")["Parameter"]["Value"]
    aws("sqs").delete_queue(QueueUrl=queue_url(project))
    project.run("drift platform", 2, says="deleted  Queue")
    project.run("drift repair platform --yes", says="is finished")
    expect(delay(project), "7")
    expect(aws("ssm").get_parameter(Name="/drift/link")["Parameter"]["Value"], link)
    project.run("drift platform")
    project.run("plan")


def bootstrap(project: Project) -> None:
    declare_bootstrap(project, "    permissions_boundary: fence\n")
    project.run("apply --yes", 3, says="fence")
    expect("CDKToolkit" in live_stacks(), False)
    project.edit("platform.yaml", "permissions_boundary: fence", "tags: { a: b, c: '' }")
    project.converge()
    expect(describe("CDKToolkit")["Tags"], [{"Key": "a", "Value": "b"}])
    project.edit("platform.yaml", "a: b", "d: e")
    project.converge()
    expect(describe("CDKToolkit")["Tags"], [{"Key": "d", "Value": "e"}])
    project.run("destroy --all --yes --allow-data-loss")
    expect("CDKToolkit" in live_stacks(), True)


def cdk_app_and_destroy_in_reverse_order(project: Project) -> None:
    order = ["Data", "Worker", "Catalogue"]
    shutil.copytree(Path(__file__).parent / "cdk-app", project.folder / "infra")
    declare_bootstrap(project, "stacks:\n  app: { cdk: infra }\n")
    project.run("plan", 2, says="orgform synth")
    project.run("synth", says="Synthesised infra")
    project.converge()
    expect(sorted(order, key=lambda name: describe(name)["CreationTime"]), order)
    name = aws("ssm").get_parameter(Name="/catalogue/handler")["Parameter"]["Value"]
    function = aws("lambda").get_function(FunctionName=name)["Configuration"]
    expect(function["CodeSize"] > 0, True)
    expect(function["Environment"]["Variables"]["QUEUE_URL"] in aws("sqs").list_queues()["QueueUrls"], True)

    ids = {name: describe(name)["StackId"] for name in order}
    project.run("destroy --all --yes", 4)
    project.run("destroy --all --yes --allow-data-loss")
    expect(live_stacks() & {*order, "CDKToolkit"}, {"CDKToolkit"})
    ended = {name: max(one["Timestamp"] for one in events(ids[name])) for name in order}
    expect(sorted(order, key=lambda name: ended[name]), order[::-1])


def local_code_is_released_and_rolled_back(project: Project) -> None:
    aws("s3").create_bucket(Bucket=project.name)
    project.write("inner.yaml", FUNCTION.replace("NAME", project.name))
    project.write("code/index.py", "1")
    nested = "Resources:\n  Inner: { Type: AWS::CloudFormation::Stack, Properties: { TemplateURL: inner.yaml } }\n"
    project.declare_shop(nested, f"    artifact_bucket: {project.name}\n")

    def digest() -> str:
        return str(aws("lambda").get_function(FunctionName=project.name)["Configuration"]["CodeSha256"])

    project.converge()
    first = digest()
    project.write("code/index.py", "2")
    # MiniStack makes no change set for a nested stack, so orgform cannot rule out a loss in it.
    project.run(f"apply --code-only --yes --allow-data-loss={SHOP}")
    expect(digest() == first, False)
    project.run(f"rollback platform --yes --allow-data-loss={SHOP}")
    expect(digest(), first)


def an_image_is_built_for_ecr_with_a_login_of_its_own(project: Project) -> None:
    aside = support.scratch(project.cleanup)
    project.env |= support.recording_docker(aside)
    theirs = json.dumps({"credsStore": "desktop", "auths": {"ghcr.io": {}}})
    project.write(".docker/config.json", theirs)
    project.write("app/Dockerfile", "FROM scratch")
    project.declare(f"images:\n  web: {{ repository: {project.name}, build: app }}\n")
    project.run("apply --yes", 3, says="ECR has no repository")
    aws("ecr").create_repository(repositoryName=project.name)
    project.converge()
    (image,) = aws("ecr").describe_images(repositoryName=project.name)["imageDetails"]
    host, _, rest = project.output("platform", "images.web.uri").partition("/")
    expect(rest, f"{project.name}@{image['imageDigest']}")
    (call,) = support.docker_calls(aside)
    expect(base64.b64decode(call["settings"]["auths"][host]["auth"]).startswith(b"AWS:"), True)
    expect((set(call["settings"]["auths"]), call["settings"]["credHelpers"]), ({host, "ghcr.io"}, {host: ""}))
    expect((Path(call["folder"]).exists(), (project.folder / ".docker/config.json").read_text()), (False, theirs))


def a_cdk_apps_docker_asset_is_built(project: Project) -> None:
    aside = support.scratch(project.cleanup)
    project.write("infra/cdk.json", '{"app": "node app.js"}')
    project.write("infra/app.js", DOCKER_ASSET)
    project.write("infra/image/Dockerfile", "FROM scratch")
    declare_bootstrap(project, "stacks:\n  app: { cdk: infra }\n")
    project.run("synth")
    project.env |= support.recording_docker(aside)
    project.converge()
    (call,) = support.docker_calls(aside)
    expect({"--build-arg=MODE=lean", "--platform=linux/arm64"} - {*call["args"]}, set())
    repository, _, tag = describe("Pictures")["Outputs"][0]["OutputValue"].partition("/")[2].partition(":")
    expect(len(aws("ecr").describe_images(repositoryName=repository, imageIds=[{"imageTag": tag}])["imageDetails"]), 1)


def a_stack_goes_into_the_account_that_another_names(project: Project) -> None:
    """MiniStack's CloudFormation makes no account, so the stack only passes on the id of one."""
    project.write("shop.yaml", QUEUE)
    project.write("account.yaml", QUEUE + "Outputs: { Id: { Value: '210987654321' } }\n")
    project.declare("")
    project.write(
        "orgs/acme.yaml",
        "aws: { role: 'arn:aws:iam::${stacks.account.outputs.Id}:role/OrganizationAccountAccessRole' }\n"
        "stacks: { account: { template: ../account.yaml }, shop: { template: ../shop.yaml } }\n",
    )
    project.converge()
    own = {name for name in live_stacks() if name.startswith(f"{project.name}-")}
    expect(own, {f"{project.name}-acme-account"})
    role = "arn:aws:iam::210987654321:role/OrganizationAccountAccessRole"
    keys = aws("sts").assume_role(RoleArn=role, RoleSessionName="judge")["Credentials"]
    session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"], "us-east-1")
    theirs = session.client("cloudformation", endpoint_url=ENDPOINT).describe_stacks()["Stacks"]
    expect([one["StackName"] for one in theirs], [f"{project.name}-acme-shop"])


def a_queue_is_imported_and_made_again(project: Project) -> None:
    url = aws("sqs").create_queue(QueueName=f"{project.stack}-orders", Attributes={"DelaySeconds": "1"})["QueueUrl"]
    aws("sqs").send_message(QueueUrl=url, MessageBody="kept", DelaySeconds=0)

    def messages() -> list[str]:
        reply = aws("sqs").receive_message(QueueUrl=queue_url(project), VisibilityTimeout=0)
        return [one["Body"] for one in reply.get("Messages", [])]

    retained = QUEUE.replace("    Properties:", "    DeletionPolicy: Retain\n    Properties:")
    project.declare_shop(retained, f"    import: {{ Queue: {{ QueueUrl: '{url}' }} }}\n")
    project.run("apply --yes", 3, says="--adopt")
    project.converge("--adopt")
    listed = aws("cloudformation").list_stack_resources(StackName=project.stack)["StackResourceSummaries"]
    expect(([one["LogicalResourceId"] for one in listed], messages()), (["Queue"], ["kept"]))
    project.run("drift repair platform --recreate Queue --yes --allow-data-loss", says="is finished")
    expect(messages(), [])
    project.run("plan")


def a_stack_has_its_policy(project: Project) -> None:
    policy = {"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "Update:Modify", "Resource": "*"}]}
    project.write("policy.json", json.dumps(policy))
    project.declare_shop(QUEUE, "    stack_policy: policy.json\n")
    project.converge()
    expect(json.loads(aws("cloudformation").get_stack_policy(StackName=project.stack)["StackPolicyBody"]), policy)


CASES: list[Callable[[Project], None]] = [
    create,
    no_op,
    update,
    failed_update,
    failed_create_and_retry,
    rollback,
    restart,
    drift_repair,
    bootstrap,
    cdk_app_and_destroy_in_reverse_order,
    local_code_is_released_and_rolled_back,
    an_image_is_built_for_ecr_with_a_login_of_its_own,
    a_cdk_apps_docker_asset_is_built,
    a_stack_goes_into_the_account_that_another_names,
    a_queue_is_imported_and_made_again,
    a_stack_has_its_policy,
]


if __name__ == "__main__":
    named = {case.__name__: case for case in CASES}
    tally = Tally()
    tally.each([named[name] for name in sys.argv[1:] or named], Project)
    tally.close()
