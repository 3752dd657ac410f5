"""Real libraries, well and badly behaved."""

import os
import shutil
import subprocess

import pytest

from e2e.cli import files_in, write
from sim.wait import wait_until

SLEEPS = "import os, time; print(os.getpid(), 'ready'); time.sleep(600)"


@pytest.fixture
def nice(built):
    return built("libfarfit_plugin_nice.so")


@pytest.fixture
def unruly(farfit, built):
    """Installs the misbehaving plugin under a name, which decides what it does."""
    return lambda name: farfit.install(built("examples/libunruly.so"), f"{name}.so")


def c_library(folder, name, source, *flags):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", folder / name, "-xc", "-", *flags], input=source.encode(), check=True
    )
    return folder / name


def test_copying_the_example_in_is_the_whole_installation(farfit, nice):
    script = "import os; print(os.nice(0)); open('m', 'w')"
    assert "farfit home/plugins" in farfit.fit(script, "-p", "nice", status=2).stderr
    farfit.install(nice)
    result = farfit.fit(script, "--train_driver", "nice", "--config.level=19", env={"FARFIT_LOG": "debug"})
    assert result.stdout == "19\n" and files_in(farfit.out) == {"m": b""}
    assert "debug farfit_plugin_nice: starting farfit-train-" in result.stderr
    (farfit.home / "plugins" / nice.name).unlink()
    assert farfit.log("proj/train") == "19\n"
    outcomes = farfit.json("plugins", "check", nice)
    assert [outcome["result"] for outcome in outcomes if outcome["check"].startswith("train")] == ["passed"] * 4


def test_a_providers_settings_are_layered_and_checked(farfit, nice, unruly):
    def machine(*args, **options):
        return farfit.json("fit", "train.py", "-p", "nice", "--dry-run", *args, **options)["jobs"][0]["machine"][-2:]

    farfit.install(nice)
    farfit.write({"train.py": ""})
    assert machine() == "10"
    write(farfit.home, {"config.toml": "[providers.nice]\nlevel = 11"})
    assert machine() == "11"
    farfit.write({"farfit.toml": "[providers.nice]\nlevel = 12\n[providers.plain]\nendpoint = 'http://x'"})
    assert machine() == "12"
    assert machine(env={"FARFIT_NICE_LEVEL": "13"}) == "13"
    assert machine("--config.level", "14", env={"FARFIT_NICE_LEVEL": "13"}) == "14"
    assert "did you mean `level`?" in farfit.fit("", "-p", "nice", "--config.levle=1", status=2).stderr
    unruly("plain")
    assert "line 4, column 1: a project's file may not set `endpoint`" in farfit.fit("", "-p", "plain", status=2).stderr


def test_each_bad_file_is_named_and_the_others_work(farfit, built, nice, unruly):
    folder = farfit.home / "plugins"
    gone = c_library(farfit.root, "libgone.so", "int gone() { return 1; }")
    needy = c_library(folder, "needy.so", "int gone(); int f() { return gone(); }", f"-L{farfit.root}", "-lgone")
    gone.unlink()
    expected = {
        write(folder, {"text.so": "not a library " * 9}) / "text.so": "invalid ELF header",
        write(folder, {"cut.so": nice.read_bytes()[:50_000]}) / "cut.so": "crashed while loading",
        c_library(folder, "other.so", "int f() { return 1; }"): "not a farfit plugin",
        needy: "libgone.so: cannot open shared object file",
        farfit.install(built("examples/libwrong_abi.so")): "another ABI",
        unruly("panics"): "panicked: on purpose",
        unruly("aborts"): "crashed while loading",
        unruly("hangs"): "did not finish loading",
        unruly("babbles"): "makes no sense",
        unruly("local"): "taken by the built-in provider",
        farfit.install(nice, "second.so"): f"taken by {farfit.install(nice, 'first.so')}",
    }
    errors = {row["path"]: row["error"] for row in farfit.json("plugins", "ls") if row["error"]}
    assert errors.keys() == set(map(str, expected))
    for path, words in expected.items():
        assert str(path) in errors[str(path)] and words in errors[str(path)]
    assert farfit.fit("print(1)", "-p", "nice").stdout == "1\n"
    farfit.env["FARFIT_PLUGIN_TIMEOUT"] = "36s"
    assert "needy.so" in farfit.fit("", "-p", "needy", status=2).stderr


