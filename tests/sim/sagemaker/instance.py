"""One instance of one attempt: its /opt/ml and its container."""

import json
import secrets
import shutil
import subprocess
import threading
import traceback

from sim.sagemaker import hardware, logs, transfer
from sim.sagemaker.model import Json
from sim.sagemaker.platform import Platform
from sim.sagemaker.record import Job
from sim.wait import wait_until


class Instance:
    def __init__(self, platform: Platform, job: Job, rank: int) -> None:
        self._platform = platform
        self._job = job
        self._rank = rank
        self._hosts = [f"algo-{number + 1}" for number in range(job.instance_count)]
        self._container = f"sagemaker-{secrets.token_hex(6)}"
        self._folder = platform.folder / self._container
        self._mounts: list[str] = []
        self._checkpoints: transfer.CheckpointSync | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._shipper = threading.Thread(target=self._ship_logs, daemon=True)
        self._signalled: set[str] = set()
        self.host = self._hosts[rank]
        self.ml = self._folder / "ml"

    def download(self) -> None:
        request, s3 = self._job.request, self._platform.minio.client("s3")
        for name in ("input/config", "input/data", "model", "output/data"):
            (self.ml / name).mkdir(parents=True)
            (self.ml / name).chmod(0o777)
        self._mounts.append(f"{self.ml}:/opt/ml")
        channels = {}
        for channel in request.get("InputDataConfig", []):
            name, source = channel["ChannelName"], channel["DataSource"]["S3DataSource"]
            folder = self.ml / "input" / "data" / name
            transfer.download_channel(s3, source, folder, self._rank, len(self._hosts))
            channels[name] = self._channel_config(channel)
            if channels[name]["TrainingInputMode"] == "FastFile":
                self._mounts.append(f"{folder}:/opt/ml/input/data/{name}:ro")
        resources = {
            "current_host": self.host,
            "current_instance_type": self._job.instance_type,
            "hosts": self._hosts,
            "network_interface_name": "lo",
        }
        config = self.ml / "input" / "config"
        (config / "hyperparameters.json").write_text(json.dumps(request.get("HyperParameters", {})))
        (config / "inputdataconfig.json").write_text(json.dumps(channels))
        (config / "resourceconfig.json").write_text(json.dumps(resources))
        if checkpoints := request.get("CheckpointConfig"):
            self._checkpoints = transfer.CheckpointSync(s3, checkpoints["S3Uri"], self._folder / "checkpoints")
            self._mounts.append(f"{self._folder}/checkpoints:{checkpoints.get('LocalPath', '/opt/ml/checkpoints')}")

    def start(self, image: str) -> None:
        request, settings = self._job.request, self._platform.settings
        algorithm = request["AlgorithmSpecification"]
        mounts = self._mounts + [f"{source}:{target}:ro" for target, source in settings.container_mounts.items()]
        if settings.fake_gpus and hardware.write_nvidia_smi(self._job.instance_type, self._folder / "nvidia-smi"):
            mounts.append(f"{self._folder}/nvidia-smi:/usr/bin/nvidia-smi:ro")
        options = [
            f"--name={self._container}",
            f"--hostname={self.host}",
            f"--network={'none' if request.get('EnableNetworkIsolation') else 'host'}",
            *(f"--add-host={host}:127.0.0.1" for host in self._hosts),
            *(f"--volume={mount}" for mount in mounts),
            *(f"--env={name}={value}" for name, value in self._environment().items()),
        ]
        arguments = algorithm.get("ContainerArguments", [] if "ContainerEntrypoint" in algorithm else ["train"])
        if "ContainerEntrypoint" in algorithm:
            options.append(f"--entrypoint={json.dumps(algorithm['ContainerEntrypoint'])}")
        self._process = self._platform.podman.spawn("run", "--rm", "--pull=never", *options, image, *arguments)
        self._shipper.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll() if self._process else None

    def signal(self, name: str) -> None:
        """Send a signal once. It cannot be sent while the container is being created, so call this until it ends."""
        if name not in self._signalled and self._process and self.exit_code is None:
            sent = self._platform.podman.run("kill", f"--signal={name}", self._container, check=False)
            if sent.returncode == 0:
                self._signalled.add(name)

    def sync_checkpoints(self) -> None:
        if self._checkpoints:
            self._checkpoints.sync()

    def failure_reason(self) -> str:
        path = self.ml / "output" / "failure"
        text = path.read_text(errors="replace") if path.is_file() else ""
        return f"AlgorithmError: {text}, exit code: {self.exit_code}"

    def finish(self) -> None:
        """Kill what still runs, and wait for the last log line."""
        if self._process:
            wait_until(self._killed, f"container {self._container} to end")
            self._shipper.join()

    def discard(self) -> None:
        self.finish()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _killed(self) -> bool:
        self.signal("KILL")
        return self.exit_code is not None

    def _channel_config(self, channel: Json) -> Json:
        default_mode = self._job.request["AlgorithmSpecification"]["TrainingInputMode"]
        return {
            "TrainingInputMode": channel.get("InputMode", default_mode),
            "S3DistributionType": channel["DataSource"]["S3DataSource"].get(
                "S3DataDistributionType", "FullyReplicated"
            ),
            "RecordWrapperType": channel.get("RecordWrapperType", "None"),
            **({"ContentType": channel["ContentType"]} if "ContentType" in channel else {}),
        }

    def _environment(self) -> dict[str, str]:
        platform, job = self._platform, self._job
        env = {
            "TRAINING_JOB_NAME": job.name,
            "TRAINING_JOB_ARN": job.arn,
            "AWS_REGION": job.region,
            "AWS_ENDPOINT_URL": platform.url,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        if not job.request.get("EnableNetworkIsolation"):
            path = platform.identity.container_path(job.request["RoleArn"])
            env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = platform.url + path
        return {**env, **platform.settings.container_env, **job.request.get("Environment", {})}

    def _ship_logs(self) -> None:
        job = self._job
        assert self._process
        assert self._process.stdout
        # The attempt is added so that two starts within a second get a stream each.
        stream = f"{job.name}/{self.host}-{int(self._platform.clock.now()) + job.attempts}"
        with self._process.stdout as pipe:
            try:
                logs.ship(pipe.fileno(), self._platform.moto.client("logs", job.region), stream, job.log)
            except Exception:  # noqa: BLE001
                self._platform.bugs.append(traceback.format_exc())
