"""Real servers as child processes on free loopback ports."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim import tools
from sim.aws import account
from sim.wait import wait_until
from sim.web import Request, forward


@dataclass(frozen=True)
class Server:
    address: str

    @property
    def url(self) -> str:
        return f"http://{self.address}"


class AwsServer(Server):
    """MinIO or moto, reached directly: nothing is recorded and no fault applies."""

    @property
    def env(self) -> dict[str, str]:
        return account.client_env(self.url)

    def client(self, service: str, region: str = account.REGION) -> Any:
        return account.shared_client(self.url, service, region)


@contextmanager
def minio(folder: Path) -> Iterator[AwsServer]:
    server = AwsServer(f"127.0.0.1:{_free_port()}")
    command = [tools.minio_program(), "server", "--quiet", "--address", server.address]
    command += ["--certs-dir", str(folder / "certs"), str(folder / "data")]
    env = {
        "MINIO_ROOT_USER": account.ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": account.SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
    }
    with _running(command, env, folder, server, "/minio/health/cluster"):
        yield server


@contextmanager
def moto(folder: Path) -> Iterator[AwsServer]:
    port = _free_port()
    server = AwsServer(f"127.0.0.1:{port}")
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    env = {"MOTO_EC2_LOAD_DEFAULT_AMIS": "false", "AWS_EC2_METADATA_DISABLED": "true"}
    with _running(command, env, folder, server, "/moto-api/data.json"):
        yield server


@contextmanager
def registry(folder: Path) -> Iterator[Server]:
    server = Server(f"127.0.0.1:{_free_port()}")
    config = folder / "config.yml"
    config.write_text(
        "version: 0.1\n"
        f"storage: {{filesystem: {{rootdirectory: '{folder / 'data'}'}}}}\n"
        f"http: {{addr: '{server.address}', relativeurls: true}}\n"
    )
    with _running([tools.debian_program("docker-registry"), "serve", str(config)], {}, folder, server, "/v2/"):
        yield server


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def _running(
    command: Sequence[str], env: Mapping[str, str], folder: Path, server: Server, health_path: str
) -> Iterator[None]:
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env={**os.environ, **env}, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
        )

    def ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} exited with {process.returncode}:\n{log.read_text()}")
        try:
            return forward(Request("GET", health_path), server.address).status == 200
        except ConnectionError:
            return False

    try:
        wait_until(ready, f"{command[0]} to answer (see {log})")
        yield
    finally:
        # Their data is thrown away, so a graceful shutdown would only cost time.
        process.kill()
        process.wait()
