"""Commands and jobs on this computer."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from bench.measure import FARFIT, TOOLS, Contenders, Shell, compare


def run(project: Path) -> None:
    shell = Shell(project, {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(TOOLS / "wheels")})
    (project / "requirements.txt").write_text("wheel\n")
    (project / "train.py").write_text("print('done')\nopen('model', 'w').write('weights')\n")
    shell.run(FARFIT, "fit", "train.py")
    home = project.with_name("home")
    (python,) = home.glob("cache/envs/*/bin/python")
    elsewhere = project.with_name("elsewhere")
    elsewhere.mkdir()
    compare(
        "A trivial local job in a cached environment",
        31,
        {
            "python train.py": lambda: Shell(elsewhere, {}).run(python, project / "train.py"),
            "farfit fit train.py": lambda: shell.run(FARFIT, "fit", "train.py"),
        },
    )
    commands = [["ls"], ["status", "project/train"], ["--help"], ["ls", "--all"], ["cost"]]
    ours = {" ".join(["farfit", *words]): partial(shell.run, FARFIT, *words) for words in commands}
    with _peers(elsewhere) as peers:
        for jobs in (10_000, 100_000):
            repeat_jobs(home / "state/ledger.sqlite", jobs)
            compare(f"With {jobs} jobs recorded, and none for the peers", 5, {**ours, **peers})


@contextmanager
def _peers(folder: Path) -> Iterator[Contenders]:
    """With SkyPilot's server warm."""
    sky, dstack = TOOLS / "sky/bin/sky", TOOLS / "dstack/bin/dstack"
    path = f"{sky.parent}:{os.environ['PATH']}"
    shell = Shell(folder, {"HOME": str(folder), "PATH": path, "SKYPILOT_DISABLE_USAGE_COLLECTION": "1"})
    shell.run(sky, "status")
    try:
        print(f"SkyPilot's idle server: {_resident_mib(TOOLS / 'sky')} MiB (PSS)")
        yield {
            "sky status": partial(shell.run, sky, "status"),
            "sky cost-report": partial(shell.run, sky, "cost-report"),
            "sky --help": partial(shell.run, sky, "--help"),
            "dstack --help": partial(shell.run, dstack, "--help"),
        }
    finally:
        shell.run(sky, "api", "stop")


def _resident_mib(environment: Path) -> int:
    """Of the processes that have a library of that environment loaded."""
    kib = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{environment}/" in (process / "maps").read_text():
                kib += int((process / "smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return kib >> 10


def repeat_jobs(path: Path, total: int) -> None:
    """Copies the record of a job that really ran."""
    with closing(sqlite3.connect(path)) as ledger, ledger:
        (have,) = ledger.execute("SELECT count(*) FROM jobs").fetchone()
        ledger.executemany(
            "INSERT INTO jobs (id, name, tag, active, record)"
            " SELECT :id, name, tag, 0, json_set(record, '$.id', :id) FROM jobs WHERE seq = 1",
            [{"id": f"train-{number:08}"} for number in range(have, total)],
        )
