import threading
from urllib.request import ProxyHandler, build_opener

import pytest
from botocore.exceptions import BotoCoreError

from sim.aws.account import ACCESS_KEY, new_client
from sim.wait import wait_until
from sim_tests.jobs import get, keys, put, refused, submit

ODD_KEY = "a b/ü+%20&=?#~*.txt"


def test_requests_are_routed_and_recorded(aws):
    assert aws.client("sts").get_caller_identity()["Account"] == aws.account
    assert aws.client("iam").get_role(RoleName=aws.role_name)["Role"]["Arn"] == aws.role_arn
    put(aws, ODD_KEY, b"12345")
    assert aws.minio.client("s3").get_object(Bucket=aws.bucket, Key=ODD_KEY)["Body"].read() == b"12345"
    assert [(call.service, call.operation, call.status) for call in aws.requests] == [
        ("sts", "GetCallerIdentity", 200),
        ("iam", "GetRole", 200),
        ("s3", "PutObject", 200),
    ]
    assert (aws.requests[-1].params["Key"], aws.requests[-1].bytes_in) == (ODD_KEY, 5)


def test_a_presigned_url_works(aws):
    put(aws, "key", b"x")
    url = aws.client("s3").generate_presigned_url("get_object", {"Bucket": aws.bucket, "Key": "key"})
    with build_opener(ProxyHandler({})).open(url) as reply:
        assert reply.read() == b"x"


def test_wrong_credentials_are_refused(aws):
    with refused("InvalidClientTokenId"):
        new_client(aws.url, "sts", aws_access_key_id="nobody", aws_secret_access_key="x").get_caller_identity()
    with refused("InvalidSignatureException"):
        new_client(aws.url, "sagemaker", aws_access_key_id=ACCESS_KEY, aws_secret_access_key="x").list_training_jobs()


def test_an_assumed_role_works_everywhere_until_it_expires(aws):
    with refused("AccessDenied"):
        aws.client("sts").assume_role(RoleArn=f"{aws.role_arn}-absent", RoleSessionName="test")
    issued = aws.client("sts").assume_role(RoleArn=aws.role_arn, RoleSessionName="test")["Credentials"]
    credentials = {
        "aws_access_key_id": issued["AccessKeyId"],
        "aws_secret_access_key": issued["SecretAccessKey"],
        "aws_session_token": issued["SessionToken"],
    }
    assert "assumed-role" in new_client(aws.url, "sts", **credentials).get_caller_identity()["Arn"]
    s3 = new_client(aws.url, "s3", **credentials)
    s3.put_object(Bucket=aws.bucket, Key=ODD_KEY, Body=b"x")
    assert s3.list_objects_v2(Bucket=aws.bucket, Prefix="a b/ü+")["Contents"][0]["Key"] == ODD_KEY
    aws.identity.expire()
    with refused("ExpiredToken"):
        s3.list_objects_v2(Bucket=aws.bucket)


def test_a_bucket_in_another_region_redirects(aws):
    bucket = aws.s3.create_bucket("eu-west-1")
    assert aws.client("s3").get_bucket_location(Bucket=bucket)["LocationConstraint"] == "eu-west-1"
    assert aws.client("s3").head_bucket(Bucket=bucket)["BucketRegion"] == "eu-west-1"
    assert [(call.region, call.status) for call in aws.calls("HeadBucket")] == [("us-east-1", 301), ("eu-west-1", 200)]


def test_listings_can_be_paged_early(aws):
    aws.s3.page_size = 2
    for key in "abc":
        put(aws, key, b"")
    pages = aws.client("s3").get_paginator("list_objects_v2").paginate(Bucket=aws.bucket)
    assert [page["KeyCount"] for page in pages] == [2, 1]


@pytest.mark.parametrize(
    ("service", "method", "operation", "code"),
    [
        ("s3", "list_buckets", "ListBuckets", "SlowDown"),
        ("sts", "get_caller_identity", "GetCallerIdentity", "Throttling"),
        ("ec2", "describe_regions", "DescribeRegions", "RequestLimitExceeded"),
        ("sagemaker", "list_training_jobs", "ListTrainingJobs", "ThrottlingException"),
    ],
)
def test_errors_come_in_each_services_shape(aws, service, method, operation, code):
    call = getattr(aws.client(service), method)
    aws.faults.throttle(operation)
    aws.faults.error(operation, "Custom", "a < b")
    with refused(code):
        call()
    with refused("Custom", "a < b"):
        call()


def test_a_fault_hits_only_the_chosen_calls(aws):
    fault = aws.faults.error(
        "PutObject", "AccessDenied", status=403, skip=1, match=lambda call: call.params["Key"] != "free"
    )
    put(aws, "first", b"")
    put(aws, "free", b"")
    with refused("AccessDenied"):
        put(aws, "second", b"")
    put(aws, "third", b"")
    assert (fault.hits, keys(aws)) == (1, ["first", "free", "third"])


def test_a_lost_reply_follows_the_action(aws):
    aws.sagemaker.settings.hold = True
    aws.faults.lose_reply("CreateTrainingJob")
    with pytest.raises(BotoCoreError):
        submit(aws)
    with refused("ResourceInUse"):
        submit(aws)


def test_bodies_can_be_cut_both_ways(aws):
    body = bytes(1 << 20)
    aws.faults.cut_request("PutObject")
    with pytest.raises(BotoCoreError):
        put(aws, "key", body)
    assert keys(aws) == []
    put(aws, "key", body)
    aws.faults.cut_reply("GetObject", after=1000)
    with pytest.raises(BotoCoreError):
        get(aws, "key")
    assert get(aws, "key") == body
    assert [call.bytes_in for call in aws.calls("PutObject")] == [len(body) // 2, len(body)]
    assert [call.bytes_out for call in aws.calls("GetObject")] == [1000, len(body)]


def test_a_stalled_call_goes_on_when_released(aws):
    fault = aws.faults.stall("PutObject")
    upload = threading.Thread(target=put, args=(aws, "key", b"x"))
    upload.start()
    wait_until(lambda: fault.hits, "the upload")
    assert keys(aws) == []
    fault.remove()
    upload.join()
    assert keys(aws) == ["key"]
