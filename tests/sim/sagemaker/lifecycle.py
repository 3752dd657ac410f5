"""The thread that takes a training job from Starting to its end."""

import threading
import time
import traceback

from boto3.exceptions import S3UploadFailedError
from botocore.exceptions import ClientError

from sim.sagemaker import images, transfer
from sim.sagemaker.failure import JobError
from sim.sagemaker.instance import Instance
from sim.sagemaker.platform import Platform
from sim.sagemaker.record import Job

TICK = 0.02
CAPACITY_ERROR = (
    "CapacityError: Unable to provision requested ML compute capacity. Please retry using a different ML instance type."
)


class Lifecycle(threading.Thread):
    def __init__(self, platform: Platform, job: Job) -> None:
        super().__init__(daemon=True)
        self._platform = platform
        self._job = job
        self._abandoned = threading.Event()

    def abandon(self) -> None:
        """End at once, with no grace and no upload."""
        self._job.stop("Stopped")
        self._abandoned.set()

    def run(self) -> None:
        job, failure = self._job, None
        try:
            while self._await_capacity() and self._attempt():
                job.enter("Interrupted")
        except JobError as error:
            failure = str(error)
        except (ClientError, S3UploadFailedError) as error:
            step = "Data download" if job.secondary_status == "Downloading" else "Artifact upload"
            failure = f"ClientError: {step} failed: {error}"
        except Exception:  # noqa: BLE001
            self._platform.bugs.append(traceback.format_exc())
            failure = "InternalServerError: We encountered an internal error. Please try again."
        job.end(failure)
        self._keep_warm()

    def _await_capacity(self) -> bool:
        """False if the job is stopped first."""
        job, settings, clock = self._job, self._platform.settings, self._platform.clock
        since = job.describe()["LastModifiedTime"]
        while not self._stopping():
            short = job.instance_type in settings.no_capacity
            overdue = clock.now() - since > job.limits.get("MaxPendingTimeInSeconds", float("inf"))
            if not job.spot and (short or overdue):
                raise JobError(CAPACITY_ERROR)
            if not (short or settings.hold):
                job.enter("Starting")
                return True
            if not job.spot:
                job.enter("Pending")
            self._abandoned.wait(TICK)
        return False

    def _attempt(self) -> bool:
        """Run the job on fresh instances. True if they were taken away."""
        platform, job = self._platform, self._job
        instances = [Instance(platform, job, rank) for rank in range(job.instance_count)]
        job.attempts += 1
        job.interruption = None
        if job.keep_alive:
            job.warm_pool = "InUse"
        platform.meter.start(job.arn, job.instance_type, job.instance_count)
        try:
            job.enter("Downloading")
            for instance in instances:
                instance.download()
            image = images.pull(platform, job.request["AlgorithmSpecification"]["TrainingImage"])
            if self._stopping():
                return False
            job.enter("Training")
            for instance in instances:
                instance.start(image)
            failed = self._train(instances)
            for instance in instances:
                instance.finish()
            if job.interruption is not None:
                return True
            if not self._abandoned.is_set():
                self._upload(instances)
            if failed:
                raise JobError(failed.failure_reason())
            return False
        finally:
            for instance in instances:
                instance.discard()
            platform.meter.stop(job.arn)

    def _train(self, instances: list[Instance]) -> Instance | None:
        """Watch the containers until they end or their grace does. Return the first that failed."""
        job, settings = self._job, self._platform.settings
        failed: Instance | None = None
        ending_since: float | None = None
        synced = time.monotonic()
        while not self._abandoned.wait(TICK):
            codes = [instance.exit_code for instance in instances]
            failed = failed or next((instance for instance, code in zip(instances, codes, strict=True) if code), None)
            if None not in codes:
                break  # With no last checkpoint sync: SageMaker promises none.
            now = time.monotonic()
            if self._stopping() or failed or job.interruption is not None:
                ending_since = ending_since or now
                if now - ending_since >= (settings.stop_grace if job.interruption is None else job.interruption):
                    break
                for instance in instances:
                    instance.signal("TERM")
            if settings.checkpoint_interval is not None and now - synced >= settings.checkpoint_interval:
                for instance in instances:
                    instance.sync_checkpoints()
                synced = now
        return failed

    def _upload(self, instances: list[Instance]) -> None:
        job, s3 = self._job, self._platform.minio.client("s3")
        job.enter("Uploading")
        for name, source in (("model", "model"), ("output", "output/data")):
            folders = [instance.ml / source for instance in instances]
            transfer.upload_artifact(s3, folders, f"{job.output_uri}/{name}", job.compress)

    def _stopping(self) -> bool:
        job = self._job
        if job.seconds_run > job.limits["MaxRuntimeInSeconds"]:
            job.stop("MaxRuntimeExceeded")
        elif self._platform.clock.now() - job.created > job.limits.get("MaxWaitTimeInSeconds", float("inf")):
            job.stop("MaxWaitTimeExceeded")
        return job.stop_reason is not None

    def _keep_warm(self) -> None:
        job = self._job
        since = job.describe()["LastModifiedTime"]
        while job.warm_pool == "Available":
            if self._abandoned.wait(TICK) or self._platform.clock.now() - since >= job.keep_alive:
                job.release_warm_pool()
