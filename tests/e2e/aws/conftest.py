import os
import platform

import pytest

from e2e.cli import write

PLUGIN = "libfarfit_plugin_aws_sagemaker.so"


@pytest.fixture
def farfit(aws, farfit, built):
    """With the plugin installed, signed in to the simulated account. It closes before the simulator does."""
    if tuple(map(int, platform.libc_ver()[1].split("."))) > (2, 36):
        pytest.skip("a build made here needs a newer glibc than the containers have")
    os.link(built(PLUGIN), farfit.home / "plugins" / PLUGIN)
    farfit.env |= aws.env
    yield farfit
    aws.faults.clear()


@pytest.fixture
def store(aws):
    return f"s3://{aws.bucket}/out"


@pytest.fixture
def sagemaker(farfit, aws, store):
    """Makes SageMaker the project's provider, and checks in the end that nothing bills."""
    settings = f"provider = 'aws'\n[providers.sagemaker]\noutput_path = '{store}'\nrole_name = '{aws.role_name}'\n"
    write(farfit.project, {"farfit.toml": settings})
    yield aws.sagemaker
    aws.faults.clear()
    farfit.close()
    assert aws.meter.running == []


@pytest.fixture
def objects(aws):
    """Reads all of a bucket, past the simulator."""
    s3 = aws.minio.client("s3")

    def read(bucket=aws.bucket, prefix=""):
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}

    return read
