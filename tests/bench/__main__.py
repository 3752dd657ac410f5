import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

GROUPS = {
    "python": "python.importing",
    "features": "features.run",
    "embedded-submit": "interfaces.submit",
    "embedded-transfer": "interfaces.transfer",
    "local": "local.run",
    "sweep": "queues.sweep",
    "submit": "aws.submit",
    "google": "machines.submit",
    "staging": "staging.small_files",
    "staging-large": "staging.many_files",
    "tree": "staging.source_tree",
    "transfer": "transfer.usual",
    "transfer-large": "transfer.large",
    "slurm": "slurm.run",
    "machines": "machines.delays",
    "queue": "queues.queue",
    "replacement": "recovery.replacement",
    "many": "recovery.many",
    "checkpoint": "recovery.checkpoint",
}

names = sys.argv[1:] or list(GROUPS)
if len(names) > 1:
    # A process for each: starting a program takes longer from one that has grown.
    for name in names:
        subprocess.run([sys.executable, "-m", "bench", name], check=True)
else:
    module, function = GROUPS[names[0]].split(".")
    with tempfile.TemporaryDirectory(prefix="farfit-bench-") as folder:
        project = Path(folder) / "project"
        project.mkdir()
        getattr(import_module(f"bench.{module}"), function)(project)
