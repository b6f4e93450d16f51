"""What `peertrain train` does when something is wrong."""

import json
import shlex

import pytest
from train_support import Peertrain, assert_refused, run, succeeded

on_one_and_two_workers = pytest.mark.parametrize("workers", [1, 2])


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return Peertrain(bin_dir, sample, tmp_path / "out")


def write_docs(path, label):
    import spacy

    doc = spacy.blank("en")("Ada wrote")
    doc.ents = [spacy.tokens.Span(doc, 0, 1, label)] if label else []
    spacy.tokens.DocBin(docs=[doc]).to_disk(path)
    return path


@on_one_and_two_workers
def test_missing_files(job, tmp_path, workers):
    absent = tmp_path / "absent.spacy"
    assert_refused(job.try_train("-w", workers, config=tmp_path / "absent.cfg"), "absent.cfg")
    assert_refused(job.try_train("-w", workers, "--paths.dev", absent), "paths.dev", absent)
    assert_refused(job.try_train("-w", workers, "--tokenizer", tmp_path), tmp_path)
    assert not job.output.exists()


@on_one_and_two_workers
def test_a_truncated_docbin(job, sample, tmp_path, workers):
    cut = tmp_path / "cut.spacy"
    cut.write_bytes((sample / "train.spacy").read_bytes()[:5000])
    assert_refused(job.try_train("-w", workers, "--paths.train", cut), "paths.train", cut)


@on_one_and_two_workers
@pytest.mark.parametrize(
    ("right", "wrong", "mend"),
    [
        ("dropout", "dropuot", "did you mean dropout?"),
        ("spacy.MaxoutWindowEncoder.v2", "spacy.TorchBiLSTMEncoder.v1", "use one of spacy.Maxout"),
    ],
)
def test_an_unknown_key_or_architecture(job, sample, tmp_path, workers, right, wrong, mend):
    config = tmp_path / "wrong.cfg"
    config.write_text((sample / "config.cfg").read_text().replace(right, wrong))
    assert_refused(job.try_train("-w", workers, config=config), config, wrong, mend)


@on_one_and_two_workers
def test_an_output_that_cannot_be_written(job, tmp_path, workers):
    (tmp_path / "file").touch()
    output = tmp_path / "file" / "out"
    assert_refused(job.try_train("-w", workers, "--output", output), output, "--output")


def test_bad_input_leaves_earlier_results(job):
    summary, metrics = job.train(), job.metrics()
    assert_refused(job.try_train("--training.dropout", 2), "training.dropout")
    assert (job.summary(), job.metrics()) == (summary, metrics)


def test_data_without_entities(job, tmp_path):
    bare = write_docs(tmp_path / "bare.spacy", None)
    assert_refused(job.try_train("--paths.train", bare), bare, "no entities")
    assert_refused(job.try_train("--paths.train", "/dev/stdin", "-w", 2), "only one worker can")
    assert "every score will be 0" in succeeded(job.try_train("--paths.dev", bare)).stderr


def test_labels_cannot_steer_the_terminal(job, tmp_path):
    data = write_docs(tmp_path / "odd.spacy", "A\x1b[2JB")
    result = succeeded(job.try_train("-V", "--paths.train", data))
    assert "A\\x1b[2JB" in result.stdout
    assert "\x1b" not in result.stdout
    assert "labels that the training data lacks" in result.stderr


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["-g", 0], "GPU"),
        (["--gpus", "0,1"], "GPU"),
        (["--precision", "bf16"], "--precision bf16 needs a GPU"),
        (["--precision", "fp8"], "use fp32, tf32 or bf16"),
        (["--micro-batch", 0], "--micro-batch"),
        (["--workers", 0], "--workers"),
        (["--batches-per-update", "many"], "--batches-per-update"),
        (["--output", ""], "is empty"),
        (["--colour"], "unknown option `--colour`\n"),
        (["--worker", 2], "`--worker`: did you mean --workers?"),
        (["--hosts=a:2"], "`--hosts`: give it to peertrain-launch"),
        (["--code", "functions.py"], "python -m spacy peertrain train"),
        (["--paths.trian", "x.spacy"], "did you mean train?"),
        (["--vars.width", 16384, "--components.tok2vec.model.encode.depth", 256], "lower its"),
    ],
)
def test_bad_flags(job, flags, text):
    assert_refused(job.try_train(*flags), text)


