"""The test account, and clients for it."""

import os
import threading
from functools import cache
from typing import Any

import boto3
from botocore.config import Config

ACCOUNT = "123456789012"  # moto's default
REGION = "us-east-1"
ACCESS_KEY = "farfit-test-user"
SECRET_KEY = "farfit-test-secret"

_session_lock = threading.Lock()


def client_env(url: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@cache
def _session() -> Any:
    """One for all clients, because it caches the service models."""
    return boto3.Session(ACCESS_KEY, SECRET_KEY)


def new_client(url: str, service: str, region: str = REGION, **credentials: str) -> Any:
    """A boto3 client that neither retries nor validates, so that tests see what the server does."""
    config = Config(retries={"total_max_attempts": 1}, parameter_validation=False, proxies={}, signature_version="v4")
    if service == "s3":
        config = config.merge(Config(signature_version="s3v4"))
    with _session_lock:
        return _session().client(service, region, endpoint_url=url, config=config, **credentials)


shared_client = cache(new_client)
