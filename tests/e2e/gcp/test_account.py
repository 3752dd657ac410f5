"""Credentials, gcloud's files, and `gs://`."""

import codecs
import os
from pathlib import Path

import pytest

from e2e.cli import files_in, write
from e2e.gcp.scripts import MODEL, only


@pytest.fixture
def gcloud(farfit):
    """The user's gcloud folder, as the only source of credentials."""
    del farfit.env["GOOGLE_APPLICATION_CREDENTIALS"]
    return write(Path(farfit.env["HOME"]) / ".config/gcloud", {"active_config": "lab\r\n"})


def as_windows_saves(path):
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))


def test_a_persons_login_and_gclouds_zone_serve_a_job_to_its_end(farfit, gcp, gcloud, tidy):
    gcp.auth.authorized_user_file(gcloud / "application_default_credentials.json")
    write(gcloud, {"configurations/config_lab": f"[core]\nproject = {gcp.project}\n\n[compute]\nzone = us-east1-d\n"})
    for name in ("application_default_credentials.json", "configurations/config_lab"):
        as_windows_saves(gcloud / name)
    booting = gcp.hold("compute.instances.insert")
    job = farfit.start(MODEL, "-p", "gcp")
    write(gcloud, {"configurations/config_lab": "[core]\nproject = another\n"})
    gcp.auth.expire_tokens()
    booting.release()
    assert farfit.json("wait", job)["machine"] == "g2-standard-4 in us-east1-d (1xL4)"
    assert only(gcp.calls_to("compute.instances.insert")).identity == gcp.iam.person


@pytest.mark.parametrize("source", ["key", "impersonation", "token", "gcloud"])
def test_each_source_of_credentials_is_used(farfit, gcp, gcloud, source):
    gcp.make_bucket("data").put("a", "1")
    robot = gcp.iam.add_service_account("robot", "roles/storage.objectViewer")
    if source == "key":
        farfit.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(key := gcp.auth.key_file(robot))
        as_windows_saves(key)
    elif source == "impersonation":
        gcp.auth.impersonated_file(robot, gcloud / "application_default_credentials.json")
    elif source == "token":
        farfit.env["CLOUDSDK_AUTH_ACCESS_TOKEN"] = gcp.auth.issue(robot)
    else:
        farfit.tool("gcloud", f"echo {gcp.auth.issue(robot)}")
        # It is not run until it has a login.
        assert "no Google credentials" in farfit.run("storage", "ls", "gs://data", status=1).stderr
        write(gcloud, {"configurations/config_lab": f"[core]\naccount = {robot}\n"})
    assert only(farfit.json("storage", "ls", "gs://data"))["path"] == "a"
    assert gcp.calls[-1].identity == robot


def test_credentials_that_are_refused_say_how_to_sign_in(farfit, gcp):
    gcp.auth.revoke_credentials()
    error = farfit.json("storage", "ls", "gs://data", status=1)["error"]
    assert error["kind"] == "auth" and "application-default login" in error["hint"]


def test_a_cloned_project_cannot_redirect_credentials(farfit, gcp):
    for key in ("endpoint", "credentials_file", "service_account", "metadata_host"):
        farfit.write({"farfit.toml": f"[providers.gcp]\n{key} = 'x'"})
        assert key in farfit.fit(MODEL, "-p", "gcp", status=2).stderr
    assert gcp.calls == []


def test_files_go_to_a_bucket_and_back_through_cuts_and_pages(farfit, gcp):
    bucket = gcp.make_bucket("data")
    gcp.settings.page_size = 2
    files = {"big": os.urandom(40 << 20), "empty": b"", "a b/é+%20?#.txt": b"odd", "c/d": b"d"}
    write(farfit.root / "up", files)
    gcp.faults.cut_request("storage.xml.UploadPart")
    gcp.faults.throttle("storage.xml.PutObject", times=2)
    gcp.faults.cut_reply("storage.xml.GetObject", match=lambda call: call.request.path.endswith("/big"))
    farfit.run("storage", "cp", farfit.root / "up", "gs://data/set")
    assert all("x-goog-hash" in call.request.headers for call in gcp.calls if call.request.method == "PUT")
    assert bucket.read("set/a b/é+%20?#.txt") == b"odd" and not gcp.uploads
    farfit.run("storage", "cp", "gs://data/set", farfit.out)
    assert files_in(farfit.out) == files
    assert farfit.json("storage", "sync", farfit.root / "up", "gs://data/set")["unchanged"] == 4
    farfit.run("storage", "rm", "--recursive", "--yes", "gs://data/set")
    assert bucket.keys() == []
    assert "does not exist" in farfit.run("storage", "ls", "gs://no-such-bucket", status=2).stderr
