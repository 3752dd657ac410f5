"""Snapshots, and what follows a preemption."""

import json
from datetime import datetime

import pytest

from e2e.cli import files_in
from e2e.gcp.scripts import MODEL, SAVES_ON_SIGTERM, close_laptop, config, only
from sim.wait import wait_until

pytestmark = pytest.mark.usefixtures("tidy")
SPOT = ["-p", "gcp-gpu", "--spot", "--save-quiet=300ms"]

# It knows nothing of farfit or of signals, and writes each save in place, slowly, as two files.
# However long an attempt lasts, it leaves a step for each of the ATTEMPTS after it.
TRAINING = """
    import hashlib, os, time
    step, weights = 0, b"0" * 64
    if os.path.exists("checkpoint.pt"):
        step, weights = int(open("step.txt").read()), open("checkpoint.pt", "rb").read()
    log = open("train.log", "a", buffering=1)
    later = int(os.environ.get("ATTEMPTS", 1)) - int(os.environ["FARFIT_ATTEMPT"])
    while step < STEPS:
        if step == STEPS - later:
            time.sleep(600)
        step, weights = step + 1, hashlib.sha256(weights).hexdigest().encode()
        with open("checkpoint.pt", "wb", buffering=0) as checkpoint:
            checkpoint.write(weights[:32])
            time.sleep(0.15)
            checkpoint.write(weights[32:])
        time.sleep(0.1)
        open("step.txt", "w").write(str(step))
        for _ in range(100):
            print("batch", file=log)
            time.sleep(0.01)
        print("step", step)
    open(os.environ["FARFIT_OUTPUT_DIR"] + "/weights", "wb").write(weights)
"""


def manifest(gcp, job, attempt=1, rank=0):
    bucket, key = only(gcp.buckets), f"jobs/{job}/attempt-{attempt}/node-{rank}/manifest.json"
    return json.loads(bucket.read(key)) if key in bucket.objects else {}


def step_in(farfit, job, attempt):
    """Waits until that attempt has trained a step."""
    mark = "" if attempt == 1 else f"attempt {attempt}:"
    wait_until(lambda: mark in (log := farfit.log(job)) and "step" in log.split(mark or "\0")[-1], f"attempt {attempt}")


def test_a_script_that_is_killed_in_a_save_goes_on_from_the_one_before(farfit, gcp):
    script = """
        import os, signal, time
        if os.path.exists("model.pt"):
            raise SystemExit(print("found", open("model.pt").read()))
        open("model.pt", "w").write("whole")
        while not os.path.exists("/go"):
            time.sleep(0.02)
        half = open("model.pt", "w")
        print("ha", end="", file=half, flush=True)
        time.sleep(2)
        print("stalled")
        signal.pause()
    """
    job = farfit.start(script, *SPOT)
    wait_until(lambda: farfit.status(job)["checkpoint_at"], "a snapshot")
    assert "checkpoint" in farfit.run("status", job).stdout
    only(gcp.vms).machine.put("/go", b"")
    farfit.wait_for_log(job, "stalled")
    gcp.preempt(only(gcp.vms).name, warning=3)
    farfit.run("wait", job)
    assert "found whole" in farfit.log(job) and "in the middle of a save" in farfit.log(job)


def test_a_script_that_ends_well_on_a_notice_before_its_runner_has_heard_of_it_has_not_succeeded(farfit, gcp):
    script = """
        import os, time, urllib.request
        if os.path.exists("saved"):
            raise SystemExit(print("went on"))
        url = f"http://{os.environ['GCE_METADATA_HOST']}/computeMetadata/v1/instance/preempted"
        print("training")
        request = urllib.request.Request(url, headers={"Metadata-Flavor": "Google"})
        while urllib.request.urlopen(request).read() != b"TRUE":
            time.sleep(0.01)
        open("saved", "w").close()
    """
    job = farfit.start(script, *SPOT, until="training")
    gcp.preempt(only(gcp.vms).name, warning=10)
    assert farfit.json("wait", job)["attempt"] == 2 and "went on" in farfit.log(job)


def test_a_damaged_snapshot_gives_way_to_the_one_before_and_unchanged_files_are_sent_once(farfit, gcp):
    script = """
        import os, signal, sys, time
        if os.path.exists("step"):
            raise SystemExit(print("found", open("step").read(), *sys.argv[1:]))
        open("frozen", "w").write("never changes")
        for step in range(1, 6):
            open("step", "w").write(str(step))
            while not os.path.exists(f"/go{step}"):
                time.sleep(0.02)
    """
    job = farfit.start(script, *SPOT, "--resume-args=--resume")
    for step in range(1, 6):
        wait_until(lambda step=step: manifest(gcp, job).get("number") == step, f"snapshot {step}")
        only(gcp.vms).machine.put(f"/go{step % 5}", b"")
    bucket = only(gcp.buckets)
    saves = lambda: [key.partition("/saves/")[2] for key in bucket.keys("jobs/") if "/saves/" in key]  # noqa: E731
    wait_until(lambda: saves() == ["1/project/frozen", *(f"{n}/project/step" for n in (3, 4, 5))], "pruning")
    bucket.objects[f"jobs/{job}/attempt-1/node-0/saves/5/project/step"].data = b"X"
    gcp.preempt(only(gcp.vms).name, notice=0)
    farfit.run("wait", job)
    assert "is damaged" in farfit.log(job) and "found 4 --resume" in farfit.log(job)


