"""peertrain-launch's command line and the workers' surroundings, and peertrain-server."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from launch_support import PATIENCE, Launcher


@pytest.mark.parametrize("workers", [1, 8])
def test_self_check_passes(launcher, workers):
    result = launcher.run("--workers", workers)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(rf"rank {workers - 1}: .*, cpu \(.+\), ", result.stdout)
    assert "all workers hold the same parameters" in result.stdout
    assert result.stdout.endswith("self-check passed\n")


@pytest.mark.parametrize("flag", ["--workers=2", "-w 2", "-w2", "--n-workers 2"])
def test_workers_learn_their_place(launcher, flag):
    script = "echo $PEERTRAIN_RANK/$PEERTRAIN_WORKERS $PEERTRAIN_COORDINATOR"
    result = launcher.run(*flag.split(), "--", "sh", "-c", script, env={"PEERTRAIN_RANK": "7"})
    first, second = sorted(result.stdout.splitlines())
    address = first.split()[-1]
    assert re.fullmatch(r"127\.0\.0\.1:\d+", address)
    assert (first, second) == (f"[0] 0/2 {address}", f"[1] 1/2 {address}")


def test_workers_learn_the_jobs_settings_and_inherit_no_others(launcher):
    names = ["HEARTBEAT", "INSECURE", "THREADS_BY_DEFAULT", "ARRIVAL"]
    command = ["--", "sh", "-c", "echo " + " ".join(f"${{PEERTRAIN_{n}-unset}}" for n in names)]
    result = launcher.run("-w1", *command)
    assert (result.stdout, result.stderr) == ("[0] 5 unset 1 unset\n", "")

    env = {"PEERTRAIN_ARRIVAL": "extra", "PEERTRAIN_THREADS_BY_DEFAULT": "1"}
    options = ["--heartbeat", 0.25, "--insecure", "--threads", 1]
    result = launcher.run("-w1", *options, *command, env=env)
    assert result.stdout == "[0] 0.25 1 unset unset\n"
    assert result.stderr.startswith("warning: --insecure changes nothing on loopback")


def test_the_launchers_options_may_follow_a_config(bin_dir, tmp_path):
    config = tmp_path / "config.cfg"
    config.touch()
    trainer = tmp_path / "peertrain"
    trainer.write_text("#!/bin/sh\necho $PEERTRAIN_HEARTBEAT $PEERTRAIN_THREADS $3 $4\n")
    trainer.chmod(0o755)
    with Launcher(shutil.copy(bin_dir / "peertrain-launch", tmp_path)) as launcher:
        result = launcher.run("-w1", config, "--heartbeat=7", "a", "--threads", 3, "b")
        assert result.stdout == "[0] 7 3 a b\n"
        for option in "--heartbeat", "--min-workers", "--max-restarts":
            result = launcher.run("-w2", option, 1, config, option, 2)
            assert result.returncode == 2
            assert f"{option} has one value before the config and another" in result.stderr


def test_a_place_on_the_host_is_not_inherited(launcher):
    env = {"PEERTRAIN_LOCAL_RANK": "5", "PEERTRAIN_LOCAL_WORKERS": "6"}
    assert launcher.run("--workers", 2, env=env).returncode == 0


@pytest.mark.parametrize(
    ("options", "env", "expected"),
    [
        ([], {}, "1 1"),
        (["--threads", 3], {"PEERTRAIN_THREADS": "4"}, "3 3"),
        (["--threads", 3], {"OMP_NUM_THREADS": "5"}, "3 5"),
        ([], {"PEERTRAIN_THREADS": "4"}, "4 4"),
    ],
)
def test_threads_follow_the_affinity_mask_unless_given(launcher, options, env, expected):
    core = min(os.sched_getaffinity(0))
    command = ["sh", "-c", "echo $PEERTRAIN_THREADS $OMP_NUM_THREADS"]
    result = launcher.run(
        "-w1", *options, "--", *command, env=env, preexec_fn=lambda: os.sched_setaffinity(0, {core})
    )
    assert result.stdout == f"[0] {expected}\n"


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        (["-w2"], True),
        (["-w2", "--no-bind"], False),
        (["-w3"], False),
        (["-w2", "--threads", 2], False),
    ],
)
def test_workers_that_fill_the_cores_are_bound_to_their_own(launcher, options, bound):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        pytest.skip("needs 2 cores")
    command = [sys.executable, "-c", "import os; print(sorted(os.sched_getaffinity(0)))"]
    result = launcher.run(
        *options, "--", *command, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )
    masks = [line.split(" ", 1)[1] for line in sorted(result.stdout.splitlines())]
    assert masks[:2] == [str([core] if bound else cores) for core in cores]


def test_only_rank_0_reads_stdin(launcher):
    process = launcher.start("-w", 2, "--", "cat", stdin=subprocess.PIPE)
    assert launcher.finish(process, "hello\n").stdout == "[0] hello\n"


def test_a_config_goes_to_the_trainer_beside_the_launcher_with_its_arguments(bin_dir, tmp_path):
    config = tmp_path / "my config.cfg"
    config.touch()
    arguments = ["--workers", "9", "--help", "--", "a b", "", "'$x'"]
    with Launcher(shutil.copy(bin_dir / "peertrain-launch", tmp_path)) as launcher:
        result = launcher.run("-w", 1, config)
        assert result.returncode == 2
        assert "cannot find the trainer" in result.stderr

        trainer = tmp_path / "peertrain"
        trainer.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        trainer.chmod(0o755)
        result = launcher.run("-w", 1, config, *arguments)
    assert result.stdout.splitlines() == [f"[0] {word}" for word in ["train", config, *arguments]]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("", "--workers N is required"),
        ("--workers", "--workers"),
        ("--workers 0", "from 1 to"),
        ("--workers two", '"two"'),
        ("-w 2 --threads -1", "--threads"),
        ("-w 2 --output out x.cfg", "unknown option --output"),
        ("-w 3 --hosts a:1,b:1 -- true", "--workers is 3, but the hosts have places for 2"),
        ("--hosts a:0 -- true", "in --hosts, the number of workers is"),
        ("--hosts=-oProxyCommand=x -- true", "is not a host's name"),
        ("--hosts a --hostfile b -- true", "not both"),
        ("--hostfile nowhere -- true", "cannot read the hostfile nowhere"),
        ("--hosts a --join 127.0.0.1:1 -- true", "leave out the hosts"),
        ("--hosts a --stage-file /etc/passwd -- true", "a relative path below the current folder"),
        ("--hosts a --env NOT_SET_AT_ALL -- true", "NOT_SET_AT_ALL, which is not set here"),
        ("--hosts localhost,192.0.2.9 --coordinator localhost:1 -- true", "needs --credentials"),
        ("--hosts 192.0.2.9 --coordinator 192.0.2.9:1 -- true", "has no workers in the list"),
        ("-w 1 --coordinator 127.0.0.1:1 -- true", "--coordinator needs --hosts"),
        ("-w 1 --stage -- true", "--stage is for hosts that are reached through ssh"),
        ("-w 1 --env PEERTRAIN_RANK=1 -- true", "which the launcher sets"),
        ("-w 1 --interface nowhere0 -- true", 'has no interface "nowhere0"'),
        ("-w 1 --port-range 9-1 -- true", "the first and last port"),
        ("-w 1 --metrics http -- true", "give a port"),
        ("-w 1 --trace /dev/null/trace.json -- true", "/dev/null/trace.json"),
        ("-w 1 --join 127.0.0.1:1 --trace t.json", "--trace means nothing with --join"),
        ("-w 1 --status", "--workers means nothing with --status"),
        ("-w 2 --min-workers 3 -- true", '--min-workers is "3": give a whole number from 1 to 2'),
        ("-w 2 --max-restarts -1 -- true", "--max-restarts"),
        ("-w 2 --heartbeat soon -- true", "give a number of seconds"),
        ("-w 2 --credentials plain.txt -- true", "the credentials file"),
        ("-w 2 --join 127.0.0.1", "give the host:port"),
        ("-w 2 --join 127.0.0.1:1 --listen 127.0.0.1", "--listen means nothing with --join"),
        ("-w 2 --join 127.0.0.1:1 --min-workers 1", "--min-workers means nothing with --join"),
        ("-w 2 --join 127.0.0.1:1 --no-bind", "leave out --no-bind"),
        ("-w 2 --gpus all", "a GPU was asked for, but"),
        ("-w 2 --gpus 0,0 -- true", "GPU 0 stands twice"),
        ("-w 2 --gpus 0-3 -- true", 'in --gpus, "0-3" is not a list of GPUs'),
        ("-w 2 --", "name the program"),
        ("-w 2 -- no-such-program", "cannot run no-such-program"),
        ("-w 2 -- ./plain.txt", "Permission denied"),
        ("-w 2 missing.cfg", "missing.cfg: No such file"),
        ("-w 2 .", "not a regular file"),
        ("-w 2 /bin/true", "put -- before a program"),
    ],
)
def test_bad_usage_gives_one_line_and_status_2(launcher, tmp_path, arguments, text):
    (tmp_path / "plain.txt").touch()
    result = launcher.run(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert text in line


@pytest.mark.parametrize("name", ["peertrain-launch", "peertrain-server"])
def test_help_and_version(bin_dir, name):
    assert "--workers" in subprocess.check_output([bin_dir / name, "--help"], text=True)
    version = subprocess.check_output([bin_dir / name, "--version"], text=True)
    assert re.fullmatch(rf"{name} \d+\.\d+\.\d+\n", version)


@pytest.mark.parametrize(
    ("action", "status", "text"),
    [
        ("nothing", 0, ""),
        ("fail", 1, "rank 1 failed: the disk is on fire"),
        ("differ", 2, '"CAT, DOG" on rank 1'),
    ],
)
def test_the_server_exits_with_its_jobs_outcome(bin_dir, scripted_worker, action, status, text):
    with Launcher(bin_dir / "peertrain-server") as servers, Launcher(scripted_worker) as starter:
        server = servers.start("--workers", 2)
        env = {"PEERTRAIN_COORDINATOR": server.stdout.readline().strip(), "PEERTRAIN_WORKERS": "2"}
        workers = [starter.start(1, action, env=env | {"PEERTRAIN_RANK": rank}) for rank in "01"]
        result = servers.finish(server)
        _, complaint = workers[0].communicate(timeout=PATIENCE)
        workers[1].communicate(timeout=PATIENCE)
    assert (result.returncode, workers[0].returncode) == (status, status)
    assert text in result.stderr
    assert text in complaint


def test_the_server_refuses_a_busy_port(bin_dir):
    program = bin_dir / "peertrain-server"
    with Launcher(program) as first, Launcher(program) as second:
        server = first.start("--workers", 1)
        address = server.stdout.readline().strip()
        result = second.run("--workers", 1, "--port", address.split(":")[1])
        server.terminate()
        assert first.finish(server).stderr == "the job was stopped before it began\n"
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert address in line
