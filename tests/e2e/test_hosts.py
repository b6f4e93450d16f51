"""One launcher and three hosts, through real sshd; and the same without it."""

import json
import os
import re
import shutil
import signal
import sys

import pytest
from fault_support import Run, environment_of
from launch_support import state, wait_until
from network_support import ip
from train_fault_support import Brake, Training
from train_support import succeeded

HOSTS = ["--hosts", "host1:1,beta:2,gamma:1"]
SHOW = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()]))"


def by_rank(stdout):
    return [json.loads(line.split(" ", 1)[1]) for line in sorted(stdout.splitlines())]


def start_steady(cluster, steady, *options):
    options = [*HOSTS, "--threads", 1, *options]
    run = Run(cluster.launcher, *options, *steady.command("start=fresh"))
    steady.await_batch(run, 48, workers=4)
    return run


def test_the_trainer_gives_one_result_though_a_host_is_killed(
    cluster, launcher, bin_dir, sample, tmp_path
):
    alone = Training(launcher, bin_dir, sample, tmp_path / "alone")
    alone.launch()
    expected = alone.finish()

    cluster.start_sshd()
    options = [*HOSTS, "--env", "PEERTRAIN_PYTHON"]
    calm = Training(cluster.launcher, bin_dir, sample, tmp_path / "calm")
    calm.launch(options=options)
    assert calm.finish() == expected

    struck = Training(cluster.launcher, bin_dir, sample, tmp_path / "struck")
    run = struck.launch("--snapshot-every", 0.02, options=[*options, "--heartbeat", 1.5])
    struck.await_batch()
    struck.brake = Brake(run, *cluster.named(3, "peertrain"))
    struck.await_batch(100)
    since = run.now()
    cluster.network.disconnect(2)
    cluster.kill(2)
    assert struck.await_recovery(2, since) > 0
    run.wait_for("^rank 2 on beta is lost: its host has been silent for 5 s; the job goes on")
    assert struck.finish() == expected
    cluster.await_quiet()


def test_arguments_and_variables_arrive_unchanged(cluster, tmp_path):
    cluster.start_sshd()
    folder = tmp_path / "it's a $folder"
    folder.mkdir()
    (folder / "hosts").write_text("beta slots=2  # first\nhost1\ngamma slots=5\n")
    words = ["two words", "", "'\"", "$HOME `id` \\", "a\nb", "*", "é", "--hosts"]
    options = ["--hostfile", "hosts", "-w", 4, "--env", "KEPT", "--env", "SET=a 'b'=c"]
    command = ["--", sys.executable, "-c", SHOW, *words]
    variables = {"KEPT": "x\ny", "LEFT": "1"}
    result = succeeded(cluster.launcher.run(*options, *command, env=variables, cwd=folder))
    workers = by_rank(result.stdout)
    assert [(got, where) for got, _, where in workers] == 4 * [(words, str(folder))]

    def column(name):
        return [variables.get(name) for _, variables, _ in workers]

    assert column("KEPT") == 4 * ["x\ny"]
    assert column("SET") == 4 * ["a 'b'=c"]
    assert column("LEFT") == [None, None, "1", None]
    assert column("PEERTRAIN_SHARED_MEMORY") == list("0000")
    assert column("PEERTRAIN_RANK") == list("0123")
    assert column("PEERTRAIN_LOCAL_RANK") == list("0100")
    assert column("PEERTRAIN_LOCAL_WORKERS") == list("2211")
    assert len(set(column("PEERTRAIN_THREADS"))) == 1
    assert not any(map(os.path.exists, column("PEERTRAIN_CREDENTIALS")))
    assert f"rank 0 runs on beta in {tmp_path}" in result.stderr


def test_much_output_arrives_whole(cluster):
    cluster.start_sshd()
    result = succeeded(cluster.launcher.run("--hosts", "beta,gamma", "--", "seq", 400_000))
    for rank in range(2):
        lines = [line for line in result.stdout.splitlines() if line.startswith(f"[{rank}]")]
        assert lines == [f"[{rank}] {number + 1}" for number in range(400_000)]


