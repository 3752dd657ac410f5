"""ECR: moto's API joined to a real registry, which wants ECR's token and an existing repository."""

import base64
import json
import re
import secrets
import time

from botocore.exceptions import ClientError

from sim.aws.account import ACCOUNT, REGION
from sim.aws.calls import Call
from sim.aws.errors import JSON_1_1, AwsError
from sim.servers import AwsServer, Server
from sim.web import Reply, forward

OWN_HOST = rf"{ACCOUNT}\.dkr\.ecr\.[a-z0-9-]+\.amazonaws\.com"
REGISTRY_PATH = re.compile(r"/v2/(.+)/(manifests|blobs|tags)/(.*)")


class Ecr:
    def __init__(self, moto: AwsServer, registry: Server, address: str) -> None:
        self.address = address
        self.password = secrets.token_hex(16)
        self.manifests: dict[str, str] = {}
        """The media type of each pushed `repository:tag` and `repository@digest`."""
        self._moto = moto
        self._registry = registry
        self._token = base64.b64encode(f"AWS:{self.password}".encode()).decode()
        # One address serves every region: the one that a client last asked about is the one it pushes to.
        self._region = REGION

    def serve_api(self, call: Call) -> Reply:
        self._region = call.region
        if call.operation == "GetAuthorizationToken":
            data = {
                "authorizationToken": self._token,
                "expiresAt": time.time() + 12 * 3600,
                "proxyEndpoint": f"https://{self.address}",
            }
            return Reply(200, json.dumps({"authorizationData": [data]}).encode(), {"content-type": JSON_1_1})
        reply = forward(call.request, self._moto.address)
        reply.body = re.sub(OWN_HOST.encode(), self.address.encode(), reply.body)
        reply.headers.pop("x-amz-crc32", None)
        return reply

    def serve_registry(self, call: Call) -> Reply:
        request = call.request
        if request.headers.get("authorization") != f"Basic {self._token}":
            challenge = {"www-authenticate": f'Basic realm="https://{self.address}/",service="ecr.amazonaws.com"'}
            raise AwsError("UNAUTHORIZED", "Not Authorized", 401, challenge)
        if not (path := REGISTRY_PATH.fullmatch(request.path)):
            return forward(request, self._registry.address)
        repository, kind, reference = path.groups()
        self._require(repository)
        name = f"{repository}{'@' if ':' in reference else ':'}{reference}"
        # The registry outlives the test, so it may hold what an earlier one pushed.
        if kind == "manifests" and request.method != "PUT" and name not in self.manifests:
            raise AwsError("MANIFEST_UNKNOWN", "Requested image not found", 404)
        reply = forward(request, self._registry.address)
        if call.operation == "PutManifest" and reply.status == 201:
            digest, media_type = reply.headers["docker-content-digest"], request.headers["content-type"]
            if name not in self.manifests or ":" not in reference:
                self._tell_moto(repository, reference, digest, media_type, request.body)
            self.manifests[name] = self.manifests[f"{repository}@{digest}"] = media_type
        return reply

    def _require(self, repository: str) -> None:
        try:
            self._moto.client("ecr", self._region).describe_repositories(repositoryNames=[repository])
        except ClientError:
            message = f"The repository with name '{repository}' does not exist in the registry with id '{ACCOUNT}'"
            raise AwsError("NAME_UNKNOWN", message, 404) from None

    def _tell_moto(self, repository: str, reference: str, digest: str, media_type: str, manifest: bytes) -> None:
        """So that DescribeImages and BatchGetImage see the push."""
        try:
            self._moto.client("ecr", self._region).put_image(
                repositoryName=repository,
                imageManifest=manifest.decode(),
                imageManifestMediaType=media_type,
                imageDigest=digest,
                **({} if ":" in reference else {"imageTag": reference}),
            )
        except ClientError as error:
            if error.response["Error"]["Code"] != "ImageAlreadyExistsException":
                raise AwsError("TAG_INVALID", error.response["Error"]["Message"]) from None
