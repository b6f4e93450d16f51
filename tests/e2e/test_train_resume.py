"""`peertrain train` with checkpoints: stopping, resuming, and folders that hold a run."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import time

import pytest
from report_support import assert_views_match_metrics
from train_support import TIMEOUT, Peertrain, assert_refused, environment, succeeded

STEPS = 600
TIMINGS = ("seconds", "words_per_second")
SMALL = (
    *("--vars.width", 16, "--corpora.dev.limit", 30, "--training.batcher.size", 60),
    *("--training.max_steps", STEPS, "--training.eval_frequency", 60),
    *("--training.max_epochs", 0, "--training.patience", 0),
)
# What a resumed job must inherit.
ARITHMETIC = ("--batches-per-update", 2, "--micro-batch", 50, "--max-memory", "1G")


class SmallJob(Peertrain):
    def train_arguments(self, *more, config=None):
        return super().train_arguments(*SMALL, *more, config=config)

    def checkpoints(self):
        return sorted(self.output.glob("checkpoint/*.ckpt"))

    def result(self):
        """All that must not depend on what befell the job."""
        assert_views_match_metrics(self)
        keys = ("params_sha256", "best_score", "best_batches", "batches", "words", "evaluations")
        return (
            {key: self.summary()[key] for key in keys},
            [{k: v for k, v in line.items() if k not in TIMINGS} for line in self.metrics()],
            contents(self.output / "model-best"),
        )

    @contextlib.contextmanager
    def past_batch_70(self, *more):
        """Yields a running job. A full pipe holds it back, so it cannot end while nobody reads."""
        with subprocess.Popen(
            [self.bin_dir / "peertrain", *self.train_arguments(*ARITHMETIC, "-VV", *more)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=environment(),
            pipesize=4096,
        ) as process:
            try:
                assert any(line.startswith("batch 70:") for line in process.stdout)
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def held_in_mid_run(self):
        """Yields a job that is stopped by SIGSTOP, with models and two checkpoints of its own."""
        with self.past_batch_70("--checkpoint-every", 0) as process:
            while not self.is_under_way():
                assert process.stdout.readline()
                time.sleep(0.02)
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            assert not (self.output / "summary.json").exists()
            yield process

    def is_under_way(self):
        numbers = [int(path.stem.split("-")[1]) for path in self.checkpoints()]
        return (self.output / "model-last").exists() and max(numbers, default=0) >= 3


def contents(folder):
    """Without a killed writer's drafts, which any job may tidy away."""
    files = [p for p in folder.rglob("*") if p.is_file() and ".peertrain-writer-" not in str(p)]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def resumed_at(result):
    return int(re.search(r"Resumed +from batch (\d+)", succeeded(result).stdout)[1])


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return SmallJob(bin_dir, sample, tmp_path / "out")


@pytest.fixture(scope="module")
def undisturbed(bin_dir, sample, tmp_path_factory):
    job = SmallJob(bin_dir, sample, tmp_path_factory.mktemp("undisturbed"))
    assert job.train(*ARITHMETIC)["rollbacks"] == 0
    return job.result()


@pytest.fixture(scope="module")
def killed_output(bin_dir, sample, tmp_path_factory):
    job = SmallJob(bin_dir, sample, tmp_path_factory.mktemp("killed"))
    with job.held_in_mid_run():
        pass
    return job.output


@pytest.fixture
def killed(job, killed_output):
    """A job that SIGKILL has ended in mid-run."""
    shutil.copytree(killed_output, job.output)
    return job


@pytest.mark.parametrize("workers", [1, 3])
def test_a_killed_job_resumes_to_the_same_result(killed, undisturbed, workers):
    with open(killed.output / "metrics.jsonl", "a") as metrics:
        metrics.write('{"format_version":1,"mo')
    arguments = killed.train_arguments("--resume", "-w", workers)
    # The threads are inherited too.
    del arguments[arguments.index("--threads") : arguments.index("--threads") + 2]
    assert 0 < resumed_at(killed.run(*arguments)) < STEPS
    assert killed.result() == undisturbed
    assert [worker["threads"] for worker in killed.summary()["workers"]] == [1] * workers
    seconds = [line["seconds"] for line in killed.metrics()]
    assert seconds == sorted(seconds)
    assert list(killed.output.rglob(".peertrain-writer-*")) == []


