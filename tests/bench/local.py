"""Commands and jobs on this computer."""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from bench.measure import FARFIT, TOOLS, Shell, compare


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
    for jobs in (1000, 10_000):
        _repeat_jobs(home / "state/ledger.sqlite", jobs)
        commands = [["ls"], ["ls", "--all"], ["ls", "--all", "--json"], ["status", "project/train"], ["--help"]]
        contenders = {" ".join(["farfit", *words]): partial(shell.run, FARFIT, *words) for words in commands}
        compare(f"With {jobs} jobs recorded", 21, contenders)


def _repeat_jobs(path: Path, total: int) -> None:
    """Copies the record of a job that really ran."""
    with closing(sqlite3.connect(path)) as ledger, ledger:
        (have,) = ledger.execute("SELECT count(*) FROM jobs").fetchone()
        ledger.executemany(
            "INSERT INTO jobs (id, name, tag, active, record)"
            " SELECT :id, name, tag, 0, json_set(record, '$.id', :id) FROM jobs WHERE seq = 1",
            [{"id": f"train-{number:08}"} for number in range(have, total)],
        )
