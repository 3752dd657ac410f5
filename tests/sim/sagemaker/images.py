"""From a job's TrainingImage to an image that Podman has."""

import re

from sim.aws.ecr import OWN_HOST
from sim.aws.errors import invalid
from sim.sagemaker.failure import JobError
from sim.sagemaker.platform import Platform

ECR_HOST = re.compile(r"\d{12}\.dkr\.ecr\.([a-z0-9-]+)\.amazonaws\.com")
PREBUILT = re.compile(r"763104351884\.[^/]+/(pytorch|tensorflow)-training:\d+(\.\d+)+-(cpu|gpu)-py3\d+(-[\w.-]+)?")


def check_image(platform: Platform, image: str, region: str) -> None:
    """The checks made when a job is created."""
    host, _, name = image.partition("/")
    ecr = ECR_HOST.fullmatch(host)
    if not ecr and host != platform.ecr.address:
        raise invalid(
            "TrainingImageConfig with TrainingRepositoryAccessMode set to VPC must be provided when using a training "
            "image from a private Docker registry."
        )
    if ecr and ecr[1] != region:
        raise invalid(f"Invalid DNS suffix or region for training image {image}: it must be in {region}.")
    media_type = platform.ecr.manifests.get(_reference(name), "")
    if ".oci." in media_type:
        raise invalid(f"Unsupported manifest media type {media_type} for image {image}.")


def pull(platform: Platform, image: str) -> str:
    if PREBUILT.fullmatch(image):
        return platform.podman.base_image
    host, _, name = image.partition("/")
    ecr = platform.ecr
    if (host == ecr.address or re.fullmatch(OWN_HOST, host)) and _reference(name) in ecr.manifests:
        pulled = platform.podman.run("pull", "-q", f"--creds=AWS:{ecr.password}", f"{ecr.address}/{name}", check=False)
        if pulled.returncode:
            raise JobError(f"ClientError: Cannot pull {image}: {pulled.stderr}")
        return pulled.stdout.strip()
    raise JobError(f"ClientError: API error (404): manifest for {image} not found: Requested image not found")


def _reference(name: str) -> str:
    """As the registry knows it: a digest wins over a tag, and the default tag is `latest`."""
    tagged, _, digest = name.partition("@")
    repository, _, tag = tagged.partition(":")
    return f"{repository}@{digest}" if digest else f"{repository}:{tag or 'latest'}"
