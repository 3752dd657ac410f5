import json

from botocore.utils import InstanceMetadataFetcher

from sim.web import Request, forward


def ask(imds, method, path, **headers):
    headers = {f"x-aws-ec2-metadata-{name.replace('_', '-')}": value for name, value in headers.items()}
    return forward(Request(method, f"/latest/{path}", headers), imds.url.removeprefix("http://"))


def test_metadata_needs_a_token_and_names_an_instance_that_ec2_can_stop(aws, imds):
    assert ask(imds, "GET", "meta-data/instance-id").status == 401
    assert ask(imds, "PUT", "api/token").status == 400
    token = ask(imds, "PUT", "api/token", token_ttl_seconds="60").body.decode()
    assert ask(imds, "GET", "meta-data/absent", token=token).status == 404
    assert ask(imds, "GET", "meta-data/placement/availability-zone", token=token).body == b"us-east-1a"
    document = json.loads(ask(imds, "GET", "dynamic/instance-identity/document", token=token).body)
    assert (document["instanceType"], document["region"]) == ("g4dn.xlarge", aws.region)

    assert imds.state == "running"
    aws.client("ec2").stop_instances(InstanceIds=[ask(imds, "GET", "meta-data/instance-id", token=token).body.decode()])
    assert imds.state == "stopped"


def test_botocore_finds_the_instances_role(aws, imds):
    fetcher = InstanceMetadataFetcher(timeout=30, base_url=f"{imds.url}/", env=imds.env)
    assert fetcher.retrieve_iam_role_credentials()["role_name"] == aws.role_name
