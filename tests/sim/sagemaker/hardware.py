"""The GPUs of instance types."""

from pathlib import Path

GPUS = {
    "g4dn": ("Tesla T4", 16),
    "g5": ("NVIDIA A10G", 24),
    "g6": ("NVIDIA L4", 24),
    "g6e": ("NVIDIA L40S", 48),
    "p3": ("Tesla V100-SXM2-16GB", 16),
    "p4d": ("NVIDIA A100-SXM4-40GB", 40),
    "p4de": ("NVIDIA A100-SXM4-80GB", 80),
    "p5": ("NVIDIA H100 80GB HBM3", 80),
    "p5e": ("NVIDIA H200", 141),
    "p5en": ("NVIDIA H200", 141),
}
G_COUNTS = {"12xlarge": 4, "24xlarge": 4, "48xlarge": 8}
P_COUNTS = {"8xlarge": 4, "16xlarge": 8, "24xlarge": 8, "48xlarge": 8}

NVIDIA_SMI = """\
#!/usr/bin/env python3
import sys

options = dict(arg.partition("=")[::2] for arg in sys.argv[1:])
fields = options["--query-gpu"].split(",") if "--query-gpu" in options else []
form = options.get("--format", "")
if fields and "noheader" not in form:
    print(", ".join(fields))
for index in range({count}):
    memory = "{mib}" if "nounits" in form else "{mib} MiB"
    gpu = dict(index=index, name="{name}", uuid="GPU-%d" % index, count={count}, driver_version="570.86.15")
    gpu["memory.total"] = gpu["memory.free"] = memory
    if fields:
        print(", ".join(str(gpu.get(field, 0)) for field in fields))
    else:
        print("GPU %(index)d: %(name)s (UUID: %(uuid)s)" % gpu)
"""


def write_nvidia_smi(instance_type: str, path: Path) -> bool:
    """Write a stand-in that answers `-L` and `--query-gpu`, unless the type has no GPU."""
    _, family, size = instance_type.split(".")
    if family not in GPUS:
        return False
    name, gib = GPUS[family]
    count = (G_COUNTS if family.startswith("g") else P_COUNTS).get(size, 1)
    path.write_text(NVIDIA_SMI.format(name=name, count=count, mib=gib * 1024))
    path.chmod(0o755)
    return True
