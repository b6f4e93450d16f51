"""Jobs across hosts, with TLS, whose network fails."""

import pytest
from fault_support import Run
from network_support import Network


@pytest.fixture
def network():
    with Network(hosts=3) as network:
        yield network


def start_across(steady, network, *counts, options=()):
    """Returns each host's launcher, once all their workers train together."""
    options = ["--credentials", steady.folder / "credentials", *options]
    own = ["-w", counts[0], "--threads", 1, "--heartbeat", 2, "--listen", network.address(1)]
    first = Run(network.on(1, steady.launcher), *own, *options, *steady.command("start=fresh"))
    address = first.wait_for(r"--join (\S+)")[1]
    runs = [first]
    for host, count in enumerate(counts[1:], start=2):
        joining = ["--join", address, "-w", count, "--max-restarts", 0]
        runs.append(Run(network.on(host, steady.launcher), *joining, *options))
    reached = steady.await_batch(first, workers=sum(counts))
    steady.await_batch(first, reached + 24)
    return runs


def test_one_side_of_a_partition_trains_and_the_other_joins_anew(steady, network, undisturbed):
    home, away = start_across(steady, network, 2, 2)
    since = home.now()
    network.disconnect(2)
    position = steady.await_recovery(home, 2, since)
    assert position > 0
    silent_since = away.now()
    steady.await_batch(home, position + 24, since=home.at)
    assert away.find("batch ", silent_since) == []

    network.connect(2)
    steady.await_recovery(away, 4, silent_since)
    assert steady.finish(home, away) == undisturbed


@pytest.mark.full
def test_of_a_pair_that_is_cut_one_is_evicted(steady, network, undisturbed):
    home, *others = start_across(steady, network, 2, 1, 1)
    since = home.now()
    network.cut(2, 3)
    assert steady.await_recovery(home, 3, since) > 0
    steady.hurry()
    home.finish()
    for run in others:
        run.process.wait(30)
    evicted, stayed = sorted(others, key=lambda run: -run.process.returncode)
    evicted.finish(1)
    assert evicted.find("error: this worker was evicted, since it cannot reach .* on host[23]$")
    assert steady.finish(home, stayed) == undisturbed


def test_insecure_says_so(steady, network, undisturbed):
    home, away = start_across(steady, network, 1, 1, options=["--insecure"])
    for run in home, away:
        assert len(run.find("^warning: with --insecure, the job's traffic is not encrypted")) == 1
    assert steady.finish(home, away) == undisturbed


@pytest.mark.full
def test_wrong_credentials_and_a_one_sided_insecure_are_named(steady, network, undisturbed):
    other = steady.folder / "other"
    steady.launcher.run("-w1", "--credentials", other, "--", "true")
    [home] = start_across(steady, network, 2)
    joining = ["--join", home.address(), "-w1", "--credentials"]
    refused = [
        Run(network.on(2, steady.launcher), *joining, *options)
        for options in ([other], [steady.folder / "credentials", "--insecure"])
    ]
    for run in refused:
        run.finish(2)
        assert (
            "give --credentials a copy of the job's file, and --insecure to both" in run.lines[-1]
        )
    assert steady.finish(home) == undisturbed
    assert home.find("restored") == []
