"""Sweeps, and jobs that are queued on a kept machine."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.machines import project
from bench.measure import FARFIT, Contenders, Sample, Shell, compare, end_supervisor
from bench.python import TWIN, installed, running

ROUNDS = 7
PYTHON_SWEEP = """
import sys, time
sys.path.insert(0, sys.argv[1])
import farfit
input()
began = time.perf_counter()
farfit.sweep("train.sh", grid="../grid.json", concurrency=1)
print(time.perf_counter() - began, flush=True)
"""


def sweep(folder: Path) -> None:
    (folder / "train.sh").write_text("")
    shell, grid = Shell(folder, {}), folder.with_name("grid.json")

    def in_rust() -> Sample:
        with running(TWIN) as rust:
            return rust("sweep")

    def in_python() -> Sample:
        with running(sys.executable, "-c", PYTHON_SWEEP, site) as python:
            return python("sweep")

    def afresh(record: Callable[[], Sample]) -> Sample:
        sample = record()
        end_supervisor()
        shutil.rmtree(folder.with_name("home") / "state", ignore_errors=True)
        return sample

    command = partial(shell.run, FARFIT, "fit", "train.sh", "--experiment-config", grid, "--concurrency=1", "--detach")
    ways: Contenders = {"The command": command, "Rust": in_rust, "Python": in_python}
    with installed(folder, {}) as site:
        for jobs in 1000, 10_000:
            grid.write_text(json.dumps({"lr": [10**-power for power in range(10)], "seed": list(range(jobs // 10))}))
            compare(
                f"Recording a sweep of {jobs} jobs", ROUNDS, {name: partial(afresh, way) for name, way in ways.items()}
            )


def queue(folder: Path) -> None:
    print(f"From `fit --on` to the first line on the terminal (median and worst of {ROUNDS})")
    with project(folder, "print('first')") as (_, shell):
        for provider in "gcp-gpu", "gcp-tpu":
            shell.run(FARFIT, "accelerator", "up", provider, "-p", provider)
            command, seconds = [str(FARFIT), "fit", "train.py", "--on", provider], []
            for _ in range(ROUNDS):
                began = time.perf_counter()
                env = {**os.environ, **shell.env}
                with subprocess.Popen(
                    command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                ) as fit:
                    assert fit.stdout and fit.stdout.readline() == b"first\n"
                    seconds.append(time.perf_counter() - began)
            print(f"  {provider:32}{statistics.median(seconds):6.2f} s {max(seconds):6.2f} s", flush=True)
            shell.run(FARFIT, "accelerator", "down", provider)
