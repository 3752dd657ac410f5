"""Jobs on the simulated SageMaker, which runs them in Podman."""

import io
import json
import os
import random
import re
import sys
import tarfile

import pytest

from e2e.cli import ROOT, TOOLS, files_in, write
from sim.sagemaker import model
from sim.wait import wait_until

SLEEPS = "import time; print('ready'); time.sleep(600)"
SAVES_ON_SIGTERM = """
    import os, signal, sys, time
    state = os.environ["FARFIT_CHECKPOINT_DIR"] + "/state"
    if os.path.exists(state):
        has_token = os.environ.get("TOKEN") == "t0p"
        print("attempt", os.environ["FARFIT_ATTEMPT"], open(state).read(), sys.argv[1:], has_token)
        open("/opt/ml/model/model", "w").write(open("notes").read())
        sys.exit()
    def save(word):
        open(state, "w").write(word)
        open("notes", "w").write(word)
    signal.signal(signal.SIGTERM, lambda *_: (save("late"), sys.exit()))
    save("early")
    print("ready")
    time.sleep(600)
"""


def members(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        return opened.getnames()


def test_the_scikit_learn_example_on_a_prebuilt_image(farfit, aws, sagemaker, store, objects):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the wheels must fit the container's Python 3.11")
    sagemaker.settings.container_mounts = {"/wheels": TOOLS / "wheels"}
    sagemaker.settings.container_env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/wheels", "PIP_NO_COMPILE": "0"}
    farfit.write({f"foo/{name}": text for name, text in files_in(ROOT / "examples/digits").items()})
    result = farfit.run("fit", "foo/train.py", "--json")
    job = json.loads(result.stdout)
    assert "epoch 20" in result.stderr and f"billed to {aws.account}; $0.41 an hour for at most 1day" in result.stderr
    billed = sagemaker.job().describe()["BillableTimeInSeconds"]
    assert (job["state"], job["released"]) == ("succeeded", True)
    assert job["cost_usd"] == pytest.approx(billed * 0.408 / 3600)

    stranger = {"FARFIT_HOME": str(farfit.root / "other"), "FARFIT_PLUGIN_PATH": str(farfit.home / "plugins")}
    farfit.run("fetch", farfit.out, "foo/train", store, env=stranger)
    assert json.loads((farfit.out / "metrics.json").read_text())["accuracy"] > 0.9
    assert files_in(farfit.out) == files_in(farfit.project / "farfit-out" / job["id"])
    (archive,) = objects(prefix=f"out/{job['resource']}/output/").values()
    assert "model.joblib" in map(os.path.basename, members(archive))
    assert "epoch 20" in farfit.run("logs", job["id"], "--platform").stdout


def test_a_script_written_for_sagemaker_runs(farfit, aws, sagemaker):
    for key in ("data/a", "data-2/stray", "labels.csv", "labels.csv.bak"):
        aws.minio.client("s3").put_object(Bucket=aws.bucket, Key=key, Body=b"1")
    sagemaker.settings.fake_gpus = True
    script = """
        import json, os, sys
        env = os.environ
        print(json.dumps({
            "channels": {c: os.listdir(env["SM_CHANNEL_" + c.upper()]) for c in json.loads(env["SM_CHANNELS"])},
            "train": [env["SM_CHANNEL_TRAIN"], env["FARFIT_INPUT_TRAIN"]],
            "facts": [env["SM_" + name] for name in sys.argv[2:]],
            "dirs": json.loads(env["SM_TRAINING_ENV"])["channel_input_dirs"]["own"],
            "arg": sys.argv[1],
        }))
        open("/opt/ml/model/m", "w")
        open(env["SM_OUTPUT_DATA_DIR"] + "/report", "w")
    """
    own = write(farfit.root / "own", {"sub/b": "2"})
    inputs = [f"train=s3://{aws.bucket}/data", f"labels=s3://{aws.bucket}/labels.csv", f"own={own}"]
    long = "line one\n$(id) 模型 " + "x" * 3000
    args = [*(f"--input={text}" for text in inputs), "--gpu_spec=4xT4", "--config.hyperparameters=lr=0.1", "--", long]
    args += ["MODEL_DIR", "NUM_GPUS", "HOSTS", "CURRENT_HOST", "HPS", "HP_LR"]
    assert json.loads(farfit.fit(script, *args).stdout.splitlines()[-1]) == {
        "channels": {"train": ["a"], "labels": ["labels.csv"], "own": ["sub"]},
        "train": ["/opt/ml/input/data/train"] * 2,
        "facts": ["/opt/ml/model", "4", '["algo-1"]', "algo-1", '{"lr":0.1}', "0.1"],
        "dirs": "/opt/ml/input/data/own",
        "arg": long,
    }
    assert sorted(files_in(farfit.out)) == ["m", "output-data/report"]
    assert "train" in [channel["ChannelName"] for channel in sagemaker.job().request["InputDataConfig"]]


def test_a_dry_run_shows_the_real_request_and_asks_nothing(farfit, aws, sagemaker):
    config = ["subnets=subnet-1,subnet-2", "security_groups=sg-1", "kms_key=alias/k", "tags=team=vision"]
    args = [*(f"--config.{text}" for text in config), "--machine-type", "p3.2xlarge", "--spot", "--max-time", "2h"]
    farfit.write({"train.py": "import tensorflow"})
    nobody = {"AWS_ACCESS_KEY_ID": "", "AWS_ENDPOINT_URL": "", "AWS_REGION": "eu-south-1"}
    (job,) = farfit.json("fit", "train.py", "--dry-run", *args, env=nobody)["jobs"]
    (request,) = job["requests"]
    body = request["body"]
    assert aws.requests == [] and job["hourly_usd"] is None
    assert (request["method"], request["url"]) == ("POST", "https://api.sagemaker.eu-south-1.amazonaws.com/")
    assert list(model.problems(body, model.operation_model(request["operation"]).input_shape)) == []
    assert re.fullmatch(
        r"692866216735\.dkr\.ecr\.eu-south-1\.amazonaws\.com/tensorflow-training:[\d.]+-gpu-py312",
        body["AlgorithmSpecification"]["TrainingImage"],
    )
    assert body["VpcConfig"] == {"Subnets": ["subnet-1", "subnet-2"], "SecurityGroupIds": ["sg-1"]}
    assert body["OutputDataConfig"]["KmsKeyId"] == body["ResourceConfig"]["VolumeKmsKeyId"] == "alias/k"
    assert {"team", "farfit-owner", "farfit-job", "farfit-attempt", "farfit-expires"} == {
        t["Key"] for t in body["Tags"]
    }
    assert body["StoppingCondition"] == {"MaxRuntimeInSeconds": 9000, "MaxWaitTimeInSeconds": 95400}
    assert body["EnableManagedSpotTraining"] and "KeepAlivePeriodInSeconds" not in body["ResourceConfig"]
    folders = [channel["DataSource"]["S3DataSource"]["S3Uri"] for channel in body["InputDataConfig"]]
    assert all(folder.endswith("/") for folder in [*folders, body["CheckpointConfig"]["S3Uri"]])


def test_a_framework_that_the_image_lacks_is_installed(farfit, aws, sagemaker, objects):
    sagemaker.settings.hold = True
    for script, expected in [
        ("import jax", "jax[cuda12]\n"),
        ("import flax, os", "jax[cuda12]\nflax\n"),
        ("import torch", ""),
    ]:
        job = farfit.start(script, "--gpu-spec", "1xL4")
        (spec,) = objects(prefix=f"out/jobs/{job}/job.json").values()
        assert json.loads(spec)["environment"]["requirements"] == expected


def test_only_what_the_store_lacks_is_sent(farfit, aws, sagemaker, objects):
    def sent(script, **options):
        aws.requests.clear()
        farfit.start(script, f"--input=d={data}", **options)
        return sum(call.bytes_in for call in aws.requests if call.service == "s3")

    sagemaker.settings.hold = True
    noise = random.Random(2)
    farfit.write({f"pkg{n % 20}/f{n}": noise.randbytes(4096) for n in range(3000)})
    data = write(farfit.root / "data", {"rows": noise.randbytes(9 << 20)})
    assert sent("print(1)") > 21 << 20
    other = {"FARFIT_HOME": str(farfit.root / "other"), "FARFIT_PLUGIN_PATH": str(farfit.home / "plugins")}
    assert sent("print(1)", env=other) < 20_000
    farfit.run("cancel", "proj/train", env=other)
    assert sent("print(2)") < 20_000
    packs = objects(prefix="out/packs/")
    assert len(packs) == 4 and all(map(members, packs.values()))


def test_no_job_is_created_for_an_edit_that_could_not_be_stored(farfit, aws, sagemaker):
    farfit.fit("print(1)")
    refusal = aws.faults.error(
        "PutObject", "AccessDenied", status=403, times=None, match=lambda call: "/packs/" in call.params["Key"]
    )
    assert "AccessDenied" in farfit.fit("print(2)", status=1).stderr
    assert len(aws.calls("CreateTrainingJob")) == 1
    refusal.remove()
    assert farfit.fit("print(2)").stdout == "2\n"


def test_the_log_is_live_and_cancel_lets_the_script_save(farfit, aws, sagemaker, objects):
    secret = {"TOKEN": "t0p"}
    job = farfit.start(SAVES_ON_SIGTERM, "--secret", "TOKEN", "--resume-args=--again", env=secret, until="ready")
    wait_until(lambda: "ready" in farfit.run("logs", job, "--platform").stdout, "the line to reach CloudWatch")
    assert "t0p" not in json.dumps(sagemaker.job().request)
    assert b"farfit-test-secret" not in (farfit.home / "state/ledger.sqlite").read_bytes()
    assert farfit.json("cancel", job)["state"] == "cancelled"
    assert aws.meter.running == [] and objects(prefix=f"out/jobs/{job}/secrets.json") == {}
    assert not any((farfit.home / "state/credentials").iterdir())
    assert "attempt 2 late ['--again'] True" in farfit.run("resume", job, "--out", farfit.out, env=secret).stdout


@pytest.mark.parametrize(("warned", "word"), [(True, "late"), (False, "early")])
def test_a_spot_job_goes_on_without_sagemakers_own_sync(farfit, aws, sagemaker, objects, warned, word):
    sagemaker.settings.checkpoint_interval = None
    job = farfit.start(SAVES_ON_SIGTERM, "--spot", "--secret", "TOKEN", env={"TOKEN": "t0p"}, until="ready")
    wait_until(lambda: objects(prefix=f"out/jobs/{job}/attempt-1/node-0/manifest.json"), "a save while it runs")
    sagemaker.settings.hold = True
    sagemaker.job().interrupt(sigterm=warned)
    wait_until(lambda: farfit.status(job)["state"] == "recovering", "the interruption to show")
    sagemaker.settings.hold = False
    ended = farfit.json("wait", job)
    assert f"attempt 2 {word} [] True" in farfit.log(job)
    assert ended["attempt"] == 2 and len(aws.calls("CreateTrainingJob")) == 1
    assert ended["cost_usd"] == pytest.approx(sagemaker.job().describe()["BillableTimeInSeconds"] * 0.408 / 3600)
    farfit.run("fetch", farfit.out, job)
    assert files_in(farfit.out) == {"model": word.encode(), "notes": word.encode()}
    (archive,) = objects(prefix=f"out/{ended['resource']}/output/").values()
    assert "model" in map(os.path.basename, members(archive)) and "state" not in map(os.path.basename, members(archive))


def test_saves_survive_files_that_vanish_and_a_failing_store_is_said(farfit, aws, sagemaker, objects):
    script = """
        import os, time
        folder = os.environ["FARFIT_CHECKPOINT_DIR"]
        open(folder + "/state", "w").write("whole")
        with open("train.log", "w") as log:
            while True:
                print("step", file=log, flush=True)
                if not os.path.exists("/opt/ml/input/calm"):
                    for n in range(2000):
                        open(f"{folder}/{n}.tmp", "w").close()
                        os.remove(f"{folder}/{n}.tmp")
                    open("/opt/ml/input/calm", "w").close()
                time.sleep(0.01)
    """
    refused = aws.faults.error(
        "PutObject", "AccessDenied", status=403, times=None, match=lambda c: "/saves/" in c.params["Key"]
    )
    job = farfit.start(script, until="WARNING: the work so far is not saved")
    refused.remove()
    wait_until(lambda: farfit.run("fetch", farfit.out, job, "--checkpoints", status=None).returncode == 0, "a save")
    assert sorted(files_in(farfit.out)) == ["checkpoints/state", "train.log"]


def test_two_instances_fail_together(farfit, sagemaker):
    script = """
        import os, sys, time
        rank = os.environ["FARFIT_NODE_RANK"]
        print("rank", rank, "of", *map(os.environ.get, ["FARFIT_NUM_NODES", "FARFIT_MASTER_ADDR", "SM_HOSTS"]))
        open("m", "w").write(rank)
        if sys.argv[1:]:
            sys.exit(7) if rank == "1" else time.sleep(600)
    """
    log = farfit.fit(script, "--config.train_instance_count=2").stdout
    assert sorted(log.splitlines()) == [f'[{n}] rank {n} of 2 algo-1 ["algo-1","algo-2"]' for n in (0, 1)]
    assert files_in(farfit.out) == {"m": b"0", "node-1/m": b"1"}
    assert "exited with code 7 on node 1" in farfit.fit(script, "--nodes", "2", "--", "fail", status=1).stderr


def test_it_ends_and_saves_with_no_farfit_on_the_laptop(farfit, aws, sagemaker, objects):
    sagemaker.settings.hold = True
    job = farfit.start("open('m', 'w'); raise SystemExit(3)", "--secret", "TOKEN", env={"TOKEN": "t0p"})
    farfit.kill("supervise")
    sagemaker.settings.hold = False
    sagemaker.job().wait("Failed")
    assert aws.meter.running == [] and "exited with code 3" in sagemaker.job().failure_reason
    assert objects(prefix=f"out/jobs/{job}/secrets.json") == {}
    signed_out = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_ENDPOINT_URL": ""}
    assert farfit.json("wait", job, env=signed_out, status=1)["exit_code"] == 3
    assert farfit.json("fetch", farfit.out, job)["files"] == ["m"]


def test_a_runner_that_never_starts_is_explained_by_the_platforms_log(farfit, sagemaker):
    sagemaker.settings.container_env = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": ""}
    result = farfit.fit("", status=1)
    assert "it never started" in result.stderr and "no AWS credentials" in result.stdout


def test_limits_and_stops_from_outside(farfit, aws, sagemaker):
    assert "time limit" in farfit.fit(SLEEPS, "--max-time", "1s", status=1).stderr
    assert farfit.status()["state"] == "timed_out"

    job = farfit.status(farfit.start(SLEEPS, until="ready"))
    aws.client("sagemaker").stop_training_job(TrainingJobName=job["resource"])
    assert farfit.json("wait", job["id"], status=1)["state"] == "cancelled"

    job = farfit.start(SLEEPS, until="ready")
    aws.clock.advance(26 * 3600)
    assert farfit.json("wait", job, status=1)["state"] == "timed_out"


@pytest.mark.parametrize("spot", [[], ["--spot"]])
def test_no_capacity_fails_with_that_kind(farfit, aws, sagemaker, spot):
    sagemaker.settings.no_capacity.add("ml.g4dn.xlarge")
    job = farfit.start("", "--gpu-spec", "1xT4", *spot)
    aws.clock.advance(3 * 86400 if spot else 0)
    ended = farfit.json("wait", job, status=1)
    assert (ended["state"], ended["error_kind"], ended["cost_usd"]) == ("failed", "capacity", 0)


def test_a_refused_create_has_its_kind(farfit, aws, sagemaker):
    farfit.write({"train.py": ""})
    sagemaker.settings.quotas["ml.g4dn.xlarge"] = 0
    sagemaker.settings.not_in_region.add("ml.g6.xlarge")
    assert farfit.json("fit", "train.py", "--gpu-spec", "T4", status=1)["error"]["kind"] == "quota"
    assert "not available in this region" in farfit.run("fit", "train.py", "--gpu-spec", "L4", status=2).stderr
    assert "--build-driver" in farfit.run("fit", "train.py", "--image", "docker.io/library/python", status=2).stderr
    assert [job["state"] for job in farfit.json("ls")] == ["failed"] * 3 and not sagemaker.jobs


def test_a_job_asks_for_no_more_time_than_the_account_allows(farfit, sagemaker):
    def days(limit):
        farfit.start("", "--max-time", limit)
        return sagemaker.job().limits["MaxRuntimeInSeconds"] / 86400

    sagemaker.settings.hold = True
    assert (days("none"), days("5d")) == (5, 5)
    assert "Longest run time" in farfit.fit("", "--max-time", "6d", status=1).stderr
    sagemaker.settings.runtime_quota = 28 * 86400
    assert days("none") == 28


def test_a_type_with_its_own_disk_gets_no_volume_key(farfit, sagemaker):
    farfit.write({"train.py": ""})
    for name in "g5.xlarge", "r5d.large", "trn1.2xlarge":
        (job,) = farfit.json("fit", "train.py", "--dry-run", "--config.kms_key=k", "--machine-type", name)["jobs"]
        assert "VolumeKmsKeyId" not in job["requests"][0]["body"]["ResourceConfig"]


def test_a_write_that_s3_asks_to_have_repeated_is_repeated(farfit, aws, sagemaker):
    def is_conditional(call):
        return "if-none-match" in call.request.headers and call.params["Key"].endswith("claim.json")

    conflict = aws.faults.error("PutObject", "ConditionalRequestConflict", status=409, match=is_conditional)
    throttle = aws.faults.error("PutObject", "KMS.ThrottlingException")
    sagemaker.settings.hold = True
    farfit.start("")
    assert conflict.hits and throttle.hits


def test_a_key_that_s3_keeps_in_a_reply_of_200_is_removed_after_all(farfit, aws, store, objects):
    aws.minio.client("s3").put_object(Bucket=aws.bucket, Key="out/m", Body=b"1")
    aws.s3.removal_errors = ["InternalError", "AccessDenied"]
    farfit.run("storage", "rm", f"{store}/m", "--yes", env={"FARFIT_AWS_ROLE_NAME": aws.role_name})
    assert objects() == {} and aws.calls("DeleteObjects")[-1].role


def test_lost_replies_throttling_and_outages_make_one_job(farfit, aws, sagemaker):
    faults = [aws.faults.throttle("CreateTrainingJob"), aws.faults.lose_reply("CreateTrainingJob")]
    faults.append(aws.faults.lose_reply("PutObject", match=lambda call: call.params["Key"].endswith("claim.json")))
    job = farfit.start(SLEEPS, until="ready")
    assert len(sagemaker.jobs) == 1 and all(fault.hits for fault in faults)

    outage = aws.faults.error("DescribeTrainingJob", "AccessDeniedException", times=None)
    wait_until(lambda: "cannot be asked" in (farfit.status(job)["message"] or ""), "the outage to show")
    assert not aws.calls("StopTrainingJob")
    outage.remove()
    raced = aws.faults.error("StopTrainingJob", "ValidationException", "The training job is in status Completed.")
    assert farfit.json("cancel", job)["state"] == "cancelled" and raced.hits


@pytest.mark.parametrize(("code", "status"), [("NoSuchBucket", 404), ("AccessDenied", 403)])
def test_cancel_stops_the_billing_although_the_store_is_lost(farfit, aws, sagemaker, code, status):
    job = farfit.start(SLEEPS, until="ready")
    lost = aws.faults.error("GetObject", code, status=status, times=None)
    with farfit.popen("cancel", job) as cancelling:
        wait_until(lambda: aws.meter.running == [], "the machine to stop")
        if code == "AccessDenied":
            lost.remove()
        assert cancelling.wait(timeout=60) == 0


def test_the_plugin_passes_every_conformance_check(farfit, aws, store, objects):
    aws.sagemaker.settings.page_size = 1
    aws.faults.throttle("ListTrainingJobs", times=2)
    args = ["plugins", "check", "aws", f"--config.output_path={store}", f"--config.role_name={aws.role_arn}"]
    farfit.run(*args, status=2)
    assert aws.requests == []
    assert [outcome["result"] for outcome in farfit.json(*args, "--yes")] == ["passed"] * 12
    assert aws.meter.running == [] and {key.split("/")[1] for key in objects()} == {"runner"}