def test_only_the_plugins_in_use_are_loaded(farfit, nice, unruly):
    farfit.install(nice)
    for name in ("one", "two", "unused"):
        unruly(name)
    for name in ("nice", "one", "two"):
        job = farfit.start(SLEEPS, "-p", name, until="ready")
        wait_until(lambda job=job: farfit.status(job)["state"] == "running", "the supervisor to see it")
    with open(f"/proc/{farfit.processes('supervise')[0]}/maps") as maps:
        loaded = {line.strip().rpartition("/")[2] for line in maps if "/plugins/" in line}
    assert loaded == {nice.name, "one.so", "two.so"}


def test_where_plugins_are_and_are_not_looked_for(farfit, nice):
    def usable(**options):
        return [row["path"] for row in farfit.json("plugins", "ls", **options) if not row["error"]][1:]

    shutil.copy(nice, farfit.project)
    assert usable() == usable(env={"FARFIT_PLUGIN_PATH": ".:"}) == []
    farfit.env["FARFIT_PLUGIN_PATH"] = str(farfit.root / "first")
    for folder in ("lib/farfit/plugins", "install", "farfit home/plugins", "first"):
        (farfit.root / folder).mkdir(parents=True, exist_ok=True)
        assert usable() != [shutil.copy(nice, farfit.root / folder)] == usable()
    for path in (farfit.root / "first", farfit.root / "first" / nice.name):
        path.chmod(0o777)
        assert f"{path} is world-writable" in farfit.run("plugins", "ls").stderr
        assert usable() == [str(farfit.home / "plugins" / nice.name)]
        path.chmod(0o755)


@pytest.mark.parametrize(
    ("fault", "words"),
    [("panic", "panicked: on purpose"), ("hang", "no answer"), ("block", "no answer"), ("babble", "makes no sense")],
)
def test_a_fault_in_a_call_names_the_file(farfit, unruly, fault, words):
    path = unruly("plain")
    # A twelfth of the timeout limits the first loading too, so that is done beforehand.
    farfit.run("plugins", "ls")
    args = ["fit", "--command", "true", "-p", "plain", f"--config.fault=plan:{fault}"]
    error = farfit.json(*args, env={"FARFIT_PLUGIN_TIMEOUT": "12s"} if words == "no answer" else {}, status=1)["error"]
    assert error["kind"] == "plugin_fault" and str(path) in error["message"] and words in error["message"]


def test_a_hung_call_is_cancelled_and_holds_up_no_other_provider(farfit, unruly):
    unruly("plain")
    os.mkfifo(gate := farfit.root / "gate")
    stuck = farfit.start(SLEEPS, "-p", "plain", "--config.fault=observe:hang")
    other = farfit.start(f"open({str(gate)!r}).read()")
    # It would leave a submit half a second for some calls, so only the next supervisor gets it.
    farfit.kill("supervise")
    farfit.env["FARFIT_PLUGIN_TIMEOUT"] = "6s"
    farfit.run("ls")
    gate.write_text("go")
    wait_until(lambda: farfit.status(other)["state"] == "succeeded", "the supervisor to finish the other job")
    assert "no answer" in wait_until(lambda: farfit.status(stuck)["message"], "the hang to be reported")
    log = farfit.home / "state/supervisor.log"
    wait_until(lambda: "the call was dropped" in log.read_text(), "the plugin to drop its future")
    assert farfit.processes("runner"), "a job that cannot be observed must be left alone"

    for pid in farfit.processes("runner"):
        subprocess.run(["kill", str(pid)], check=True)
    wait_until(lambda: not farfit.processes("runner"), "the runner to stop")
    farfit.kill("supervise")
    shutil.rmtree(farfit.home / "state")


