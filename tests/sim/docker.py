"""A Docker daemon of the tests' own, with no network but the host's."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sim import tools
from sim.podman import Podman
from sim.wait import wait_until


class Docker(Podman):
    """Its command line is Podman's, as far as the tests use it."""

    def __init__(self, installed: Path, folder: Path) -> None:
        self.program = str(installed / "usr/bin/docker")
        self.env = {"DOCKER_HOST": f"unix://{folder}/socket", "DOCKER_CONFIG": str(folder / "config")}


@contextmanager
def isolated_docker() -> Iterator[Docker]:
    installed, archive = tools.docker_folder(), tools.base_image_archive()
    # Not under pytest's folder: a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="docker-", dir="/tmp") as name:
        folder = Path(name)
        docker = Docker(installed, folder)
        (folder / "daemon.json").write_text(f'{{"deprecated-key-path": "{folder}/key.json"}}')
        command = [f"{installed}/usr/sbin/dockerd", f"--host={docker.env['DOCKER_HOST']}"]
        command += ["--bridge=none", "--iptables=false", "--default-ulimit=nofile=4096:4096"]
        command += [f"--{option}={folder}/{option}" for option in ("data-root", "exec-root", "pidfile")]
        command.append(f"--config-file={folder}/daemon.json")
        with (folder / "log").open("wb") as log:
            path = f"{installed}/usr/bin:/usr/sbin:/usr/bin"
            daemon = subprocess.Popen(command, env={"PATH": path}, stdout=log, stderr=log)
        try:
            wait_until(lambda: docker.run("version", check=False).returncode == 0, "Docker to answer")
            docker.run("import", "--change", "ENV PATH=/usr/sbin:/usr/bin:/bin", str(archive), docker.base_image)
            yield docker
        finally:
            daemon.terminate()
            daemon.wait()
            subprocess.run(["umount", folder / "exec-root/netns/default"], capture_output=True, check=False)
