"""`peertrain train` in each mode and wire format."""

import re

import pytest
from train_support import Peertrain, assert_refused, succeeded

LEARN = ("-w", 2, "--training.max_steps", 300, "--training.eval_frequency", 100)


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return Peertrain(bin_dir, sample, tmp_path / "out")


def versions_by_batch(stdout):
    return {int(i): int(v) for i, v in re.findall(r"batch (\d+): version (\d+)", stdout)}


@pytest.mark.parametrize(
    ("mode", "wire", "staleness", "local_steps"),
    [
        ("stale", "fp32", 2, None),
        ("async", "fp32", 2, None),
        ("local", "fp32", None, 16),
        ("sync", "bf16", None, None),
        ("sync", "int8", None, None),
    ],
)
def test_two_workers_learn_and_report(job, mode, wire, staleness, local_steps):
    stdout = succeeded(job.try_train(*LEARN, "--mode", mode, "--wire", wire)).stdout
    assert re.search(rf"Mode +{mode}.*; {wire} on the wire", stdout)
    assert ("by 1.41" in stdout) == (mode == "sync")
    summary = job.summary()
    assert summary["best_score"] > 0.8
    assert (summary["staleness"], summary["local_steps"]) == (staleness, local_steps)
    assert [worker["batches"] for worker in summary["workers"]] == [150, 150]
    for report in (summary, *job.metrics()):
        assert (report["mode"], report["wire"]) == (mode, wire)
        assert report["grads_used"] + report["grads_dropped"] == report["batches"]
        assert report["grads_dropped"] == 0 or mode == "async"


def test_stale_with_no_staleness_is_sync(job):
    stale = job.train("-w", 2, "--mode", "stale", "--staleness", 0)
    assert stale["params_sha256"] == job.train("-w", 2)["params_sha256"]


def test_stale_values_are_within_the_bound(job):
    flags = ("-w", 2, "-VV", "--mode", "stale", "--staleness", 1)
    versions = versions_by_batch(succeeded(job.try_train(*flags)).stdout)
    assert sorted(versions) == list(range(24))
    assert all(0 <= batch // 2 - version <= 1 for batch, version in versions.items())


def test_local_updates_after_its_steps(job):
    flags = ("-w", 2, "-VV", "--mode", "local", "--local-steps", 3)
    versions = versions_by_batch(succeeded(job.try_train(*flags)).stdout)
    assert versions == {batch: batch // 6 for batch in range(24)}
    assert job.summary()["batches_per_update"] == 6
    assert [line["batches"] for line in job.metrics()] == [12, 24]


def test_async_counts_what_it_drops_and_warns_under_half(job):
    # Eight long batches overlap however they are scheduled, and the first makes the others stale.
    flags = ("--mode", "async", "--staleness", 0, "--batches-per-update", 1)
    rounds = ("-w", 8, "--training.max_steps", 200, "--training.eval_frequency", 8)
    rounds += (
        "--training.batcher.size",
        4000,
        "--training.max_epochs",
        0,
        "--training.patience",
        0,
    )
    result = succeeded(job.try_train(*flags, *rounds, "--corpora.dev.limit", 2))
    summary = job.summary()
    used, dropped = summary["grads_used"], summary["grads_dropped"]
    assert 0 < used < dropped == 200 - used
    assert summary["grads_nonfinite"] == 0
    assert job.metrics()[-1]["grads_dropped"] == dropped
    share = f"{used / 2:.1f}%"
    assert re.search(rf" 200 .* {share}", result.stdout)
    assert f"{share} of the gradients were used, and {dropped} were dropped" in result.stdout
    assert result.stderr.count("warning: ") == 1
    assert re.search(r"only \d+ of \d+ gradients were used", result.stderr)


def test_narrower_formats_send_less(job):
    def sent(wire):
        summary = job.train("-w", 2, "--wire", wire, "--training.eval_frequency", 24)
        # The one evaluation pulls every shard as fp32.
        return sum(w["payload_bytes_sent"] - w["shard_bytes"] for w in summary["workers"])

    fp32, bf16, int8 = map(sent, ("fp32", "bf16", "int8"))
    assert bf16 == pytest.approx(fp32 / 2, rel=0.01)
    assert fp32 / 4 < int8 < 0.95 * bf16


def test_bf16_gives_one_model_for_any_number_of_workers(job):
    def digest(*flags):
        return job.train("--batches-per-update", 2, *flags)["params_sha256"]

    assert digest("--wire", "bf16") == digest("--wire", "bf16", "-w", 2) != digest()


@pytest.mark.parametrize(
    ("flags", "texts"),
    [
        ("--staleness 1", ["--staleness", "--mode sync"]),
        ("--mode local --staleness 0", ["--staleness", "--mode local"]),
        ("--local-steps 4", ["--local-steps", "--mode sync"]),
        ("--mode stale --local-steps 4", ["--local-steps", "--mode stale"]),
        ("--mode async --local-steps 4 -w 2", ["--local-steps", "--mode async"]),
        ("--mode local --batches-per-update 2", ["--batches-per-update", "--mode local"]),
        ("--mode local --no-scale-lr", ["--no-scale-lr", "--mode local"]),
        ("--mode stale --no-scale-lr", ["--no-scale-lr", "--mode stale"]),
        ("--mode hogwild", ["hogwild", "sync, stale, async or local"]),
        ("--wire fp16", ["fp16", "fp32, bf16 or int8"]),
        ("--mode stale --staleness -1", ["--staleness", "from 0 to"]),
        ("--mode local --local-steps 0", ["--local-steps", "from 1 to"]),
    ],
)
def test_bad_flags(job, flags, texts):
    assert_refused(job.try_train(*flags.split()), *texts)
    assert not job.output.exists()
