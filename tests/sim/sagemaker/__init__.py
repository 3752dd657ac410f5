"""A SageMaker that is strict by botocore's service model and runs training jobs in Podman."""
