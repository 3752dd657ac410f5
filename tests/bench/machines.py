"""A job's delays on a simulated Google machine, which shares this computer's clock."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NoReturn

from bench.measure import FARFIT, Sample, Shell, compare, end_supervisor
from sim.gcp.cloud import Gcp

ROUNDS = 7
SCRIPT = """
import random, time
for _ in range(6):
    print(time.time())
    time.sleep(random.random())
open("/opt/ml/model/weights", "w").write("w")
print(time.time())
"""
CLIENT_SUBMIT = """
import os, sys, uuid
from googleapiclient.discovery import build

endpoint, project, bucket = sys.argv[1:]
def service(name, path):
    return build(name, "v1", client_options={"api_endpoint": endpoint.format(service=name) + path})

name, zone = f"peer-{uuid.uuid4().hex[:8]}", "us-central1-a"
upload = service("storage", "/storage/v1/").objects().insert(bucket=bucket, name=name, media_body="train.py")
upload.uri = endpoint.format(service="storage") + "/upload/" + upload.uri.partition("/upload/")[2]
upload.execute()
image = "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64"
service("compute", "/compute/v1/").instances().insert(project=project, zone=zone, body={
    "name": name, "machineType": f"zones/{zone}/machineTypes/n2-standard-4", "networkInterfaces": [{}],
    "disks": [{"boot": True, "autoDelete": True, "initializeParams": {"sourceImage": image}}],
}).execute()
"""


def _unused() -> NoReturn:
    raise RuntimeError("these benchmarks use no containers")


@contextmanager
def project(folder: Path, script: str = SCRIPT) -> Iterator[tuple[Gcp, Shell]]:
    (folder / "train.py").write_text(script)
    (cloud := folder.with_name("cloud")).mkdir()
    with closing(Gcp(cloud, _unused, _unused)) as gcp:
        yield gcp, Shell(folder, {**gcp.env, "FARFIT_HOME": str(folder.with_name("home"))})


def _one_job(gcp: Gcp, shell: Shell, flags: list[str], create: str) -> dict[str, list[float]]:
    # A real machine takes far longer to boot than this code takes to upload.
    booting, first_call = gcp.hold(create), len(gcp.calls)
    command = [str(FARFIT), "fit", "train.py", "--out=../out", "--overwrite", *flags]
    env = {**os.environ, **shell.env}
    with subprocess.Popen(command, cwd=shell.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as fit:
        assert fit.stdout and fit.stderr
        next(line for line in fit.stderr if b"submitted" in line)
        booting.release()
        lines = [(float(line), time.time()) for line in fit.stdout]
    if fit.returncode:
        raise RuntimeError(f"{command} failed")
    calls = gcp.calls[first_call:]
    workers = gcp.tpu.nodes.history[-1].workers if "tpu" in create else [gcp.compute.vms.history[-1].guest]
    assert workers[0]
    delete = next(call for call in calls if call.operation == create.rpartition(".")[0] + ".delete")
    return {
        "boot script to the first line": [lines[0][0] - workers[0].machine.script_started],
        "a line to the terminal": [shown - printed for printed, shown in lines],
        "exit to the delete request": [delete.time - lines[-1][0]],
    }


def delays(folder: Path) -> None:
    with project(folder) as (gcp, shell):
        for provider, create in [("gcp-gpu", "compute.instances.insert"), ("gcp-tpu", "tpu.nodes.create")]:
            samples: dict[str, list[float]] = defaultdict(list)
            for _ in range(ROUNDS):
                for name, seconds in _one_job(gcp, shell, ["-p", provider], create).items():
                    samples[name] += seconds
            print(f"A job on {provider} (median and worst of {ROUNDS} jobs)")
            for name, seconds in samples.items():
                print(f"  {name:32}{statistics.median(seconds):6.2f} s {max(seconds):6.2f} s", flush=True)


def submit(folder: Path) -> None:
    with project(folder) as (gcp, shell):
        simulating: list[float] = []
        gcp.hold("compute.instances.insert")

        def fit() -> Sample:
            began = time.process_time()
            sample = shell.run(FARFIT, "fit", "train.py", "-p", "gcp-gpu", "--nogpu", "--detach")
            simulating.append(time.process_time() - began)
            end_supervisor()
            shutil.rmtree(folder.with_name("home") / "state")
            return sample

        fit()
        (bucket,) = gcp.buckets
        contenders = {
            "farfit fit --detach": fit,
            "Google's Python client": lambda: shell.run(
                sys.executable, "-c", CLIENT_SUBMIT, gcp.endpoint, gcp.project, bucket
            ),
        }
        compare("Submitting one file to the Compute Engine simulator", ROUNDS, contenders)
        print(f"  the simulator's own CPU time for farfit's calls {statistics.median(simulating) * 1000:.1f} ms")
