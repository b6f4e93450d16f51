"""What a running job shows: its status, stalls, metrics and trace."""

import json
import re
import shutil
import subprocess
import urllib.request

import pytest
from fault_support import Run
from launch_support import wait_until


def status(launcher, *arguments):
    run = Run(launcher, "--status", *arguments)
    run.finish()
    return run


def scrape(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()


def test_status_shows_each_worker(steady, launcher):
    run = steady.start()
    address = run.address()
    wait_until(lambda: status(launcher, address).find(r"^[1-9]\d* batches, [1-9][\d.]* batches/s"))
    table = status(launcher, address)
    assert table.lines[0] == f"the job at {address} runs on 4 workers"
    assert table.lines[1].endswith("100.0% of gradients used")
    rows = table.find(r"^(\d) .* 127\.0\.0\.1:\d+ +cpu +24\.0 kB +[1-9]\d* ")
    assert [row[1] for row in rows] == list("0123")
    assert table.lines[0] in status(launcher).lines
    steady.finish(run)

    gone = launcher.run("--status", address)
    assert gone.returncode == 1
    assert gone.stderr == f"error: no job answers at {address}: Connection refused\n"


def test_status_needs_the_secret(steady, launcher, tmp_path):
    launcher.run("-w1", "--credentials", tmp_path / "other", "--", "true")
    run = steady.start()
    refused = Run(launcher, "--status", run.address(), "--credentials", tmp_path / "other")
    refused.finish(2)
    assert len(refused.lines) == len(refused.find("^error: .*secret")) == 1
    steady.finish(run)


def test_status_names_who_has_not_come(launcher, scripted_worker):
    script = f'[ "$PEERTRAIN_RANK" = 1 ] && exec sleep 600; exec {scripted_worker}'
    run = Run(launcher, "-w2", "--", "sh", "-c", script)
    wait_until(run.workers)
    wait_until(lambda: status(launcher, run.address()).find("waits for rank 1 to join$"))


def test_a_stall_names_the_late_rank_and_the_key(launcher, scripted_worker):
    run = Run(launcher, "-w3", "--stall-warning", 1.5, "--", scripted_worker, 1, "hang")
    run.wait_for(r"^warning: the job is stalled: rank 1 on \S+ has been busy for \d+ s; rank 0 w")
    assert re.search(r"waits for .*rank 1.*dense", run.lines[run.at])
    wait_until(lambda: status(launcher, run.address()).find(r"^1 .* busy for \d+ s$"))
    assert status(launcher, run.address()).find(r"^0 .* waits for .*rank 1")


@pytest.mark.parametrize("served_by", ["the job", "--status"])
def test_promtool_accepts_the_metrics(steady, launcher, served_by):
    if not shutil.which("promtool"):
        pytest.skip("needs Prometheus's promtool")
    if served_by == "the job":
        run = server = steady.start("--metrics", 0)
    else:
        run = steady.start()
        server = Run(launcher, "--status", run.address(), "--metrics", 0)
    url = server.wait_for(r"metrics are at (http://127\.0\.0\.1:\d+/metrics)$")[1]
    computing = (
        r'^peertrain_worker_seconds_total\{rank="3",host=".+",phase="compute"\} 0?\.?0*[1-9]'
    )
    wait_until(lambda: re.search(computing, scrape(url), re.M))
    text = scrape(url)
    assert "\npeertrain_workers 4\n" in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)

    taken = Run(launcher, "-w1", "--metrics", url.split("/")[2])
    taken.finish(2)
    assert taken.find("--metrics cannot listen on .*Address already in use")
    steady.finish(run)
    server.finish()


def test_the_trace_has_every_batch_once(steady, undisturbed, tmp_path):
    assert steady.finish(steady.start("--trace", tmp_path / "trace.json")) == undisturbed
    events = json.loads((tmp_path / "trace.json").read_text())
    spans = [event for event in events if event["ph"] == "X"]
    assert {span["name"] for span in spans} == {"data", "compute", "wait", "optimizer", "pause"}
    computed = [span for span in spans if span["name"] == "compute"]
    assert sorted(span["args"]["batch"] for span in computed) == list(range(steady.BATCHES))
    assert len({span["pid"] for span in computed}) == 4


def test_a_trace_replaces_only_a_trace_and_only_once_the_job_runs(launcher, tmp_path):
    config, trace = tmp_path / "config.cfg", tmp_path / "new" / "trace.json"
    config.write_text("[paths]\n")
    assert launcher.run("-w1", "--trace", config).returncode == 2
    assert config.read_text() == "[paths]\n"
    for workers in 2, 1:
        assert launcher.run("-w", workers, "--trace", trace).returncode == 0
        assert launcher.run("-w1", "--trace", trace, "--", "false").returncode == 1
        assert len({event["pid"] for event in json.loads(trace.read_text())}) == workers
