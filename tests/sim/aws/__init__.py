"""One loopback endpoint for all of AWS, in front of MinIO, moto, a registry and the simulated SageMaker."""
