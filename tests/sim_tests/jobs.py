"""Building training jobs for the simulator's tests."""

import io
import tarfile

import pytest
from botocore.exceptions import ClientError

IMAGE = "763104351884.dkr.ecr.us-east-1.amazonaws.com/pytorch-training:2.9.0-cpu-py312"
SPOT = {
    "EnableManagedSpotTraining": True,
    "StoppingCondition": {"MaxRuntimeInSeconds": 600, "MaxWaitTimeInSeconds": 900},
}
IDLE = "echo ready; while :; do sleep 0.05; done"


def resources(instance_type="ml.c5.2xlarge", count=1, **more):
    return {"InstanceType": instance_type, "InstanceCount": count, "VolumeSizeInGB": 30, **more}


def channel(name, uri, kind="S3Prefix", **more):
    return {"ChannelName": name, "DataSource": {"S3DataSource": {"S3DataType": kind, "S3Uri": uri}}, **more}


def algorithm(image=IMAGE, **more):
    return {"TrainingImage": image, "TrainingInputMode": "File", **more}


def submit(aws, script="true", name="job", **overrides):
    """Run a bash script. It travels in the environment, where values may be longer than arguments."""
    request = {
        "TrainingJobName": name,
        "RoleArn": aws.role_arn,
        "AlgorithmSpecification": algorithm(ContainerEntrypoint=["bash", "-ec"], ContainerArguments=['eval "$SCRIPT"']),
        "Environment": {"SCRIPT": script},
        "OutputDataConfig": {"S3OutputPath": f"s3://{aws.bucket}/out"},
        "ResourceConfig": resources(),
        **overrides,
    }
    aws.client("sagemaker").create_training_job(**{key: value for key, value in request.items() if value is not None})
    return aws.sagemaker.job(name)


def describe(aws, name="job"):
    return aws.client("sagemaker").describe_training_job(TrainingJobName=name)


def put(aws, key, body):
    aws.client("s3").put_object(Bucket=aws.bucket, Key=key, Body=body)
    return f"s3://{aws.bucket}/{key}"


def get(aws, key):
    return aws.client("s3").get_object(Bucket=aws.bucket, Key=key)["Body"].read()


def keys(aws, prefix=""):
    return [
        item["Key"] for item in aws.client("s3").list_objects_v2(Bucket=aws.bucket, Prefix=prefix).get("Contents", [])
    ]


def unpack(aws, key="out/job/output/model.tar.gz"):
    with tarfile.open(fileobj=io.BytesIO(get(aws, key))) as tar:
        return {member.name: tar.extractfile(member).read().decode() for member in tar if member.isfile()}


def refused(code, text=""):
    return pytest.raises(ClientError, match=rf"\({code}\).*{text}")
