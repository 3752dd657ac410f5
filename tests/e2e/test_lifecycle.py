"""Jobs outlive their terminals, end when told, and are reported truthfully."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess

import pytest

from e2e.cli import files_in, is_alive
from sim.wait import wait_until

DAEMONS = """
    import os, signal, subprocess, sys, time
    open("partial", "w").write("work")
    stubborn = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(600)"
    if os.fork() == 0:
        os.setsid()
        daemon = subprocess.Popen([sys.executable, "-c", stubborn], stdout=subprocess.PIPE, env=ENV)
        daemon.stdout.readline()
        print(os.getppid(), daemon.pid, "ready")
        os._exit(0)
    time.sleep(600)
"""
SAVES_ON_SIGTERM = """
    import os, signal, subprocess, sys, time
    state = os.environ["FARFIT_CHECKPOINT_DIR"] + "/state"
    if os.path.exists(state):
        print("attempt", os.environ["FARFIT_ATTEMPT"], open(state).read(), open("partial").read(), sys.argv[1:])
        sys.exit()
    loader = subprocess.Popen(["sleep", "600"])
    def save(*_):
        time.sleep(0.3)
        open(state, "w").write("saved")
        open("partial", "w").write("work")
        print("loader alive:", loader.poll() is None)
        sys.exit()
    signal.signal(signal.SIGTERM, save)
    print("ready")
    time.sleep(600)
