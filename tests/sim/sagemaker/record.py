"""A training job as the API reports it."""

import posixpath

from sim.aws.account import ACCOUNT
from sim.sagemaker.model import Json, members_of
from sim.sagemaker.platform import Platform
from sim.sagemaker.rules import DEFAULT_RUNTIME
from sim.wait import wait_until

ENDED = ("Completed", "Failed", "Stopped")


class Job:
    def __init__(self, platform: Platform, request: Json, region: str) -> None:
        self._platform = platform
        self.request = request
        self.region = region
        self.name: str = request["TrainingJobName"]
        self.arn = f"arn:aws:sagemaker:{region}:{ACCOUNT}:training-job/{self.name}"
        self.instance_type: str = request["ResourceConfig"]["InstanceType"]
        self.instance_count: int = request["ResourceConfig"]["InstanceCount"]
        self.keep_alive: int = request["ResourceConfig"].get("KeepAlivePeriodInSeconds", 0)
        self.spot: bool = request.get("EnableManagedSpotTraining", False)
        self.limits: Json = {"MaxRuntimeInSeconds": DEFAULT_RUNTIME, **request.get("StoppingCondition", {})}
        self.output_uri = posixpath.join(request["OutputDataConfig"]["S3OutputPath"], self.name, "output")
        self.compress = request["OutputDataConfig"].get("CompressionType") != "NONE"
        self.created = platform.clock.now()
        self.status = "InProgress"
        self.failure_reason: str | None = None
        self.warm_pool: str | None = None
        self.attempts = 0
        self.log: list[str] = []
        """The lines that have reached CloudWatch, of all instances and attempts."""
        self.stop_reason: str | None = None
        self.interruption: float | None = None
        """The grace, in seconds, of a spot interruption that is under way."""
        self._transitions: list[Json] = [{"Status": "Starting", "StartTime": self.created}]
        # A deleted job's name can be reused, and the meter remembers it.
        self._billed_before = platform.meter.seconds(self.arn)
        self._billed_in_all: float | None = None

    @property
    def secondary_status(self) -> str:
        return self.history[-1]

    @property
    def history(self) -> list[str]:
        """Every secondary status so far."""
        return [transition["Status"] for transition in self._transitions]

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def seconds_run(self) -> float:
        if self._billed_in_all is not None:
            return self._billed_in_all
        return self._platform.meter.seconds(self.arn) - self._billed_before

    def wait(self, status: str | None = None, timeout: float = 60) -> "Job":
        """Wait for a primary or secondary status, or by default for the end. Ending otherwise is an error."""
        wait_until(lambda: self.ended or status in (self.status, self.secondary_status), self, timeout)
        if status and self.ended and status not in (self.status, self.secondary_status):
            raise AssertionError(f"not {status}: {self}")
        return self

    def wait_for_log(self, text: str, count: int = 1, timeout: float = 60) -> None:
        def seen() -> bool:
            return sum(text in line for line in self.log) >= count

        wait_until(lambda: self.ended or seen(), (text, self), timeout)
        if not seen():
            raise AssertionError(f"no {text!r} from {self}")

    def interrupt(self, sigterm: bool = True) -> None:
        """Take a spot job's instances away, and return once they are gone. The same job then starts again."""
        if not self.spot or self.secondary_status != "Training":
            raise AssertionError(f"only a spot job in Training can be interrupted: {self}")
        before = self.history.count("Interrupted")
        self.interruption = self._platform.settings.stop_grace if sigterm else 0
        wait_until(lambda: self.ended or self.history.count("Interrupted") > before, self, self.interruption + 60)

    def enter(self, secondary: str) -> None:
        """Move on, unless the job is stopping: that status lasts until the end."""
        with self._platform.lock:
            if secondary != self.secondary_status and self.status != "Stopping":
                now = self._transitions[-1]["EndTime"] = self._platform.clock.now()
                self._transitions.append({"Status": secondary, "StartTime": now})

    def stop(self, reason: str) -> None:
        with self._platform.lock:
            if self.status == "InProgress":
                self.enter("Stopping")
                self.status, self.stop_reason = "Stopping", reason

    def end(self, failure: str | None) -> None:
        with self._platform.lock:
            self._platform.meter.stop(self.arn)
            self._billed_in_all = self.seconds_run
            status = "Stopped" if self.stop_reason else "Failed" if failure else "Completed"
            if status == "Failed" and failure:
                self.failure_reason = failure[:1024]
            if self.keep_alive and self.attempts and status != "Stopped":
                self.warm_pool = "Available"
                self._platform.meter.start(f"{self.arn}/warm-pool", self.instance_type, self.instance_count)
            elif self.warm_pool:
                self.warm_pool = "Terminated"
            now = self._transitions[-1]["EndTime"] = self._platform.clock.now()
            self._transitions.append({"Status": self.stop_reason or status, "StartTime": now, "EndTime": now})
            self.status = status

    def release_warm_pool(self) -> None:
        with self._platform.lock:
            if self.warm_pool == "Available":
                self._platform.meter.stop(f"{self.arn}/warm-pool")
                self.warm_pool = "Terminated"

    def describe(self) -> Json:
        with self._platform.lock:
            model = f"{self.output_uri}/model{'.tar.gz' if self.compress else ''}"
            modified = self._transitions[-1]["StartTime"]
            reply: Json = members_of(self.request, "DescribeTrainingJobResponse") | {
                "TrainingJobArn": self.arn,
                "TrainingJobStatus": self.status,
                "SecondaryStatus": self.secondary_status,
                "SecondaryStatusTransitions": [dict(transition) for transition in self._transitions],
                "ModelArtifacts": {"S3ModelArtifacts": model},
                "StoppingCondition": self.limits,
                "CreationTime": self.created,
                "LastModifiedTime": modified,
            }
            if "KeepAlivePeriodInSeconds" in reply["ResourceConfig"]:
                reply["ResourceConfig"] = reply["ResourceConfig"] | {"KeepAlivePeriodInSeconds": self.keep_alive}
            if self.failure_reason:
                reply["FailureReason"] = self.failure_reason
            if self.warm_pool:
                reply["WarmPoolStatus"] = {"Status": self.warm_pool}
            if "Downloading" in self.history:
                reply["TrainingStartTime"] = self._transitions[self.history.index("Downloading")]["StartTime"]
                reply["TrainingTimeInSeconds"] = max(1, round(self.seconds_run))
                if self.ended:
                    share = 1 - self._platform.settings.spot_discount if self.spot else 1
                    reply["TrainingEndTime"] = modified
                    reply["BillableTimeInSeconds"] = max(1, round(self.seconds_run * share))
            return reply

    def __repr__(self) -> str:
        return f"<job {self.name}: {self.history}, failure {self.failure_reason!r}, log ending {self.log[-20:]}>"