def test_the_owners_may_change_at_a_resume(killed, undisturbed):
    position = 0
    for owners in (2, 1):
        result = killed.try_train("--resume", "-w", 3, "--checkpoint-every", 0, "--owners", owners)
        assert resumed_at(result) > position
        assert killed.result() == undisturbed
        position = resumed_at(result)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(job, undisturbed, number):
    with job.past_batch_70() as process:
        process.send_signal(number)
        rest = process.stdout.read()
        assert process.wait(TIMEOUT) == 128 + number
    assert "error" not in rest
    assert "checkpoint" in rest.splitlines()[-1]
    computed = 1 + max(map(int, re.findall(r"^batch (\d+):", rest, re.MULTILINE)), default=70)
    assert computed - 2 <= resumed_at(job.try_train("--resume")) < STEPS
    assert job.result() == undisturbed


def test_the_best_score_and_patience_are_resumed(job):
    # The score never changes, so patience runs from the first evaluation.
    stuck = ("--training.optimizer.learn_rate", 0, "--training.patience", 300)
    with job.past_batch_70(*stuck) as process:
        process.terminate()
        process.stdout.read()
    assert resumed_at(job.try_train("--resume", *stuck)) > 60
    assert (job.summary()["stopped_by"], job.summary()["batches"]) == ("patience", 360)