"""


def pids_in(log):
    return [int(word) for word in log.split()[:2]]


@pytest.mark.parametrize(
    ("ending", "exit_code", "name", "words"),
    [("sys.exit(3)", 3, None, "code 3"), ("os.kill(os.getpid(), 11)", None, "SIGSEGV", "SIGSEGV")],
)
def test_a_failed_job_keeps_its_outputs_and_log(farfit, ending, exit_code, name, words):
    result = farfit.fit(f"import os, sys; print('so far'); open('m', 'w'); {ending}", status=1)
    job = farfit.json("wait", "proj/train", status=1)
    assert (job["state"], job["exit_code"], job["signal"]) == ("failed", exit_code, name)
    assert words in result.stderr and words in farfit.run("status", job["id"]).stdout
    assert files_in(farfit.out) == {"m": b""}
    assert farfit.log(job["id"]) == "so far\n"


def test_a_job_outlives_its_terminal_and_its_supervisor(farfit):
    gate = farfit.root / "gate"
    os.mkfifo(gate)
    farfit.write({"train.py": f"print('ready'); open({str(gate)!r}).read(); open('m', 'w')"})
    with farfit.popen("fit", "train.py", start_new_session=True) as terminal:
        assert terminal.stdout.readline() == b"ready\n"
        os.killpg(terminal.pid, signal.SIGHUP)
    farfit.kill("supervise")
    gate.write_text("go")
    wait_until(lambda: not farfit.processes(), "the runner to finish alone")
    assert farfit.status()["state"] == "succeeded"
    assert farfit.json("fetch", farfit.out, "proj/train")["files"] == ["m"]


def test_the_next_command_revives_the_supervisor(farfit):
    farfit.start("import time; print('ready'); time.sleep(600)", until="ready")
    farfit.kill("supervise")
    assert [job["state"] for job in farfit.json("ls")] == ["running"]
    wait_until(lambda: farfit.processes("supervise"), "a new supervisor")


def test_cancel_ends_the_whole_tree(farfit):
    job = farfit.start(DAEMONS.replace("ENV", "{}"), until="ready")
    pids = pids_in(farfit.log(job))
    assert all(map(is_alive, pids))
    assert farfit.json("cancel", job)["state"] == "cancelled"
    assert not any(map(is_alive, pids))
    assert farfit.json("fetch", farfit.out, job)["files"] == ["partial"]
    assert farfit.json("cancel", job)["state"] == "cancelled"


def test_a_finished_script_leaves_no_process(farfit):
    pid = farfit.run("fit", "--command", "setsid sleep 600 & echo $!").stdout
    assert not is_alive(int(pid))


def test_a_process_whose_first_thread_has_ended_is_not_taken_for_gone(farfit):
    script = """
        import ctypes, os, threading, time
        if not (child := os.fork()):
            threading.Thread(target=time.sleep, args=[600]).start()
            ctypes.CDLL(None).pthread_exit(0)
        while ") Z" not in open(f"/proc/{child}/stat").read():
            time.sleep(0.01)
        print(child)
    """
    assert not is_alive(int(farfit.fit(script).stdout))


def test_a_script_that_ignores_sigterm_is_killed_after_its_grace(farfit):
    script = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print('ready'); time.sleep(600)"
    job = farfit.json("cancel", farfit.start(script, "--stop-grace", "1s", until="ready"))
    assert (job["state"], job["signal"]) == ("cancelled", "SIGKILL")


def test_a_message_of_the_runner_starts_a_line_of_its_own(farfit):
    job = farfit.start("import time; print('50%', end=''); time.sleep(600)", until="50%")
    farfit.run("cancel", job)
    assert farfit.log(job).startswith("50%\nfarfit: told to stop")


def test_sigterm_passes_through_shells_and_spares_helpers(farfit):
    farfit.write({"train.py": SAVES_ON_SIGTERM, "go.sh": "#!/bin/bash\npython3 train.py | tee copy.txt\necho never"})
    job = farfit.json("fit", "go.sh", "--detach")["id"]
    farfit.wait_for_log(job, "ready")
    farfit.run("cancel", job)
    assert farfit.log(job).endswith("loader alive: True\n")


def test_the_time_limit_saves_and_resume_goes_on(farfit):
    result = farfit.fit(SAVES_ON_SIGTERM, "--max-time", "10s", "--resume-args", "--from 'a b'", status=1)
    assert farfit.status()["state"] == "timed_out"
    assert "farfit resume" in result.stderr
    resumed = farfit.run("resume", "proj/train", "--out", farfit.out)
    assert resumed.stdout.endswith("attempt 2 saved work ['--from', 'a b']\n") and "ready" not in resumed.stdout
    assert (farfit.status()["state"], farfit.status()["attempt"]) == ("succeeded", 2)
    assert "ready" in farfit.log("proj/train") and "attempt 2 saved" in farfit.log("proj/train")
    farfit.run("resume", "proj/train", status=2)


@pytest.mark.parametrize("victims", [["runner"], ["supervise", "runner"]])
def test_a_dead_runner_is_reported_and_its_work_is_kept(farfit, victims):
    job = farfit.start(DAEMONS.replace("ENV", "None"), until="ready")
    pids = pids_in(farfit.log(job))
    for role in victims:
        farfit.kill(role)
    if "supervise" in victims:
        assert farfit.json("ls")[0]["state"] == "failed"
    assert "runner died" in farfit.json("wait", job, status=1)["message"]
    assert not any(map(is_alive, pids))
    farfit.run("fetch", farfit.out, job)
    assert files_in(farfit.out) == {"partial": b"work"}


def test_jobs_are_found_by_id_prefix_name_and_tag(farfit):
    first, second = (json.loads(farfit.fit("", "--json", *args).stdout)["id"] for args in (["--name", "a"], []))
    assert [farfit.status(word)["id"] for word in (first, first[:-1], "a", "proj/train")] == [first] * 3 + [second]
    assert "did you mean `proj/train`" in farfit.run("status", "proj/trian", status=2).stderr


def ledger_is_sound(farfit):
    with contextlib.closing(sqlite3.connect(farfit.home / "state/ledger.sqlite")) as ledger:
        return ledger.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_sixty_commands_at_once_on_a_new_ledger(farfit):
    farfit.write({"go.sh": "echo $1 > m"})
    commands = [farfit.popen("fit", "go.sh", "--out", farfit.out / str(n), "--", n) for n in range(52)]
    commands += [farfit.popen("ls") for _ in range(8)]
    assert [(command.communicate()[1], command.returncode) for command in commands if command.wait()] == []
    assert files_in(farfit.out) == {f"{n}/m": f"{n}\n".encode() for n in range(52)}
    assert [job["state"] for job in farfit.json("ls", "--all")] == ["succeeded"] * 52
    assert len(farfit.json("ls")) == 50
    assert ledger_is_sound(farfit)


@pytest.fixture
def small_disk(farfit):
    """Puts the state folder on 4 MiB, and gives a function that leaves only so many bytes of it free."""
    state = farfit.home / "state"
    state.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", state], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")

    def fill(leaving):
        (state / "filler").unlink(missing_ok=True)
        disk = os.statvfs(state)
        (state / "filler").write_bytes(bytes(max(0, disk.f_bavail * disk.f_frsize - leaving)))

    yield fill
    farfit.close()
    subprocess.run(["umount", "--lazy", state], check=True)


def test_a_full_disk_damages_nothing(farfit, small_disk):
    farfit.fit("print('first')")
    refusals = []
    for free in range(0, 80 << 10, 4 << 10):
        small_disk(leaving=free)
        result = farfit.fit("print('later')", "--detach", status=None)
        assert result.returncode in (0, 1) and "panicked" not in result.stderr
        refusals += [result.stderr] * result.returncode
        assert farfit.json("ls")[-1]["state"] == "succeeded"
        small_disk(leaving=4 << 20)
        wait_until(lambda: all(job["released"] for job in farfit.json("ls")), "every job to be settled")
    assert refusals and all("space" in refusal for refusal in refusals), refusals
    assert ledger_is_sound(farfit)
    assert farfit.fit("print('last')").stdout == "last\n"


def test_a_job_can_be_cancelled_on_a_full_disk_and_its_work_fetched_later(farfit, small_disk):
    job = farfit.start("import time; open('m', 'w').write('work'); print('ready'); time.sleep(600)", until="ready")
    small_disk(leaving=0)
    with farfit.popen("cancel", job) as cancelling:
        wait_until(lambda: not farfit.processes("runner"), "the job to end")
        small_disk(leaving=4 << 20)
        assert cancelling.wait(timeout=60) == 0
    farfit.run("fetch", farfit.out, job)
    assert files_in(farfit.out) == {"m": b"work"}


def test_a_newer_ledger_is_left_alone(farfit):
    farfit.fit("")
    farfit.close()
    with contextlib.closing(sqlite3.connect(farfit.home / "state/ledger.sqlite")) as ledger:
        ledger.execute("PRAGMA user_version = 99")
        assert "upgrade farfit" in farfit.run("ls", status=2).stderr
        ledger.execute("PRAGMA user_version = 2")
    assert len(farfit.json("ls")) == 1


def test_the_supervisor_ends_once_its_state_folder_is_gone(farfit):
    farfit.start("import signal; print('ready'); signal.pause()", until="ready")
    wait_until(lambda: farfit.processes("supervise"), "a supervisor")
    state = farfit.home / "state"
    state.rename(farfit.root / "moved")
    wait_until(lambda: not farfit.processes("supervise"), "it to end")
    shutil.rmtree(state, ignore_errors=True)
    (farfit.root / "moved").rename(state)
    assert farfit.json("cancel", "proj/train")["state"] == "cancelled"
