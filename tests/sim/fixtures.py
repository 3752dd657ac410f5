"""The pytest plugin. Servers last for the session; `aws` is a fresh account for each test."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from typing import TypeVar

import pytest

from sim import servers
from sim.aws.cloud import Aws
from sim.aws.imds import Imds
from sim.docker import Docker, isolated_docker
from sim.podman import Podman, isolated_podman
from sim.servers import AwsServer, Server
from sim.tools import MissingToolError

T = TypeVar("T")


def _or_skip(resource: AbstractContextManager[T]) -> Iterator[T]:
    try:
        with resource as value:
            yield value
    except MissingToolError as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[AwsServer]:
    folder = tmp_path_factory.mktemp("minio")
    yield from _or_skip(servers.minio(folder))
    shutil.rmtree(folder / "data")


@pytest.fixture(scope="session")
def moto(tmp_path_factory: pytest.TempPathFactory) -> Iterator[AwsServer]:
    yield from _or_skip(servers.moto(tmp_path_factory.mktemp("moto")))


@pytest.fixture(scope="session")
def podman() -> Iterator[Podman]:
    yield from _or_skip(isolated_podman())


@pytest.fixture(scope="session")
def docker() -> Iterator[Docker]:
    yield from _or_skip(isolated_docker())


@pytest.fixture(scope="session")
def registry(tmp_path_factory: pytest.TempPathFactory, podman: Podman) -> Iterator[Server]:
    folder = tmp_path_factory.mktemp("registry")
    for server in _or_skip(servers.registry(folder)):
        podman.allow_plain_http(server.address)
        yield server
    shutil.rmtree(folder / "data", ignore_errors=True)


@pytest.fixture
def aws(
    minio: AwsServer, moto: AwsServer, registry: Server, podman: Podman, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Aws]:
    with closing(Aws(minio, moto, registry, podman, tmp_path_factory.mktemp("aws"))) as cloud:
        yield cloud
    if cloud.bugs:
        pytest.fail("the simulator itself failed:\n" + "\n".join(cloud.bugs), pytrace=False)


@pytest.fixture
def imds(aws: Aws) -> Iterator[Imds]:
    with closing(Imds(aws)) as service:
        yield service
