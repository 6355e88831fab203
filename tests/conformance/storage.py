"""An S3 server that checks signatures, with one bucket and its owner."""

from contextlib import ExitStack

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError
from seaweed import start_seaweed
from support import ROOT, Json, eventually, loopback

KEY, SECRET = "owner", "a-secret-for-the-storage"


class Storage:
    def __init__(self, cleanup: ExitStack, bucket: str = "backups", others: tuple[Json, ...] = ()) -> None:
        owner = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        self.url = loopback(start_seaweed(cleanup, ROOT / "target/judges/seaweedfs", [owner, *others]))
        self.bucket = bucket
        login = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
        self.client = boto3.client("s3", endpoint_url=self.url, config=Config(proxies={}), **login)
        eventually("the bucket", self.has_bucket)

    def has_bucket(self) -> bool:
        try:
            self.client.create_bucket(Bucket=self.bucket)
        except ClientError:
            return False
        return True

    def put(self, path: str, content: bytes) -> None:
        self.client.put_object(Bucket=self.bucket, Key=path.removeprefix("/"), Body=content)