def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(killed, undisturbed):
    newest = killed.checkpoints()[-1]
    damaged = bytearray(newest.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    newest.write_bytes(damaged)
    result = killed.try_train("--resume")
    assert resumed_at(result) > 0
    assert result.stderr.count(str(newest)) == 1
    assert killed.result() == undisturbed


def test_with_every_checkpoint_damaged_nothing_is_lost(killed):
    for path in killed.checkpoints():
        path.write_bytes(path.read_bytes()[:-1])
    before = contents(killed.output)
    assert_refused(killed.try_train("--resume"), *killed.checkpoints(), "cut short")
    assert contents(killed.output) == before


def test_a_difference_is_named(killed, sample):
    before = contents(killed.output)
    for flags, texts in [
        (("--vars.width", 24), ("width", 16, 24)),
        (("--paths.train", sample / "dev.spacy", "--allow-inexact"), ("training data",)),
        (("--paths.dev", sample / "train.spacy"), ("dev data",)),
        (("--batches-per-update", 4), ("batches_per_update",)),
        (("--threads", 2), ("threads",)),
        (("--micro-batch", 70), ("--micro-batch", 50, 70)),
        (("--max-memory", "2G"), ("--max-memory", "1024M", "2048M")),
    ]:
        assert_refused(killed.try_train("--resume", *flags), *texts)
    assert contents(killed.output) == before


def test_allow_inexact_takes_other_arithmetic(killed, undisturbed):
    other = ("--batches-per-update", 3, "--micro-batch", 70, "--allow-inexact")
    assert resumed_at(killed.try_train("--resume", *other)) > 0
    summary = killed.summary()
    assert [summary[k] for k in ("batches", "batches_per_update", "micro_batch")] == [STEPS, 3, 70]
    assert summary["params_sha256"] != undisturbed[0]["params_sha256"]


def test_the_data_may_move(killed, undisturbed, sample, tmp_path):
    train = shutil.copy(sample / "train.spacy", tmp_path / "a.spacy")
    dev = shutil.copy(sample / "dev.spacy", tmp_path / "b.spacy")
    assert resumed_at(killed.try_train("--resume", "--paths.train", train, "--paths.dev", dev)) > 0
    assert killed.result()[:2] == undisturbed[:2]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_folder_that_holds_a_run_is_refused(killed, workers):
    fresh = killed.train_arguments("-w", workers)
    before = contents(killed.output)
    assert_refused(killed.run(*fresh), killed.output, "give --resume", "--overwrite")
    assert contents(killed.output) == before

    shutil.rmtree(killed.output / "checkpoint")
    before = contents(killed.output)
    for arguments in (fresh, [*fresh, "--resume"]):
        assert_refused(killed.run(*arguments), "model-best", "no checkpoint", "--overwrite")
    assert contents(killed.output) == before


def test_overwrite_replaces_the_run_and_nothing_else(killed):
    mine = [killed.output / "notes.txt", killed.output / "checkpoint" / "notes.txt"]
    for path in mine:
        path.write_text("mine")
    other = ("--training.max_steps", 5, "--vars.width", 8)
    summary = killed.train("--overwrite", *other)
    assert [line["batches"] for line in killed.metrics()] == [5]
    assert [path.read_text() for path in mine] == ["mine"] * 2
    # The checkpoints are the new run's, and to resume a job that has ended does no harm.
    assert killed.train("--resume", *other)["params_sha256"] == summary["params_sha256"]
    assert [line["batches"] for line in killed.metrics()] == [5]


def test_resume_in_a_new_folder_starts_from_the_beginning(job):
    result = succeeded(job.try_train("--resume", "--training.max_steps", 5))
    assert "from the beginning" in result.stdout
    assert job.summary()["batches"] == 5


def test_a_second_live_job_is_refused(job, undisturbed):
    with job.held_in_mid_run() as first:
        before = contents(job.output)
        for start in ([], ["--resume"], ["--overwrite"]):
            result = job.run(*job.train_arguments(*start))
            assert_refused(result, "another job is running", job.output)
            assert "--overwrite" not in result.stderr
        assert contents(job.output) == before
        first.send_signal(signal.SIGCONT)
        first.stdout.read()
        assert first.wait(TIMEOUT) == 0
    assert job.result() == undisturbed


def resume_with_files_up_to(job, size):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    arguments = job.train_arguments("--resume", "--checkpoint-every", 0.02)
    return subprocess.run(
        [job.bin_dir / "peertrain", *arguments],
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        env=environment(),
        preexec_fn=limit,
    )


def test_a_disk_too_full_for_a_model_ends_the_job_and_loses_nothing(killed, undisturbed):
    best, checkpoints = contents(killed.output / "model-best"), killed.checkpoints()
    result = resume_with_files_up_to(killed, 20_000)
    assert result.returncode == 1
    assert re.search(r"error: cannot write .*/model-.*: File too large", result.stderr)
    assert (contents(killed.output / "model-best"), killed.checkpoints()) == (best, checkpoints)
    assert list(killed.output.rglob(".peertrain-writer-*")) == []
    assert resumed_at(killed.try_train("--resume")) > 0
    assert killed.result() == undisturbed


def test_a_disk_too_full_for_a_checkpoint_gives_a_warning(killed, undisturbed):
    before = {path: path.read_bytes() for path in killed.checkpoints()}
    result = succeeded(resume_with_files_up_to(killed, max(map(len, before.values())) // 2))
    assert re.search(r"warning: .*checkpoint.*File too large", result.stderr)
    assert {path: path.read_bytes() for path in killed.checkpoints()} == before
    assert killed.result() == undisturbed


@pytest.mark.parametrize(
    ("flags", "texts"),
    [
        ("--resume", ["--resume needs --output"]),
        ("--overwrite", ["--overwrite needs --output"]),
        ("--checkpoint-every 5", ["--checkpoint-every needs --output"]),
        ("--resume --overwrite", ["--resume", "--overwrite"]),
        ("--no-snapshots --snapshot-every 1", ["--no-snapshots", "--snapshot-every"]),
        ("--snapshot-every nan", ["--snapshot-every", "seconds"]),
        ("--checkpoint-every -1", ["--checkpoint-every", "from 0 to"]),
        ("--max-restarts 1", ["--max-restarts", "add --workers"]),
        ("--heartbeat=2", ["--heartbeat", "add --workers"]),
        ("--trace t.json", ["--trace", "add --workers"]),
        ("--metrics 9100", ["--metrics", "add --workers"]),
        ("--stall-warning 5", ["--stall-warning", "add --workers"]),
        ("--join-timeout 5", ["--join-timeout", "add --workers"]),
        ("--owners 0", ["--owners", "from 1 to"]),
        ("-w 2 --join-timeout=soon", ["--join-timeout"]),
        ("-w 2 --min-workers 3", ["--min-workers"]),
    ],
)
def test_bad_flags(job, sample, flags, texts):
    assert_refused(job.run("train", sample / "config.cfg", *flags.split()), *texts)


def test_the_launcher_takes_its_flags(job):
    flags = ("--max-restarts", 1, "--min-workers=2", "--heartbeat", 30, "--training.max_steps", 4)
    stdout = succeeded(job.try_train("-w", 2, *flags)).stdout
    assert re.search(r"Address +(\S+:\d+);.* peertrain-launch --join \1 --workers N", stdout)
