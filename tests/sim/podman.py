"""A Podman with its own storage and configuration, which leaves the user's images and containers alone."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sim import tools

CONTAINERS_CONF = """\
[containers]
netns = "host"
# Podman's defaults are above what a sandbox may grant.
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
http_proxy = false
log_driver = "k8s-file"

[network]
network_config_dir = "{folder}/networks"

[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{folder}/tmp"
"""

STORAGE_CONF = """\
[storage]
driver = "overlay"
graphroot = "{folder}/images"
rootless_storage_path = "{folder}/images"
runroot = "{folder}/run"
"""


class Podman:
    base_image = "localhost/farfit-test-base:latest"

    def __init__(self, folder: Path) -> None:
        self.program = tools.debian_program("podman")
        self._registries = folder / "registries.conf"
        self._plain_http: set[str] = set()
        self._registries.touch()
        (folder / "auth.json").write_text('{"auths": {}}')
        (folder / "containers.conf").write_text(CONTAINERS_CONF.format(folder=folder))
        (folder / "storage.conf").write_text(STORAGE_CONF.format(folder=folder))
        self.env = {
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(self._registries),
            "REGISTRY_AUTH_FILE": str(folder / "auth.json"),
        }

    def run(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [self.program, *args],
            env={**os.environ, **self.env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        if check and done.returncode:
            raise RuntimeError(f"podman {' '.join(args)} exited with {done.returncode}:\n{done.stderr}")
        return done

    def spawn(self, *args: str) -> subprocess.Popen[bytes]:
        """Start podman with both of its outputs on one pipe."""
        return subprocess.Popen(
            [self.program, *args],
            env={**os.environ, **self.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def alias(self, name: str) -> None:
        """Let the base image stand in for `name`, such as the one that a Dockerfile starts from."""
        self.run("tag", self.base_image, name)

    def allow_plain_http(self, registry: str) -> None:
        self._plain_http.add(registry)
        entries = (f'[[registry]]\nlocation = "{host}"\ninsecure = true\n' for host in self._plain_http)
        self._registries.write_text("".join(entries))


@contextmanager
def isolated_podman() -> Iterator[Podman]:
    tools.debian_program("runc")
    archive = tools.base_image_archive()
    # Not under pytest's folder: Podman refuses a run root longer than 50 characters.
    folder = Path(tempfile.mkdtemp(prefix="podman-", dir="/tmp"))
    try:
        podman = Podman(folder)
        try:
            path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
            podman.run("import", "--quiet", "--change", path, str(archive), podman.base_image)
            yield podman
        finally:
            podman.run("rm", "--all", "--force", "--time=0", check=False)
            podman.run("rmi", "--all", "--force", check=False)
            # The overlay driver can leave its folder mounted on itself.
            subprocess.run(["umount", folder / "images" / "overlay"], capture_output=True, check=False)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
