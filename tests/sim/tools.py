"""Finding the programs and files that the servers need."""

import shutil
from pathlib import Path

PREPARED = Path(__file__).resolve().parents[2] / "target" / "test-tools"


class MissingToolError(Exception):
    """Something is not installed. The message says how to get it."""


def debian_program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise MissingToolError(f"{name} is missing: apt-get install {name}")


def minio_program() -> str:
    if path := shutil.which("minio", path=PREPARED / "minio" / "bin") or shutil.which("minio"):
        return path
    raise MissingToolError("MinIO is missing: install micromamba and run tests/setup/aws.sh")


def base_image_archive() -> Path:
    if (path := PREPARED / "base-image.tar").exists():
        return path
    raise MissingToolError("the base image is missing: apt-get install debootstrap and run tests/setup/aws.sh as root")


def docker_folder() -> Path:
    if (PREPARED / "docker" / ".ready").exists():
        return PREPARED / "docker"
    raise MissingToolError("Docker is missing: run tests/setup/aws.sh as root, on Debian")
