"""The Python module: its import, and the means to time its calls beside those of Rust."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

from bench.measure import FARFIT, Sample

ROUNDS = 51
TWIN = FARFIT.with_name("bench-twin")
TIMED_IMPORT = "import time; began = time.perf_counter(); import farfit; print(time.perf_counter() - began)"


def importing(project: Path) -> None:
    with installed(project, {}) as site:
        times = [float(subprocess.check_output([sys.executable, "-c", TIMED_IMPORT], cwd=site)) for _ in range(ROUNDS)]
    print(f"import farfit (median of {ROUNDS}) {statistics.median(times) * 1000:9.2f} ms")


@contextmanager
def installed(project: Path, variables: Mapping[str, str]) -> Iterator[Path]:
    """This process can import the module from the folder that is yielded, and works in the project."""
    site = project.with_name("site")
    (site / "farfit").mkdir(parents=True)
    shutil.copy(FARFIT.with_name("libpython_module.so"), site / "farfit/__init__.abi3.so")
    env = {"FARFIT_HOME": str(project.with_name("home")), "PATH": f"{FARFIT.parent}:{os.environ['PATH']}", **variables}
    with patch.dict(os.environ, env), patch.object(sys, "path", [str(site), *sys.path]), chdir(project):
        yield site


@contextmanager
def running(*command: object) -> Iterator[Callable[[str], Sample]]:
    """A process that makes the call that each line names, and answers with the seconds that it took."""
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True) as process:

        def call(name: str) -> Sample:
            assert process.stdout
            print(name, file=process.stdin, flush=True)
            return Sample(float(process.stdout.readline()))

        yield call


def timed(call: Callable[[], object]) -> Sample:
    began = time.perf_counter()
    call()
    return Sample(time.perf_counter() - began)
