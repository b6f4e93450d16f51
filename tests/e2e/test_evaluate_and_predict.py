"""`peertrain evaluate` and `peertrain predict` on a model that peertrain trained."""

import json
import os
import shutil

import pytest
from train_support import Peertrain, assert_refused, succeeded


@pytest.fixture(scope="module")
def job(bin_dir, sample, tmp_path_factory):
    job = Peertrain(bin_dir, sample, tmp_path_factory.mktemp("trained"))
    job.train("--training.max_steps", 150, "--training.eval_frequency", 150)
    return job


@pytest.fixture
def model(job):
    return job.output / "model-best"


def test_evaluate_gives_the_scores_of_training(job, model, sample, tmp_path):
    path = tmp_path / "scores.json"
    stdout = succeeded(job.run("evaluate", model, sample / "dev.spacy", "--output", path)).stdout
    scores, (trained,) = json.loads(path.read_text()), job.metrics()
    for name in ("ents_p", "ents_r", "ents_f", "ents_per_type"):
        assert scores[name] == trained[name]
    assert scores["ents_f"] > 0.5
    assert f"{100 * scores['ents_f']:.2f}" in stdout


def test_predictions_keep_their_order_on_any_number_of_workers(job, model, sample, tmp_path):
    first = tmp_path / "first.jsonl"
    succeeded(job.run("predict", model, sample / "train.spacy", "--output", first, "--workers", 1))
    docs = [json.loads(line) for line in first.read_text().splitlines()]
    assert len(docs) == 400
    assert sum(len(doc["ents"]) for doc in docs) > 400

    # Long enough to be read in several parts, with an empty text among the others.
    docs = [*docs, {**docs[0], "text": "", "ents": []}] * 14
    texts = tmp_path / "texts.jsonl"
    texts.write_text("".join(json.dumps({"text": doc["text"]}) + "\n" for doc in docs))
    outputs = []
    for command, threads in (("predict", "--threads=1"), ("parse", "--workers=3")):
        output = tmp_path / f"{command}.jsonl"
        succeeded(job.run(command, model, texts, "--output", output, threads))
        outputs.append(output.read_text())
    assert outputs[0] == outputs[1]
    found = [json.loads(line) for line in outputs[0].splitlines()]
    assert [(d["text"], d["ents"]) for d in found] == [(d["text"], d["ents"]) for d in docs]


def test_bad_input(job, model, sample, tmp_path):
    dev, absent, output = sample / "dev.spacy", tmp_path / "absent", tmp_path / "out.jsonl"
    assert_refused(job.run("evaluate", absent, dev), absent)
    assert_refused(job.run("evaluate", model, absent), absent)
    assert_refused(job.run("evaluate", model, dev, "--output", absent / "scores.json"), absent)
    assert_refused(job.run("predict", model, dev), "--output")
    assert_refused(job.run("predict", model, absent, "--output", output), absent)
    assert not output.exists()
    output.write_text('{"text": "mine"}\n')
    assert_refused(job.run("predict", model, output, "--output", output), "replace the input")


def test_an_output_never_replaces_a_corpus(job, model, sample, tmp_path):
    gold = tmp_path / "corpus" / "part" / "gold.spacy"
    gold.parent.mkdir(parents=True)
    shutil.copy(sample / "dev.spacy", gold)
    assert_refused(job.run("predict", model, tmp_path / "corpus", "-o", gold), "among the inputs")
    assert_refused(job.run("evaluate", model, sample / "dev.spacy", "-o", gold), "scores are JSON")
    assert gold.read_bytes() == (sample / "dev.spacy").read_bytes()


def test_an_output_that_is_a_link_or_a_pipe_stays_one(job, model, sample, tmp_path):
    target, link, pipe = tmp_path / "target.json", tmp_path / "link.json", tmp_path / "pipe"
    target.touch(mode=0o600)
    link.symlink_to(target)
    succeeded(job.run("evaluate", model, sample / "dev.spacy", "-o", link))
    assert link.is_symlink()
    assert "ents_f" in json.loads(target.read_text())
    assert target.stat().st_mode & 0o777 == 0o600

    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        succeeded(job.run("evaluate", model, sample / "dev.spacy", "-o", pipe))
        assert "ents_f" in json.load(reader)
    assert pipe.is_fifo()
