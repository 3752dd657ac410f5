"""Each feature that needs no cloud, through the command, Rust and Python, at one size and at ten times it."""

import importlib
import random
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.aws import RCLONE
from bench.local import repeat_jobs
from bench.measure import FARFIT, Sample, Shell, compare
from bench.python import TWIN, installed, running, timed
from bench.staging import make_modules

ROUNDS = 7
SCRIPT = 'cat "$FARFIT_INPUT_MADE/log"; cp -r "$FARFIT_INPUT_MADE/outputs/." "$FARFIT_OUTPUT_DIR"'


def run(project: Path) -> None:
    # The user's own credentials and login profile stay out of it.
    (user := project.with_name("user")).mkdir()
    with installed(project, {"HOME": str(user)}):
        for scale in 1, 10:
            _make_inputs(project, scale)
            _each_feature(project, scale)


def _make_inputs(project: Path, scale: int) -> None:
    """The outputs are of mixed sizes, 100 KiB on average, and incompressible."""
    noise, made = random.Random(scale), project.with_name("made")
    (made / "outputs").mkdir(parents=True, exist_ok=True)
    for number in range(100 * scale):
        (made / f"outputs/{number}.bin").write_bytes(noise.randbytes(int(noise.expovariate(1 / (100 << 10)))))
    rows = "".join(f"{step},{noise.random()},{noise.random()}\n" for step in range(100_000 * scale))
    (made / "outputs/metrics.csv").write_text(f"step,loss,accuracy\n{rows}")
    (made / "log").write_text(rows)
    (project / "train.sh").write_text("echo done; echo weights > model\n")
    make_modules(project, 100 * scale)


def _each_feature(project: Path, scale: int) -> None:
    farfit, shell, copy = importlib.import_module("farfit"), Shell(project, {}), project.with_name("copy")
    job = farfit.fit(command=SCRIPT, name="first", input={"made": "../made"}).wait(check=True)
    files, rows, jobs = f"{100 * scale} files", f"{100_000 * scale} lines", f"{10_000 * scale} jobs"
    outputs, rclone = "../made/outputs", partial(shell.run, RCLONE, "--config=")

    def forget_copy() -> None:
        shutil.rmtree(copy, ignore_errors=True)

    with running(TWIN) as rust:

        def measure(
            name: str,
            size: str,
            words: str,
            python: Callable[[], object],
            peer: str = "",
            after: Callable[[], None] = lambda: None,
        ) -> None:
            def then(call: Callable[[], Sample]) -> Sample:
                sample = call()
                after()
                return sample

            ways: dict[str, Callable[[], Sample]] = {
                "The command": partial(shell.run, FARFIT, *words.split()),
                "Rust": partial(rust, name),
                "Python": partial(timed, python),
                **({"rclone": partial(rclone, *peer.split())} if peer else {}),
            }
            compare(f"`{name}`, {size}", ROUNDS, {way: partial(then, call) for way, call in ways.items()})

        def fit() -> object:
            return farfit.fit("train.sh").wait().fetch(copy)

        measure("fit and fetch", files, "fit train.sh --out ../copy", fit, after=forget_copy)
        measure("dry_run", files, "fit train.sh --dry-run", partial(farfit.dry_run, "train.sh"))
        measure("logs", rows, "logs first", job.logs)
        measure("metrics", rows, "metrics first", job.metrics)
        copying = f"copy {outputs} ../copy"
        measure("fetch", files, "fetch ../copy first", partial(job.fetch, copy), copying, forget_copy)
        measure("storage.ls", files, f"storage ls {outputs}", partial(farfit.storage.ls, outputs), f"lsl {outputs}")
        plain = partial(farfit.storage.copy, outputs, copy)
        measure("storage.copy", files, f"storage cp {outputs} ../copy", plain, copying, forget_copy)
        rclone(*copying.split())
        sync = partial(farfit.storage.sync, outputs, copy)
        measure("storage.sync", files, f"storage sync {outputs} ../copy", sync, f"sync {outputs} ../copy")
        forget_copy()
        measure("offers", "all providers", "offers", farfit.offers)

        repeat_jobs(project.with_name("home") / "state/ledger.sqlite", 10_000 * scale)
        measure("jobs", jobs, "ls", farfit.jobs)
        measure("status", jobs, "status first", job.refresh)
        measure("all jobs", jobs, "ls --all", partial(farfit.jobs, all=True))
        measure("cost", jobs, "cost", farfit.cost)
        measure("gc", jobs, "gc --dry-run", farfit.gc)
