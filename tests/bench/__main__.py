import sys
import tempfile
from importlib import import_module
from pathlib import Path

# Imported only when they are run: starting a process takes longer from one that has loaded the simulators.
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

for name in sys.argv[1:] or GROUPS:
    module, function = GROUPS[name].split(".")
    with tempfile.TemporaryDirectory(prefix="farfit-bench-") as folder:
        project = Path(folder) / "project"
        project.mkdir()
        getattr(import_module(f"bench.{module}"), function)(project)
