"""What `peertrain train` does with good input."""

import contextlib
import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from train_support import TIMEOUT, Peertrain, assert_refused, environment, run, succeeded

TIMINGS = ("seconds", "words_per_second")


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return Peertrain(bin_dir, sample, tmp_path / "out")


@pytest.fixture(scope="module")
def plain_hash(bin_dir, sample, tmp_path_factory):
    return Peertrain(bin_dir, sample, tmp_path_factory.mktemp("plain")).train()["params_sha256"]


def batch_words(stdout):
    return [int(words) for words in re.findall(r"batch \d+: .* (\d+) words", stdout)]


def test_two_workers_learn_and_report(job):
    result = succeeded(
        job.try_train("-w", 2, "--training.max_steps", 300, "--training.eval_frequency", 100)
    )
    summary, metrics = job.summary(), job.metrics()
    assert summary["best_score"] == max(line["ents_f"] for line in metrics) > 0.85
    assert metrics[-1]["loss"] < metrics[0]["loss"] / 3
    assert (summary["batches"], summary["grads_used"], summary["grads_dropped"]) == (300, 300, 0)
    assert summary["words"] == metrics[-1]["words"]
    assert summary["evaluations"] == len(metrics) == 3
    training_seconds = summary["words"] / summary["train_words_per_second"]
    assert 0 < training_seconds + summary["evaluation_seconds"] < summary["seconds"]
    assert 0 < summary["first_batch_seconds"] < metrics[0]["seconds"]
    assert [(w["rank"], w["device"], w["batches"]) for w in summary["workers"]] == [
        (0, "cpu", 150),
        (1, "cpu", 150),
    ]
    assert all(worker["peak_rss_mb"] > 1 for worker in summary["workers"])
    for text in ("shard of", "400 documents", "PERSON", "Tokenizer", "by 1.41", "words/s   used"):
        assert text in result.stdout
    assert "\r" not in result.stdout
    assert all(len(line) < 80 for line in result.stdout.splitlines() if "%" in line)
    assert result.stderr == ""


def test_any_number_of_workers_gives_the_same_model(job):
    results = []
    for workers in (1, 2, 3, 4):
        summary = job.train("-w", workers, "--batches-per-update", 4, "--training.max_steps", 62)
        metrics = [{k: v for k, v in line.items() if k not in TIMINGS} for line in job.metrics()]
        model = (job.output / "model-last" / "ner" / "model").read_bytes()
        results.append((summary["params_sha256"], metrics, model))
        assert len(summary["workers"]) == workers
        assert sum(worker["batches"] for worker in summary["workers"]) == 62
        total = sum(worker["shard_bytes"] for worker in summary["workers"])
        for worker in summary["workers"]:
            assert worker["batches"] >= 62 // 4
            assert worker["shard_bytes"] == pytest.approx(total / workers, rel=0.25)
    assert results[1:] == results[:1] * 3
    # The first update boundary at or after each multiple of 10, and the end.
    assert [line["batches"] for line in results[0][1]] == [12, 20, 32, 40, 52, 60, 62]


def test_fewer_owners_give_the_same_model(job):
    everyone = job.train("-w", 4)
    assert everyone["owners"] == 4
    for owners in (1, 2):
        summary = job.train("-w", 4, "--owners", owners)
        assert summary["params_sha256"] == everyone["params_sha256"]
        assert sum(w["shard_bytes"] > 0 for w in summary["workers"]) == summary["owners"] == owners
    assert "--owners 2 has no effect" in succeeded(job.try_train("--owners", 2)).stderr


@pytest.mark.parametrize(
    "setting",
    [
        ("--training.seed", 1),
        ("--training.dropout", 0.3),
        ("--training.accumulate_gradient", 3),
        ("--micro-batch", 100),
        ("--training.batcher.size", 100),
        ("--training.optimizer.learn_rate", "[0.002, 0.001]"),
        ("--training.optimizer.beta1", 0.5),
        ("--training.optimizer.beta2", 0.9),
        ("--training.optimizer.eps", 1e-3),
        ("--training.optimizer.L2", 0.1),
        ("--training.optimizer.L2_is_weight_decay", "false"),
        ("--training.optimizer.grad_clip", 0),
        ("--components.ner.update_with_oracle_cut_size", 4),
        ("--corpora.train.limit", 50),
    ],
    ids=lambda setting: setting[0],
)
def test_a_setting_changes_the_model(job, plain_hash, setting):
    assert job.train(*setting)["params_sha256"] != plain_hash


def test_word_dropout_is_told_of_and_can_be_turned_off(job, plain_hash):
    assert "also hides rare words" in job.try_train().stdout
    without = job.try_train("--no-word-dropout")
    assert "rare words" not in without.stdout
    assert job.summary()["params_sha256"] != plain_hash


