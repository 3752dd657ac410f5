"""The instance metadata service, version 2 only, of an EC2 instance in moto."""

import json
import secrets
import time

from sim.aws.cloud import Aws
from sim.aws.identity import timestamp
from sim.web import ReadBody, Reply, Request, WebServer

TOKEN = "x-aws-ec2-metadata-token"
TTL = "x-aws-ec2-metadata-token-ttl-seconds"


class Imds:
    def __init__(self, aws: Aws, instance_type: str = "g4dn.xlarge") -> None:
        self._aws = aws
        self._ec2 = aws.moto.client("ec2")
        launched = self._ec2.run_instances(ImageId="ami-12345678", InstanceType=instance_type, MinCount=1, MaxCount=1)
        self._instance = launched["Instances"][0]
        self._tokens: dict[str, float] = {}
        self._server = WebServer(self._handle, aws.bugs)
        self.instance_id: str = self._instance["InstanceId"]
        self.instance_type = instance_type
        self.zone: str = self._instance["Placement"]["AvailabilityZone"]
        self.requests: list[Request] = []
        self.url = self._server.url
        self.env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url, "AWS_EC2_METADATA_DISABLED": "false"}

    @property
    def state(self) -> str:
        """The instance's state in EC2: `running`, `stopped` or `terminated`."""
        found = self._ec2.describe_instances(InstanceIds=[self.instance_id])
        return str(found["Reservations"][0]["Instances"][0]["State"]["Name"])

    def close(self) -> None:
        self._server.close()

    def _handle(self, request: Request, read_body: ReadBody) -> Reply:
        request.body = read_body(None)
        self.requests.append(request)
        if request.path == "/latest/api/token":
            return self._issue_token(request)
        if self._tokens.get(request.headers.get(TOKEN, ""), 0) < time.monotonic():
            return Reply(401)
        if request.method not in ("GET", "HEAD"):
            return Reply(405)
        if (value := self._value(request.path.rstrip("/"))) is None:
            return Reply(404)
        return Reply(200, value.encode(), {"content-type": "text/plain"})

    def _issue_token(self, request: Request) -> Reply:
        if request.method != "PUT":
            return Reply(405)
        ttl = request.headers.get(TTL, "")
        if not ttl.isdecimal() or not 1 <= int(ttl) <= 21600:
            return Reply(400)
        token = secrets.token_urlsafe(32)
        self._tokens[token] = time.monotonic() + int(ttl)
        return Reply(200, token.encode(), {"content-type": "text/plain", TTL: ttl})

    def _value(self, path: str) -> str | None:
        aws = self._aws
        if path == f"/latest/meta-data/iam/security-credentials/{aws.role_name}":
            head = {"Code": "Success", "Type": "AWS-HMAC", "LastUpdated": timestamp(time.time())}
            return json.dumps(head | aws.identity.machine_credentials(aws.role_arn))
        document = {
            "accountId": aws.account,
            "architecture": "x86_64",
            "availabilityZone": self.zone,
            "imageId": self._instance["ImageId"],
            "instanceId": self.instance_id,
            "instanceType": self.instance_type,
            "pendingTime": timestamp(self._instance["LaunchTime"].timestamp()),
            "privateIp": self._instance["PrivateIpAddress"],
            "region": aws.region,
            "version": "2017-09-30",
        }
        return {
            "/latest/dynamic/instance-identity/document": json.dumps(document, indent=2),
            "/latest/meta-data/ami-id": self._instance["ImageId"],
            "/latest/meta-data/iam/security-credentials": aws.role_name,
            "/latest/meta-data/instance-id": self.instance_id,
            "/latest/meta-data/instance-life-cycle": "on-demand",
            "/latest/meta-data/instance-type": self.instance_type,
            "/latest/meta-data/placement/availability-zone": self.zone,
            "/latest/meta-data/placement/region": aws.region,
        }.get(path)