def test_traffic_is_encrypted_and_keeps_to_the_route_and_the_ports(cluster, steady, undisturbed):
    cluster.start_sshd()
    run = start_steady(cluster, steady, "--port-range", "7000-7009")
    address = run.wait_for(r"--status (\S+) --credentials /")[1]
    assert re.fullmatch(r"192\.0\.2\.1:700\d", address)
    table = Run(cluster.launcher, "--status", address)
    in_clear = Run(cluster.launcher, "--status", address, "--insecure")
    table.finish()
    places = [match.groups() for match in table.find(r"^\d +host(\d) +192\.0\.2\.(\d):700\d ")]
    assert places == [(host, host) for host in "1223"]
    in_clear.finish(2)

    since = run.now()
    os.kill(*cluster.named(3, "steady_worker"), signal.SIGKILL)
    run.wait_for("^rank 3 on gamma was killed by SIGKILL.*replacing it", since)
    steady.await_recovery(run, 4, since)
    assert steady.finish(run) == undisturbed


def test_stage_needs_no_shared_files(cluster, launcher, bin_dir, sample, tmp_path):
    here = tmp_path / "my project"
    shutil.copytree(sample, here / "data")
    shutil.copy(sample / "config.cfg", here)
    job = ["config.cfg", "--paths.train=data/train.spacy", "--paths.dev", "data/dev.spacy"]
    job += ["--output", "out", "--training.max_steps", 24, "--threads", 1]
    python = {"PEERTRAIN_PYTHON": sys.executable}
    succeeded(launcher.run("-w3", *job, cwd=here, env=python))

    cluster.start_sshd(hidden=[here, bin_dir.parent])
    hosts = ["--hosts", "beta,host1,gamma"]
    refused = cluster.launcher.run(*hosts, *job, cwd=here)
    assert refused.returncode == 2
    assert "install it there, or give --stage" in refused.stderr

    plan = succeeded(cluster.launcher.run(*hosts, "--stage", "--dry-run", *job, cwd=here)).stdout
    stage = re.search(r"^output: on beta, where relative paths start at ~/(\S+)$", plan, re.M)[1]
    assert not (cluster.home(2) / stage).exists()
    (here / "out").rename(tmp_path / "alone")
    options = [*hosts, "--stage-file", "data"]
    succeeded(cluster.launcher.run(*options, *job, cwd=here, env=python))
    staged, alone = (
        json.loads((output / "summary.json").read_text())["params_sha256"]
        for output in (cluster.home(2) / stage / "out", tmp_path / "alone")
    )
    assert staged == alone
    assert not (here / "out").exists()


def test_stage_drops_what_has_gone_and_keeps_what_the_job_wrote(cluster, tmp_path):
    corpus = tmp_path / "here" / "corpus"
    corpus.mkdir(parents=True)
    (corpus / "-old one").touch(0o444)
    cluster.start_sshd()
    job = ["--hosts", "beta", "--stage-file", "corpus", "--", "sh", "-c"]
    succeeded(cluster.launcher.run(*job, "touch corpus/written", cwd=corpus.parent))
    (corpus / "-old one").rename(corpus / "new")
    listing = succeeded(cluster.launcher.run(*job, "ls corpus", cwd=corpus.parent))
    assert listing.stdout == "[0] new\n[0] written\n"


def test_stage_takes_a_programs_libraries(cluster, build_dir, tmp_path):
    [program] = [path for path in build_dir.rglob("minimal") if path.is_file()]
    cluster.start_sshd(hidden=[build_dir])
    options = ["--hosts", "beta,gamma", "--stage"]
    succeeded(cluster.launcher.run(*options, "--", program, cwd=build_dir))
    assert list(cluster.home(3).glob("peertrain-stage/*/.peertrain/lib/libpeertrain.so*"))


