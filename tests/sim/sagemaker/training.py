"""The training job operations."""

from sim.aws.errors import AwsError, invalid
from sim.sagemaker import rules
from sim.sagemaker.lifecycle import Lifecycle
from sim.sagemaker.model import Json, members_of
from sim.sagemaker.paging import page
from sim.sagemaker.platform import Platform
from sim.sagemaker.record import Job


class TrainingJobs:
    def __init__(self, platform: Platform) -> None:
        self.jobs: list[Job] = []
        self._platform = platform
        self._lifecycles: list[Lifecycle] = []

    def create(self, params: Json, region: str) -> Json:
        neighbours = self._in(region)
        for other in neighbours:
            if other.name == params["TrainingJobName"]:
                raise AwsError(
                    "ResourceInUse",
                    "Training job names must be unique within an AWS account and region, and a training job with "
                    f"this name already exists ({other.arn})",
                )
        rules.check_job(self._platform, params, region)
        job = Job(self._platform, params, region)
        alike = [other for other in neighbours if (other.instance_type, other.spot) == (job.instance_type, job.spot)]
        used = sum(other.instance_count for other in alike if not other.ended)
        usage = "spot training job" if job.spot else "training job"
        rules.check_quota(self._platform, job.instance_type, usage, used, job.instance_count)
        if job.keep_alive:
            warm = sum(other.instance_count for other in alike if other.warm_pool in ("InUse", "Available"))
            rules.check_quota(self._platform, job.instance_type, "training warm pool", warm, job.instance_count)
        self.jobs.append(job)
        self._lifecycles.append(Lifecycle(self._platform, job))
        self._lifecycles[-1].start()
        return {"TrainingJobArn": job.arn}

    def describe(self, params: Json, region: str) -> Json:
        return self._find(params, region).describe()

    def stop(self, params: Json, region: str) -> Json:
        job = self._find(params, region)
        if job.status != "InProgress":
            raise invalid(f"The request was rejected because the training job is in status {job.status}.")
        job.stop("Stopped")
        return {}

    def update(self, params: Json, region: str) -> Json:
        job = self._find(params, region)
        if "ResourceConfig" in params:
            if job.warm_pool != "Available":
                raise invalid("KeepAlivePeriodInSeconds can be updated only while the warm pool is Available.")
            job.keep_alive = params["ResourceConfig"]["KeepAlivePeriodInSeconds"]
            if not job.keep_alive:
                job.release_warm_pool()
        return {"TrainingJobArn": job.arn}

    def delete(self, params: Json, region: str) -> Json:
        job = self._find(params, region)
        if not job.ended or job.warm_pool == "Available":
            raise AwsError("ResourceInUse", f"Training job {job.name} has not ended, or retains a warm pool.")
        self.jobs.remove(job)
        return {}

    def list_page(self, params: Json, region: str) -> Json:
        jobs = [job for job in self._in(region) if params.get("WarmPoolStatusEquals", job.warm_pool) == job.warm_pool]
        summaries = (members_of(job.describe(), "TrainingJobSummary") for job in jobs)
        params = {"SortBy": "CreationTime", "SortOrder": "Descending", **params}
        items, more = page(summaries, params, "TrainingJob", self._platform.settings.page_size)
        # SageMaker filters by status after paging, so an empty page is not the end.
        status = params.get("StatusEquals")
        return {"TrainingJobSummaries": [item for item in items if status in (None, item["TrainingJobStatus"])], **more}

    def close(self) -> None:
        for lifecycle in self._lifecycles:
            lifecycle.abandon()
        for lifecycle in self._lifecycles:
            lifecycle.join()

    def _in(self, region: str) -> list[Job]:
        return [job for job in self.jobs if job.region == region]

    def _find(self, params: Json, region: str) -> Job:
        for job in self._in(region):
            if job.name == params["TrainingJobName"]:
                return job
        raise invalid("Requested resource not found.")