def test_a_config_without_dropout_hides_no_words(job):
    expected = job.train("--training.dropout", 0)["params_sha256"]
    result = job.try_train("--training.dropout", 0, "--no-word-dropout")
    assert "--no-word-dropout has no effect" in result.stderr
    assert job.summary()["params_sha256"] == expected


def test_avx2_alone_gives_other_bits_but_the_same_for_any_workers(job, plain_hash, monkeypatch):
    if "avx512f" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX-512")
    monkeypatch.setenv("PEERTRAIN_AVX512", "0")
    assert job.train()["params_sha256"] != plain_hash
    one, two = (job.train("--batches-per-update", 2, "--workers", n) for n in (1, 2))
    assert one["params_sha256"] == two["params_sha256"]


def test_evaluating_does_not_change_the_model(job, plain_hash):
    assert job.train("--training.eval_frequency", 3)["params_sha256"] == plain_hash


@pytest.mark.parametrize(("quorum", "scale"), [(4, 2), (24, 4)])
def test_the_rate_is_scaled_by_the_root_of_k_up_to_four(job, quorum, scale):
    common = ("--batches-per-update", quorum)
    scaled = job.train(*common, "--training.optimizer.learn_rate", 0.002)
    by_hand = job.train(*common, "--no-scale-lr", "--training.optimizer.learn_rate", 0.002 * scale)
    assert scaled["params_sha256"] == by_hand["params_sha256"]


def test_sgd_learns_at_its_own_rate(job):
    sgd = '{"@optimizers": "SGD.v1", "learn_rate": 0.1, "use_averages": false}'
    common = ("--training.optimizer", sgd, "--batches-per-update", 2, "--training.max_steps", 60)
    unscaled = job.train(*common, "--no-scale-lr")
    assert job.metrics()[-1]["loss"] < job.metrics()[0]["loss"] / 2
    assert job.train(*common)["params_sha256"] == unscaled["params_sha256"]


def test_filled_and_saved_configs_train_the_same(job, plain_hash, sample, tmp_path):
    from spacy.cli.init_config import fill_config

    filled = tmp_path / "filled.cfg"
    fill_config(filled, sample / "config.cfg", silent=True)
    assert succeeded(job.try_train(config=filled)).stderr == ""
    assert job.summary()["params_sha256"] == plain_hash
    saved = shutil.copy(job.output / "model-last" / "config.cfg", tmp_path / "saved.cfg")
    assert job.train(config=saved)["params_sha256"] == plain_hash


def test_a_config_as_people_type_it_gives_a_pipeline_that_loads(job, plain_hash, sample, tmp_path):
    import spacy

    text = (sample / "config.cfg").read_text()
    for plain, typed in [
        ("depth = 2", "depth: 2  # layers"),
        ("rows = [1000, ", "rows = [${vars:rows},\n    "),
        ("[vars]", "[vars]\nrows = 1000\nprice = 5$ or 6$$"),
        ("= false", "= FALSE"),
        ("hidden_width = 32", 'hidden_width = "32"'),
        ("[components]\n", ""),
        ('["tok2vec", "ner"]', '["cnn", "names"]'),
        ("components.tok2vec", "components.cnn"),
        ("components.ner", "components.names"),
    ]:
        assert plain in text
        text = text.replace(plain, typed)
    config = tmp_path / "typed.cfg"
    config.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert job.train(config=config)["params_sha256"] == plain_hash
    assert spacy.load(job.output / "model-last").pipe_names == ["cnn", "names"]


def test_spacy_trains_from_the_saved_config(job, sample, tmp_path):
    from spacy.cli.train import train

    job.train("--training.max_steps", 1)
    overrides = {"paths.dev": str(sample / "dev.spacy"), "corpora.train.limit": 20}
    train(job.output / "model-last" / "config.cfg", tmp_path / "spacy", overrides=overrides)
    assert (tmp_path / "spacy" / "model-last" / "ner" / "model").is_file()


@pytest.mark.parametrize(
    "batcher",
    [
        {"@batchers": "spacy.batch_by_words.v1", "tolerance": 0.3, "discard_oversize": False},
        {"@batchers": "spacy.batch_by_sequence.v1"},
        {"@batchers": "spacy.batch_by_padded.v1", "buffer": 32, "discard_oversize": False},
    ],
    ids=lambda batcher: batcher["@batchers"],
)
def test_batches_are_those_of_spacy(job, sample, batcher):
    import spacy

    size = {"@schedules": "compounding.v1", "start": 25, "stop": 90, "compound": 1.02}
    batcher = {**batcher, "size": size}
    cut = spacy.registry.resolve({"batcher": batcher})["batcher"]

    def words_of_batches(batcher, steps):
        once = ("--training.eval_frequency", 1000, "--training.batcher", json.dumps(batcher))
        run = job.try_train("-VV", "--training.max_steps", steps, *once)
        return batch_words(succeeded(run).stdout)

    shuffled = words_of_batches({"@batchers": "spacy.batch_by_sequence.v1", "size": 1}, 400)
    examples = spacy.training.Corpus(sample / "train.spacy")(spacy.blank("en"))
    assert sorted(shuffled) == sorted(len(example) for example in examples)
    expected = [sum(map(len, batch)) for batch in cut([[0] * words for words in shuffled])]
    assert words_of_batches(batcher, len(expected)) == expected