@pytest.mark.parametrize("ipv6", [False, True])
def test_the_self_check_times_the_links(cluster, ipv6):
    network = cluster.network
    if ipv6:
        for host in network.hosts:
            on_cable = ["dev", "cable"]
            ip("-n", network.name(host), "address", "flush", *on_cable)
            ip("-n", network.name(host), "address", "add", f"fd00::{host}/64", *on_cable, "nodad")
        cluster.configure_ssh(lambda host: f"fd00::{host}")
    cluster.start_sshd()
    stdout = succeeded(cluster.launcher.run(*HOSTS)).stdout
    assert re.findall(r"rank \d: host(\d), cpu", stdout) == list("1223")
    links = re.findall(r"host(\d) to host(\d): [1-9]\d* MB/s, round trip \d", stdout)
    assert sorted(links) == [(a, b) for a in "123" for b in "123" if a != b]
    assert stdout.endswith("self-check passed\n")


def test_interface_chooses_another_network(cluster, steady, undisturbed):
    one, two = map(cluster.network.name, (1, 2))
    ip("-n", one, "link", "add", "fast", "type", "veth", "peer", "name", "fast", "netns", two)
    for host, name in enumerate((one, two), start=1):
        ip("-n", name, "address", "add", f"198.51.100.{host}/24", "dev", "fast")
        ip("-n", name, "link", "set", "fast", "up")
    cluster.start_sshd()
    options = ["--hosts", "host1:2,beta:2", "--threads", 1, "--interface", "fast"]
    run = Run(cluster.launcher, *options, *steady.command())
    steady.await_batch(run)
    table = Run(cluster.launcher, "--status")
    table.finish()
    assert [match[1] for match in table.find(r" 198\.51\.100\.(\d):\d+ ")] == list("11122")
    assert steady.finish(run) == undisturbed


def test_the_same_command_on_each_host(cluster, steady, undisturbed):
    options = ["--hosts", "host1:1,host2:2,host3:1", "--coordinator", "host1:7070", "--threads", 1]
    options += ["--credentials", steady.folder / "credentials"]
    runs = [Run(cluster.on(host), *options, *steady.command()) for host in (3, 2, 1)]
    last, second, _ = runs
    steady.await_batch(last, 48)
    assert sorted(second.workers()) == [1, 2]
    assert environment_of(second.workers()[2])["PEERTRAIN_LOCAL_RANK"] == "1"
    since = last.now()
    last.strike(signal.SIGKILL, 3)
    last.wait_for("^rank 3 on host3 was killed.*replacing it", since)
    steady.await_recovery(last, 4, since)
    assert steady.finish(*runs) == undisturbed
    assert all(run.find("done: ") for run in runs)


def test_ctrl_c_saves_and_ctrl_z_loses_nobody(cluster, steady, undisturbed):
    cluster.start_sshd()
    run = start_steady(cluster, steady)
    [worker] = cluster.named(3, "steady_worker")
    run.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: state(worker) == state(run.process.pid) == "T")
    run.process.send_signal(signal.SIGCONT)
    steady.await_batch(run, since=run.now())
    os.killpg(run.process.pid, signal.SIGINT)
    run.finish(130)
    assert run.find("the job was stopped, with a checkpoint")
    assert run.find("restored|lost") == []
    cluster.await_quiet()

    resumed = Run(cluster.launcher, "--hosts", "host1,gamma", *steady.command("start=resume"))
    assert steady.finish(resumed) == undisturbed


def test_a_dry_run_starts_nothing_and_shows_no_value(launcher, tmp_path):
    options = ["--hosts", "a.invalid:4,localhost:2", "--env", "TOKEN=hush", "--dry-run"]
    result = succeeded(launcher.run(*options, "--", "touch", "a b", "c\n", cwd=tmp_path))
    lines = result.stdout.splitlines()
    assert lines[:3] == [
        "a.invalid: ranks 0-3, through ssh",
        "localhost: ranks 4-5, on this host",
        "command: touch 'a b' $'c\\n'",
    ]
    assert "variables: TOKEN" in lines
    assert lines[-1] == f"output: on a.invalid, where relative paths start at {tmp_path}"
    assert list(tmp_path.iterdir()) == []