def test_usage(job):
    assert_refused(job.run(), "no command")
    assert_refused(job.run("trian"), "did you mean train?")
    assert_refused(job.run("train"), "config")
    assert_refused(job.run("convert", "a", "--ouput", "b"), "did you mean --output?")
    assert "--batches-per-update" in succeeded(job.run("train", "--help")).stdout
    assert succeeded(job.run("--version")).stdout.startswith("peertrain ")


def test_a_worker_count_that_contradicts_the_launcher(job, bin_dir):
    launch = [bin_dir / "peertrain-launch", "--workers", 2, "--", bin_dir / "peertrain"]
    assert_refused(run([*launch, *job.train_arguments("-w", 3)]), "--workers 3")
    assert_refused(run([*launch, *job.train_arguments("--max-restarts", 1)]), "peertrain-launch")
    assert_refused(run([*launch, *job.train_arguments("--trace", "t")]), "set PEERTRAIN_TRACE")


@pytest.mark.parametrize(("absent", "flags"), [(1, []), (0, ["--resume"])])
def test_a_worker_that_never_arrives(job, bin_dir, absent, flags):
    script = f'[ "$PEERTRAIN_RANK" = {absent} ] && exec sleep 600; exec "$@"'
    worker = ["env", "PEERTRAIN_JOIN_TIMEOUT=1", "sh", "-c", script, "sh", bin_dir / "peertrain"]
    launch = [bin_dir / "peertrain-launch", "--workers", 2, "--"]
    result = run([*launch, *worker, *job.train_arguments(*flags)])
    assert result.returncode == 1
    assert f"rank {absent}" in result.stderr


def test_workers_that_differ(job, bin_dir, sample, tmp_path):
    def launch_with_odd_rank(*odd):
        script = f'[ "$PEERTRAIN_RANK" = 0 ] || set -- "$@" {shlex.join(map(str, odd))}; exec "$@"'
        worker = ["sh", "-c", script, "sh", bin_dir / "peertrain", *job.train_arguments()]
        return run([bin_dir / "peertrain-launch", "--workers", 2, "--", *worker])

    assert_refused(launch_with_odd_rank("--training.dropout", 0.25), "dropout", "0.1", "0.25")
    assert_refused(launch_with_odd_rank("--vars.width", 32), "width", "64", "32")
    assert_refused(launch_with_odd_rank("--paths.dev", sample / "train.spacy"), "dev data")
    other_labels = write_docs(tmp_path / "other.spacy", "POET")
    assert_refused(launch_with_odd_rank("--paths.train", other_labels), "labels", "POET")


@on_one_and_two_workers
def test_a_diverging_job_stops_and_keeps_the_best_model(job, sample, tmp_path, workers):
    rate = ("--training.optimizer.learn_rate", json.dumps([0.004] * 60 + [1e30]))
    limits = ("--training.max_steps", 1000, "--training.eval_frequency", 60)
    result = job.try_train("-w", workers, *rate, *limits)
    assert result.returncode == 1
    assert result.stderr.count("error: training diverged") == 1, result.stderr
    assert "model-best keeps the model from batch 60" in result.stderr
    assert not (job.output / "summary.json").exists()

    scores = tmp_path / "scores.json"
    succeeded(job.run("evaluate", job.output / "model-best", sample / "dev.spacy", "-o", scores))
    (evaluation,) = job.metrics()
    assert json.loads(scores.read_text())["ents_f"] == evaluation["ents_f"] > 0
