"""Images, built and run by real Podman and real Docker."""

import io
import json
import subprocess
import tarfile
from pathlib import Path

import pytest

from e2e.cli import files_in, wheel, write
from sim.wait import wait_until

BUILDING = "building the image"
FIT = """
    import os, slope
    weight = 0.0
    for _ in range(200):
        weight -= 0.01 * sum(2 * (weight * x - slope.VALUE * x) * x for x in range(4))
    print("weight", round(weight, 3))
    open("/opt/ml/model/weight", "w").write(str(round(weight, 3)))
"""


@pytest.fixture(params=["podman", "docker"])
def engine(request, farfit):
    engine = request.getfixturevalue(request.param)
    engine.alias("docker.io/library/python:3.12-slim")
    (farfit.bin / request.param).symlink_to(engine.program)
    farfit.env |= engine.env | {"FARFIT_CONTAINER_ENGINE": request.param}
    return engine


@pytest.fixture
def project(farfit):
    requirements = "--no-index\n--extra-index-url https://me:s3cr3t@index.example\n./slope-1-py3-none-any.whl"
    farfit.write({"foo/model.py": FIT, "foo/requirements.txt": requirements, "foo/.env": "KEY=s3cr3t"})
    farfit.write({"foo/.dockerignore": "*"})
    wheel(farfit.project / "foo", "slope", "VALUE = 3")


def layers(engine, image):
    """Every byte of an image but its base layer."""
    saved = subprocess.check_output([engine.program, "save", image], env={"PATH": "/usr/bin", **engine.env})
    with tarfile.open(fileobj=io.BytesIO(saved)) as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        return b"".join(archive.extractfile(name).read() for name in [manifest["Config"], *manifest["Layers"][1:]])


def test_build_push_train_and_fetch_elsewhere(farfit, aws, engine, store, project):
    fit = ["fit", "foo/model.py", "--build-driver=local", "--train-driver=sagemaker", f"--config.output_path={store}"]
    fit.append(f"--config.role_name={aws.role_name}")
    first = farfit.run(*fit)
    assert first.stdout == "weight 3.0\n" and BUILDING in first.stderr
    image = aws.sagemaker.job().request["AlgorithmSpecification"]["TrainingImage"]
    assert image.startswith(f"{aws.ecr.address}/farfit-sagemaker/foo@sha256:")
    assert engine.run("image", "inspect", "--format={{.Os}}/{{.Architecture}}", image).stdout == "linux/amd64\n"
    content = layers(engine, image)
    assert b"VALUE = 3" in content and b"s3cr3t" not in content and b"slope.VALUE" not in content
    logins = Path(engine.env.get("REGISTRY_AUTH_FILE") or f"{engine.env['DOCKER_CONFIG']}/config.json")
    assert not logins.exists() or aws.ecr.address not in logins.read_text()

    farfit.write({"foo/model.py": FIT.replace("slope.VALUE", "2 * slope.VALUE")})
    assert BUILDING not in farfit.run(*fit).stderr
    assert {job.request["AlgorithmSpecification"]["TrainingImage"] for job in aws.sagemaker.jobs} == {image}
    stranger = {"FARFIT_HOME": str(farfit.root / "other"), "FARFIT_PLUGIN_PATH": str(farfit.home / "plugins")}
    farfit.run("fetch", farfit.out, "foo/model", store, env=stranger)
    assert files_in(farfit.out) == {"weight": b"6.0"} and aws.meter.running == []


def test_the_rehearsal_on_this_computer(farfit, engine, project):
    engine.alias("docker.io/nvidia/cuda:12.8.1-runtime-ubuntu24.04")
    farfit.run("init", "foo/model.py")
    farfit.run("fit", "foo/model.py", status=2)
    for driver in ("local", "local-gpu"):
        assert farfit.run("fit", "foo/model.py", "--build-driver", driver, "--out", farfit.out).stdout == "weight 3.0\n"
    assert files_in(farfit.out) == {"weight": b"3.0"}


def test_the_users_own_dockerfile_sees_no_secret(farfit, engine):
    farfit.write({"Dockerfile": f"FROM {engine.base_image}\nCOPY . /src", ".env": "KEY=1", "note": ""})
    listed = farfit.run("fit", "--command", "ls -A /src", "--build-driver", "local")
    assert listed.stdout.split() == ["Dockerfile", "note"]
    farfit.write({"Dockerfile": f"FROM {engine.base_image}\nRUN echo broken; false"})
    said = farfit.run("fit", "--command", "true", "--build-driver", "local", status=1).stderr
    assert "broken" in said and "could not be built" in said and len(farfit.json("ls")) == 1


def test_a_given_image_has_inputs_secrets_and_awkward_paths(farfit, engine):
    data = write(farfit.root / 'a,b:c "d"', {"x": "1"})
    line = (
        'cat "$FARFIT_INPUT_D/x"; echo " ${#TOKEN} $V {output}"; touch "$FARFIT_INPUT_D/y" 2>/dev/null; touch m; exit 5'
    )
    args = [
        "--image",
        engine.base_image,
        f"--input=d={data}",
        "--secret",
        "TOKEN",
        "--env",
        "V=$(id)\n.",
        "--out",
        farfit.out,
    ]
    assert (
        farfit.run("fit", "--command", line, *args, env={"TOKEN": "abc"}, status=1).stdout
        == "1 3 $(id)\n. /opt/ml/model\n"
    )
    assert farfit.json("ls")[0]["exit_code"] == 5
    assert list(files_in(farfit.out)) == ["m"] and list(files_in(data)) == ["x"]


@pytest.mark.parametrize("what", [["train.py"], ["--command", "python train.py; echo never"]])
def test_cancel_reaches_the_script_in_its_container(farfit, engine, what):
    script = """
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.5), print("saved"), sys.exit()))
        print("ready")
        time.sleep(600)
    """
    farfit.write({"train.py": script})
    job = farfit.json("fit", *what, "--train_image", engine.base_image, "--detach")["id"]
    farfit.wait_for_log(job, "ready")
    assert farfit.json("cancel", job)["state"] == "cancelled"
    assert farfit.log(job).endswith("saved\n") and engine.run("ps", "--all", "--quiet").stdout == ""


@pytest.mark.parametrize("ending", ["cancel", "runner dies"])
def test_a_stubborn_container_is_removed(farfit, engine, ending):
    args = ["--command", "trap '' TERM; echo ready; sleep 600", "--image", engine.base_image, "--stop-grace", "1s"]
    job = farfit.json("fit", *args, "--detach")["id"]
    farfit.wait_for_log(job, "ready")
    farfit.run("cancel", job) if ending == "cancel" else farfit.kill("runner")
    farfit.run("wait", job, status=1)
    wait_until(lambda: engine.run("ps", "--quiet").stdout == "", "the container to end")


def test_no_engine_is_found_out_first(farfit):
    assert (
        "Podman or Docker" in farfit.fit("", "--build-driver", "local", env={"PATH": str(farfit.bin)}, status=2).stderr
    )
    assert "did you mean `local-gpu`" in farfit.fit("", "--build-driver", "local_gpu", status=2).stderr
