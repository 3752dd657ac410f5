"""Times whole processes, taking turns so that all meet the same conditions."""

import os
import statistics
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sim.wait import wait_until

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "target/test-tools"
FARFIT = ROOT / "target/release/farfit"


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float = 0
    peak_mib: float = 0

    def __str__(self) -> str:
        # Only a whole process has these.
        usage = f"{self.cpu_seconds * 1000:9.1f} ms CPU {self.peak_mib:7.1f} MiB" if self.peak_mib else ""
        return f"{self.seconds * 1000:9.2f} ms {usage:28}"


Contenders = Mapping[str, Callable[[], Sample]]


@dataclass(frozen=True)
class Shell:
    """A working directory, and the variables that are added to this process's."""

    folder: Path
    env: Mapping[str, str]

    def run(self, *command: object) -> Sample:
        # A child starts out with its parent's peak memory, so GNU time, which is small, stands in between.
        with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as said:
            words = ["/usr/bin/time", "--format=%M", f"--output={peak.name}", *map(str, command)]
            env = {**os.environ, "FARFIT_HOME": str(self.folder.with_name("home")), **self.env}
            start = time.perf_counter()
            process = subprocess.Popen(words, cwd=self.folder, env=env, stdout=subprocess.DEVNULL, stderr=said)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                said.seek(0)
                raise RuntimeError(f"{command} failed:\n{said.read()}")
            return Sample(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024)


@contextmanager
def relay(address: str, milliseconds: int) -> Iterator[str]:
    """Another address for a server, with that round trip."""
    command = [str(FARFIT.with_name("bench-latency")), address, str(milliseconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def wait_for_supervisor() -> None:
    supervising = ["pgrep", "--exact", "--full", f"{FARFIT} supervise"]
    wait_until(lambda: subprocess.run(supervising, capture_output=True).returncode, "the supervisor to exit")


def end_supervisor() -> None:
    """Its jobs would disturb the next timing."""
    subprocess.run(["pkill", "--exact", "--full", f"{FARFIT} supervise"])
    wait_for_supervisor()


def compare(title: str, rounds: int, contenders: Contenders) -> None:
    """Prints each contender's medians, and how many times longer than the first it takes."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    order = deque(contenders)
    for _ in range(rounds):
        for name in order:
            samples[name].append(contenders[name]())
        # Whoever goes first meets the coldest caches.
        order.rotate()
    medians = [
        Sample(*(statistics.median(getattr(sample, field) for sample in own) for field in Sample.__annotations__))
        for own in samples.values()
    ]
    print(f"{title} (median of {rounds})")
    for name, median in zip(contenders, medians, strict=True):
        ratios = f"{median.seconds / medians[0].seconds:6.2f}x time"
        if median.peak_mib and medians[0].peak_mib:
            ratios += f" {median.cpu_seconds / medians[0].cpu_seconds:6.2f}x CPU"
        print(f"  {name:28}{median} {ratios if median is not medians[0] else ''}", flush=True)
