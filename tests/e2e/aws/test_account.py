"""Credentials, roles and buckets, and the machine that farfit is on."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from e2e.cli import write
from sim.aws.account import ACCESS_KEY, SECRET_KEY
from sim.wait import wait_until
from sim.web import Reply, WebServer

NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
KEYS = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"


def with_files(farfit, config, credentials=""):
    write(farfit.root / "user/.aws", {"config": config, "credentials": credentials})
    for name in (
        "CONFIG_FILE",
        "SHARED_CREDENTIALS_FILE",
        "ACCESS_KEY_ID",
        "SECRET_ACCESS_KEY",
        "REGION",
        "DEFAULT_REGION",
    ):
        del farfit.env[f"AWS_{name}"]


@pytest.mark.parametrize(
    ("mistake", "words", "status"),
    [
        ("no role", ["no IAM role `nobody`"], 2),
        ("untrusting role", ["trust policy"], 2),
        ("no bucket", ["does not exist"], 2),
        ("far bucket", ["is in eu-west-1", "--config.region=eu-west-1"], 2),
        ("closed bucket", ["AccessDenied", "s3:ListBucket"], 1),
        ("no region", ["no AWS region is set", "--config.region=us-east-1"], 2),
        ("empty region", ["no AWS region is set"], 2),
        ("no credentials", ["no AWS credentials", "aws sso login"], 1),
        ("no profile", ["no AWS profile `work`"], 2),
        ("no input", ["--input d", "nothing at"], 2),
        ("two at once", ["no IAM role", "does not exist"], 2),
    ],
)
def test_a_mistake_is_reported_before_any_upload(farfit, aws, sagemaker, mistake, words, status):
    args = {
        "no role": lambda: ["--config.role_name=nobody"],
        "untrusting role": lambda: [f"--config.role_name={aws.identity.create_role('r', trusts='ec2.amazonaws.com')}"],
        "no bucket": lambda: ["--config.output_path=s3://no-such-bucket"],
        "far bucket": lambda: [f"--config.output_path=s3://{aws.s3.create_bucket('eu-west-1')}"],
        "closed bucket": lambda: aws.faults.error("ListObjectsV2", "AccessDenied", status=403, times=None) and [],
        "no region": lambda: farfit.env.update(AWS_REGION="", AWS_DEFAULT_REGION="") or [],
        "empty region": lambda: with_files(farfit, "[default]\nregion =\n", f"[default]\n{KEYS}") or [],
        "no credentials": lambda: farfit.env.update(NO_KEYS) or [],
        "no profile": lambda: ["--config.profile=work"],
        "no input": lambda: [f"--input=d=s3://{aws.bucket}/missing"],
        "two at once": lambda: ["--config.role_name=nobody", "--config.output_path=s3://no-such-bucket"],
    }[mistake]()
    said = farfit.fit("", *args, status=status).stderr
    assert all(said.count(word) == 1 for word in words), said
    assert not [call for call in aws.requests if call.operation.startswith(("Put", "Create", "Upload"))]
    assert not (farfit.home / "state").exists()


def test_settings_that_are_missing_or_not_a_projects_to_make(farfit):
    said = farfit.fit("", "-p", "sagemaker", "--gpu-spec", "2xA100", status=2).stderr
    assert "--config.output_path=" in said and "--config.role_name=" in said and "8xA100" in said
    farfit.write({"farfit.toml": "[providers.aws]\nprofile = 'p'\nendpoint = 'http://x'\n[providers.sagemakr]"})
    said = farfit.fit("", "-p", "sagemaker", status=2).stderr
    assert "may not set `profile`" in said and "may not set `endpoint`" in said and "did you mean `sagemaker`" in said
    farfit.write({"farfit.toml": "[providers.aws]\nregion = 'elsewhere.example/'"})
    assert "is not a region" in farfit.fit("", "-p", "sagemaker", status=2).stderr


def test_a_role_that_may_only_be_assumed_is_assumed(farfit, aws, sagemaker):
    for service, code, status in [("s3", "AccessDenied", 403), ("sagemaker", "AccessDeniedException", 400)]:
        aws.faults.error("*", code, status=status, times=None, match=lambda c, s=service: c.service == s and not c.role)
    aws.faults.error("GetRole", "AccessDenied", status=403, times=None)
    assert farfit.fit("print(1)").stdout == "1\n"
    assert aws.calls("CreateTrainingJob")[-1].role and sagemaker.job().request["RoleArn"] == aws.role_arn


def test_a_role_with_a_path_is_found_by_name(farfit, aws, sagemaker):
    arn = aws.identity.create_role("nested", path="/service-role/")
    sagemaker.settings.hold = True
    farfit.start("", "--config.role_name=nested")
    assert sagemaker.job().request["RoleArn"] == arn and not aws.calls("AssumeRole")


def test_a_profile_that_assumes_a_role_is_refreshed_while_a_job_runs(farfit, aws, sagemaker):
    role = aws.identity.create_role("researcher")
    profile = f"[profile work]\r\nregion = us-east-1\r\nrole_arn = {role}\r\nsource_profile = base\r\n"
    with_files(farfit, profile.encode("utf-8-sig"), f"[base]\n{KEYS}")
    sagemaker.settings.hold = True
    job = farfit.start("print(1)", "--gpu-spec", "1", env={"AWS_PROFILE": "work"})
    wait_until(lambda: farfit.status(job)["state"] == "queued", "the supervisor to look")
    before = len(aws.calls("AssumeRole"))
    aws.identity.expire()
    sagemaker.settings.hold = False
    wait_until(lambda: farfit.status(job)["state"] == "succeeded", "the supervisor to see it through")
    assert len(aws.calls("AssumeRole")) > before
    assert all(call.role for call in aws.calls("DescribeTrainingJob") if call.status == 200)


def test_exported_keys_that_expire_are_replaced_by_the_next_commands(farfit, aws, sagemaker):
    def export():
        keys = aws.client("sts").assume_role(RoleArn=aws.role_arn, RoleSessionName="me")["Credentials"]
        farfit.env["AWS_ACCESS_KEY_ID"], farfit.env["AWS_SESSION_TOKEN"] = keys["AccessKeyId"], keys["SessionToken"]
        farfit.env["AWS_SECRET_ACCESS_KEY"] = keys["SecretAccessKey"]

    sagemaker.settings.hold = True
    export()
    job = farfit.start("")
    aws.identity.expire()
    wait_until(lambda: "aws sso login" in (farfit.status(job)["message"] or ""), "the supervisor to be locked out")
    sagemaker.settings.hold = False
    export()
    farfit.run("wait", job)
    assert not any((farfit.home / "state/credentials").iterdir())


def test_a_wrong_signature_does_not_show_the_session_token(farfit, aws):
    keys = aws.client("sts").assume_role(RoleArn=aws.role_arn, RoleSessionName="me")["Credentials"]
    profile = f"[default]\nregion = us-east-1\n[profile role]\nregion = us-east-1\nrole_arn = {aws.role_arn}\n"
    wrong = f"aws_access_key_id = {keys['AccessKeyId']}\naws_secret_access_key = wrong\n"
    with_files(
        farfit,
        f"{profile}source_profile = default\n",
        f"[default]\n{wrong}aws_session_token = {keys['SessionToken']}\n",
    )
    for name in "default", "role":
        said = farfit.run("instance", "show", "lab", "-p", "aws", env={"AWS_PROFILE": name}, status=1).stderr
        assert "does not match" in said and keys["SessionToken"] not in said


def test_a_credential_process_and_an_expired_sso_login(farfit, aws, store):
    farfit.tool(
        "keys", f"echo '{json.dumps({'Version': 1, 'AccessKeyId': ACCESS_KEY, 'SecretAccessKey': SECRET_KEY})}'"
    )
    sso = "sso_start_url = https://sso.example\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r\n"
    with_files(farfit, f"[default]\ncredential_process = keys\n[profile sso]\n{sso}")
    assert farfit.json("storage", "ls", store) == []
    assert "aws sso login" in farfit.run("storage", "ls", store, env={"AWS_PROFILE": "sso"}, status=1).stderr


def test_an_sso_login_is_used(farfit, aws, store):
    keys = {"accessKeyId": ACCESS_KEY, "secretAccessKey": SECRET_KEY, "sessionToken": "", "expiration": 4 * 10**12}
    asked = []

    def portal(request, _):
        asked.append((request.target, request.headers["x-amz-sso_bearer_token"]))
        issued = aws.client("sts").assume_role(RoleArn=aws.role_arn, RoleSessionName="sso")["Credentials"]
        keys.update(
            {name[0].lower() + name[1:]: issued[name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")}
        )
        return Reply(200, json.dumps({"roleCredentials": keys}).encode())

    start = "https://sso.example"
    with_files(
        farfit, f"[default]\nsso_start_url = {start}\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r\n"
    )
    token = json.dumps({"accessToken": "bearer", "expiresAt": "2090-01-01T00:00:00Z"})
    write(farfit.root / "user/.aws/sso/cache", {f"{hashlib.sha1(start.encode()).hexdigest()}.json": token})
    with closing(WebServer(portal, aws.bugs)) as server:
        assert farfit.json("storage", "ls", store, env={"AWS_ENDPOINT_URL_SSO": server.url}) == []
    assert asked == [("/federation/credentials?role_name=r&account_id=1", "bearer")]
    assert aws.calls("ListObjectsV2")[-1].role


def test_a_job_is_never_looked_for_in_another_account(farfit, aws, sagemaker):
    sagemaker.settings.hold = True
    job = farfit.start("")
    # The supervisor dies in a call that is on record, so none of its calls can arrive later.
    stalled = aws.faults.stall("DescribeTrainingJob")
    wait_until(lambda: stalled.hits, "the supervisor to ask")
    farfit.kill("supervise")
    stalled.remove()
    with closing(sqlite3.connect(farfit.home / "state/ledger.sqlite", isolation_level=None)) as ledger:
        rename = "UPDATE jobs SET record = json_set(record, '$.target.account', ?)"
        ledger.execute(rename, ["999999999999"])
        aws.requests.clear()
        assert "is in the account 999999999999" in wait_until(lambda: farfit.status(job)["message"], "the refusal")
        assert not aws.calls("DescribeTrainingJob")
        farfit.kill("supervise")
        ledger.execute(rename, [aws.account])


@pytest.mark.parametrize(("action", "state"), [("down", "stopped"), ("delete", "terminated")])
def test_an_ec2_instance_ends_itself_with_its_own_role(farfit, imds, action, state):
    farfit.env |= imds.env | NO_KEYS | {"AWS_REGION": "", "AWS_DEFAULT_REGION": ""}
    shown = farfit.json("instance")
    assert (shown["provider"], shown["name"], shown["zone"]) == ("aws-sagemaker", imds.instance_id, imds.zone)
    farfit.run("instance", "delete", status=2)
    assert imds.state == "running"
    farfit.run("instance", action, "--yes")
    assert imds.state == state


def test_a_laptop_is_no_instance_and_a_named_one_is_found(farfit, aws, imds):
    assert farfit.json("instance", "show")["provider"] == "local"
    assert "never stops" in farfit.run("instance", "down", status=2).stderr
    farfit.run("instance", "down", "-p", "aws", status=1)
    assert imds.requests == [] and aws.requests == []
    assert farfit.json("instance", "show", imds.instance_id, "-p", "aws")["state"] == "running"
    farfit.run("instance", "show", "i-0123456789abcdef0", "-p", "aws", status=1)


def test_a_notebook_instance_stops_itself_and_is_deleted_by_name(farfit, aws):
    api = aws.client("sagemaker")
    made = api.create_notebook_instance(NotebookInstanceName="mine", InstanceType="ml.t3.medium", RoleArn=aws.role_arn)
    metadata = json.dumps({"ResourceArn": made["NotebookInstanceArn"], "ResourceName": "mine"})
    on_it = {"FARFIT_AWS_NOTEBOOK_METADATA": str(write(farfit.root, {"metadata.json": metadata}) / "metadata.json")}
    assert "cannot delete itself" in farfit.run("instance", "delete", "--yes", env=on_it, status=2).stderr
    aws.sagemaker.notebooks[0].status = "PendingMaintenance"
    no_tags = aws.faults.error("ListTags", "AccessDeniedException", times=None)
    raced = aws.faults.error("StopNotebookInstance", "ValidationException", "Unable to transition to (Stopping)")
    farfit.run("instance", "down", env=on_it)
    no_tags.remove()
    assert raced.hits
    assert api.describe_notebook_instance(NotebookInstanceName="mine")["NotebookInstanceStatus"] == "Stopped"
    assert aws.meter.running == []
    farfit.run("instance", "delete", "mine", "-p", "aws", "--yes")
    assert api.list_notebook_instances()["NotebookInstances"] == []