def test_max_epochs_visits_every_word_that_often(job):
    limits = ("--training.max_epochs", 2, "--training.max_steps", 0)
    stdout = succeeded(job.try_train("-w", 3, "-VV", *limits)).stdout
    corpus_words = int(re.search(r"400 documents, ([\d,]+) words", stdout)[1].replace(",", ""))
    summary = job.summary()
    assert summary["words"] == sum(batch_words(stdout)) == 2 * corpus_words
    assert summary["stopped_by"] == "max_epochs"
    assert (job.metrics()[-1]["batches"], job.metrics()[-1]["epoch"]) == (summary["batches"], 2)


def test_patience_ends_a_job_without_other_limits(job):
    stuck = ("--training.optimizer.learn_rate", 0, "--training.max_steps", 0)
    summary = job.train("-w", 2, *stuck, "--training.patience", 25)
    assert (summary["stopped_by"], summary["batches"]) == ("patience", 40)


def test_model_best_follows_the_score_weights(job, sample, tmp_path):
    weights = ("--training.score_weights", '{"ents_f": 0, "ents_r": 2}')
    # The rate becomes ruinous, so that the last model is not the best.
    rate = ("--training.optimizer.learn_rate", json.dumps([0.004] * 60 + [5]))
    summary = job.train(*weights, *rate, "--training.max_steps", 70)
    recalls = [line["ents_r"] for line in job.metrics()]
    assert summary["best_score"] == max(recalls) > recalls[-1]
    for model, recall in (("model-best", max(recalls)), ("model-last", recalls[-1])):
        scores = tmp_path / "scores.json"
        succeeded(job.run("evaluate", job.output / model, sample / "dev.spacy", "--output", scores))
        assert json.loads(scores.read_text())["ents_r"] == recall


def test_the_launcher_runs_a_config(job, bin_dir):
    arguments = job.train_arguments()[1:]
    succeeded(run([bin_dir / "peertrain-launch", "--workers", 2, *arguments]))
    launched = job.summary()
    assert len(launched["workers"]) == 2
    assert job.train("--batches-per-update", 2)["params_sha256"] == launched["params_sha256"]


def test_each_warning_comes_once(job):
    arguments = job.train_arguments("-w", 2, "--batches-per-update", 3)
    place = arguments.index("--output")
    del arguments[place : place + 2]
    stderr = succeeded(job.run(*arguments, "--training.logger.@loggers", "my.Logger.v1")).stderr
    for text in ("nothing will be saved", "1 of 2 workers idle", "my.Logger.v1"):
        assert stderr.count(text) == 1
    assert not job.output.exists()


def test_overwrite_keeps_the_earlier_job_until_it_has_a_model(job):
    earlier = job.train(), job.metrics()
    diverged = job.try_train(
        "--training.optimizer.learn_rate", 1e30, "--training.eval_frequency", 24
    )
    assert diverged.returncode == 1
    assert (job.summary(), job.metrics()) == earlier
    job.train("--training.max_steps", 5)
    assert [line["batches"] for line in job.metrics()] == [5]


def test_the_launcher_refuses_two_values_of_threads(job, bin_dir):
    arguments = job.train_arguments("--threads", 2)[1:]
    result = run([bin_dir / "peertrain-launch", "-w", 2, "--threads", 1, *arguments])
    assert_refused(result, "--threads")


def test_a_language_name_is_no_code(job):
    assert_refused(job.try_train("--nlp.lang", "english"), "not a language code")


def test_verbose_shows_settings_and_labels(job):
    assert "training.dropout" not in succeeded(job.try_train("-g", -1, "--mode", "sync")).stdout
    stdout = succeeded(job.try_train("-V")).stdout
    assert "training.dropout = 0.1" in stdout
    assert len(re.findall(r"\d  PERSON$", stdout, re.MULTILINE)) == 3
    assert batch_words(stdout) == []


@pytest.mark.parametrize("workers", [1, 2])
def test_a_terminal_gets_a_progress_bar(job, bin_dir, workers):
    screen, terminal = pty.openpty()
    arguments = job.train_arguments("-w", workers, "--training.max_steps", 200)
    with subprocess.Popen(
        [bin_dir / "peertrain", *arguments], stdout=terminal, env=environment()
    ) as process:
        os.close(terminal)
        shown = b""
        # Reading fails once the last writer has gone.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert process.wait(TIMEOUT) == 0
    assert re.search(r"\[#+-+\] +\d+% +\d+/200 +up to \d:\d\d left", shown.decode())
    assert "Stopped by max_steps" in shown.decode()