def test_a_submit_that_fails_after_creating_is_cleaned_up(farfit, unruly):
    unruly("plain")
    farfit.fit(SLEEPS, "-p", "plain", "--config.fault=submit:panic", status=1)
    job = farfit.json("wait", "proj/train", status=1)
    assert job["released"] and "could not be submitted" in job["message"]
    assert not farfit.processes("runner")


@pytest.mark.parametrize(("when", "state"), [("submit", "succeeded"), ("before-submit", "failed")])
def test_a_command_killed_during_submit_leaves_no_untracked_run(farfit, unruly, when, state):
    unruly("plain")
    farfit.write({"train.py": ""})
    with farfit.popen("fit", "train.py", "-p", "plain", f"--config.fault={when}:hang") as submitting:
        marker = "node-0/status.json" if when == "submit" else "claim.json"
        wait_until(lambda: list(farfit.home.glob(f"state/store/jobs/*/*/{marker}")), "the submit to be under way")
        submitting.kill()
    assert farfit.json("wait", "proj/train", status=None)["state"] == state


@pytest.mark.parametrize("version", ["older", "newer"])
def test_plugins_of_other_versions_work(farfit, unruly, version):
    unruly(version)
    assert farfit.fit("import time; time.sleep(0.3); print(1)", "-p", version).stdout == "1\n"


def test_an_option_that_a_plugin_does_not_know_is_refused(farfit, nice, unruly):
    farfit.install(nice)
    unruly("older")
    assert "cannot honour --max-cost" in farfit.fit("", "-p", "nice", "--max-cost", "5", status=2).stderr
    assert "does not know the option" in farfit.fit("", "-p", "older", "--max-cost", "5", status=2).stderr
    assert farfit.json("ls") == []


def test_an_alias_means_whichever_plugin_can_honour_the_request(farfit, unruly):
    def chosen(*args):
        job = farfit.json("fit", "--command", "true", "--dry-run", *args)["jobs"][0]
        return job["provider"], job["machine"]

    unruly("with-gpu")
    unruly("with-tpu")
    assert chosen("-p", "shared", "--gpu-spec", "1") == ("with-gpu", "with-gpu")
    assert chosen("-p", "shared", "--tpu-spec", "v6e-4") == ("with-tpu", "with-tpu")
    assert chosen("-p", "managed", "--spot") == ("managed", "managed")


def test_a_billed_job_has_limits_and_says_its_worst_case(farfit, unruly):
    unruly("billed")
    assert "at most 1day: up to $86400.00" in farfit.fit("", "-p", "billed").stderr
    assert "no time limit" in farfit.fit("", "-p", "billed", "--max-time", "none").stderr
    farfit.fit(SLEEPS, "-p", "billed", "--max-cost", "2", status=1)
    job = farfit.status()
    assert (job["state"], job["max_seconds"]) == ("timed_out", 2) and job["cost_usd"] >= 2


def test_the_suite_asks_before_it_bills_and_fails_a_wrong_plugin(farfit, unruly):
    assert "--yes" in farfit.run("plugins", "check", unruly("billed"), status=2).stderr
    assert not (farfit.home / "state").exists()
    farfit.run("plugins", "check", "billed", "--yes")
    result = farfit.run("plugins", "check", "billed", "--yes", "--config.fault=observe:forget", status=1)
    assert "FAIL  train: stop reaches the script: a live run must not be seen as over" in result.stdout


def test_a_profile_that_leaves_bash_does_not_fail_a_user_who_has_no_cluster(farfit, built):
    farfit.install(built("libfarfit_plugin_slurm.so"))
    write(farfit.project.parent, {".bash_profile": "exec /bin/true"})
    (farfit.bin / "bash").symlink_to(shutil.which("bash"))
    farfit.env["PATH"] = str(farfit.bin)
    assert "no sign of Slurm" in farfit.run("offers").stderr
    assert farfit.json("cost")["incomplete"] == []