def test_a_script_that_saves_faster_than_the_upload_is_still_stored(farfit, gcp):
    script = """
        import itertools, time
        for step in itertools.count():
            for name in "ab":
                open(name, "w").write(str(step))
            time.sleep(0.5)
    """
    upload = gcp.faults.stall("storage.xml.PutObject", match=lambda call: "/saves/" in call.request.path)
    job = farfit.start(script, *SPOT[:3])
    wait_until(lambda: upload.hits, "an upload")
    machine = only(gcp.vms).machine
    step = lambda: machine.run("sh", "-c", "cat /var/lib/farfit/state/work/*/project/b").stdout  # noqa: E731
    then = step()
    wait_until(lambda: step() not in (then, ""), "another save")
    upload.remove()
    saved = wait_until(lambda: manifest(gcp, job), "a snapshot")
    # A try that the script spoilt before anything was sent has used up a number.
    stalled = next(call.request.path for call in gcp.calls if "/saves/" in call.request.path)
    assert f"/saves/{saved['number']}/" in stalled and len({file["crc64"] for file in saved["files"]}) == 1


def test_a_sync_that_fails_is_said_in_the_log_and_the_status(farfit, gcp):
    gcp.faults.fail("storage.xml.PutObject", 403, match=lambda call: "/saves/" in call.request.path, times=None)
    job = farfit.start("import signal\nopen('a', 'w').write('1')\nsignal.pause()", *SPOT, until="is not saved")
    wait_until(lambda: "its work is not being saved" in (farfit.status(job)["message"] or ""), "a warning")
    assert farfit.status(job)["checkpoint_at"] is None


def test_the_workers_of_a_pod_go_on_from_the_same_step(farfit, gcp):
    script = """
        import os, time
        if os.path.exists("shard"):
            raise SystemExit(print("found", open("shard").read()))
        for step in (1, 2):
            open("shard", "w").write(str(step))
            while not os.path.exists(f"/go{step}"):
                time.sleep(0.02)
    """
    job = farfit.start(script, "-p", "gcp-tpu", "--tpu-spec=v4-16", "--spot")
    wait_until(lambda: manifest(gcp, job) and manifest(gcp, job, rank=1), "a save of each")
    both = max(datetime.fromisoformat(manifest(gcp, job, rank=rank)["from"]) for rank in (0, 1))
    wait_until(
        lambda: (at := farfit.status(job)["checkpoint_at"]) and datetime.fromisoformat(at) >= both,
        "a moment at which both saves were true",
    )
    upload = gcp.faults.stall("storage.xml.PutObject", match=lambda call: "attempt-1/node-1/saves" in call.request.path)
    first, second = only(gcp.nodes).machines
    # In turn, or the second could still vouch for its first step once the first has saved its second.
    second.put("/go1", b"")
    wait_until(lambda: upload.hits, "the upload that is lost")
    first.put("/go1", b"")
    wait_until(lambda: manifest(gcp, job).get("number") == 2, "one worker's second save")
    gcp.preempt(only(gcp.nodes).name, notice=0)
    farfit.run("wait", job)
    assert {"[0] found 1", "[1] found 1"} <= set(farfit.log(job).splitlines())


def test_zones_are_tried_in_turn_with_the_reason_for_each(farfit, gcp):
    zones = config(zones="us-west4-a,us-central1-a,us-east1-d")
    gcp.settings.quotas["us-west4/NVIDIA_L4_GPUS"] = 0
    gcp.settings.stockouts["us-central1-a"] = "details"
    ran = farfit.fit(MODEL, "-p", "gcp-gpu", *zones)
    assert "passed over us-west4-a: it needs 1 of the quota" in ran.stderr and files_in(farfit.out) == {
        "weights": b"w0"
    }
    job = farfit.status()
    assert "in us-east1-d" in job["machine"] and "us-central1-a" in only(job["setbacks"]) and len(gcp.buckets) == 1

    gcp.settings.tpu_quotas["us-east5-b/v6e"] = 0
    gcp.settings.stockouts["us-east1-d"] = "plain"
    said = farfit.fit(MODEL, "-p", "gcp-tpu", *config(zones="us-east5-b,us-east1-d"), status=1).stderr
    assert "there is no room: v6e-1 in us-east5-b" in said and "; v6e-1 in us-east1-d" in said
    farfit.fit(MODEL, "-p", "gcp-gpu", *zones, *config(zone="us-central1-a"), status=1)
    assert farfit.status()["attempt"] == 1


def test_a_preempted_job_waits_for_its_supervisor_and_for_room_and_keeps_its_time_limit(farfit, gcp):
    farfit.write({"train.py": SAVES_ON_SIGTERM})
    assert "once farfit runs on this computer" in farfit.run("fit", "train.py", "-d", *SPOT, "--max-time=1h").stderr
    farfit.wait_for_log("proj/train", "ready")
    close_laptop(farfit)
    gcp.settings.stockouts["us-central1-a"] = "plain"
    gcp.preempt(only(gcp.vms).name)
    assert gcp.leftovers() == []
    wait_until(lambda: len(farfit.status()["setbacks"]) >= 2, "a try that finds no room")
    gcp.settings.stockouts.clear()
    farfit.wait_for_log("proj/train", "restored 1 file")
    first, *_, last = (call.body["scheduling"]["maxRunDuration"] for call in gcp.calls_to("compute.instances.insert"))
    assert 0 < int(first["seconds"]) - int(last["seconds"]) < 60


def test_a_script_that_fails_is_not_retried_and_a_machine_out_of_reach_is_not_replaced(farfit, gcp):
    assert farfit.fit("raise SystemExit(3)", *SPOT, status=1) and farfit.status()["attempt"] == 1
    job = farfit.start(SAVES_ON_SIGTERM, *SPOT, until="ready")
    outage = gcp.faults.fail("compute.instances.get", 503, times=None)
    wait_until(lambda: outage.hits > 3, "several failed looks")
    wait_until(lambda: "cannot be asked" in (farfit.status(job)["message"] or ""), "word of the outage")
    assert len(gcp.meter.charges) == 2 and gcp.meter.running
