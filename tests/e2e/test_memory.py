"""Long documents, corpora on disk and --max-memory."""

import json
import re
import shutil

import pytest
from train_support import Peertrain, assert_refused, succeeded

ONE_EPOCH = ("--training.max_epochs", 1, "--training.max_steps", 0)
RARE_PAUSES = ("--training.eval_frequency", 10_000)


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return Peertrain(bin_dir, sample, tmp_path / "out")


@pytest.fixture(scope="module")
def long_doc(sample, tmp_path_factory):
    """The sample's documents as one, of over 10,000 words, with no sentences marked."""
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    docs = list(DocBin().from_disk(sample / "train.spacy").get_docs(Vocab()))
    path = tmp_path_factory.mktemp("long") / "long.spacy"
    DocBin(attrs=["ENT_IOB", "ENT_TYPE"], docs=[Doc.from_docs(docs * 2)]).to_disk(path)
    return path


def number(pattern, text):
    return int(re.search(pattern, text)[1].replace(",", ""))


def batch_words(stdout):
    return [int(words) for words in re.findall(r"batch \d+: .* (\d+) words", stdout)]


def test_one_long_document_feeds_every_worker_and_gives_one_result(job, long_doc):
    flags = ("--paths.train", long_doc, "--batches-per-update", 3, "--training.batcher.size", 600)
    flags += ("--max-memory", "512M", "--micro-batch", 300, *ONE_EPOCH)
    stdout = succeeded(job.try_train(*flags, "-w", 3)).stdout
    shared = job.summary()
    assert re.search(r"Pieces +1 document of over .* pieces of up to 600", stdout)
    assert shared["words"] == number(r"Train +1 document, ([\d,]+) words", stdout) > 10_000
    assert min(worker["batches"] for worker in shared["workers"]) >= 5
    assert job.train(*flags)["params_sha256"] == shared["params_sha256"]


def test_pieces_teach_and_a_long_dev_document_is_scored_whole(job, long_doc):
    import spacy

    flags = ("--paths.train", long_doc, "--paths.dev", long_doc, "--max-memory", "512M")
    flags += ("--training.batcher.size", 100, "--training.max_steps", 200, *RARE_PAUSES)
    score = job.train(*flags, "--corpora.dev.max_length", 50)["best_score"]
    nlp = spacy.load(job.output / "model-best")
    assert score > 0.8
    assert score == pytest.approx(nlp.evaluate(spacy.training.Corpus(long_doc)(nlp))["ents_f"])


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        (("--corpora.train.max_length", 200), "for max_length"),
        (("--training.batcher.discard_oversize", "true"), "in place of discard_oversize"),
    ],
)
def test_no_word_is_dropped(job, long_doc, setting, reason):
    flags = ("--paths.train", long_doc, "--training.batcher.size", 200, *ONE_EPOCH, *RARE_PAUSES)
    stdout = succeeded(job.try_train(*flags, *setting, "-VV")).stdout
    assert reason in stdout
    assert sum(batch_words(stdout)) == number(r"Train +1 document, ([\d,]+) words", stdout)
    assert max(batch_words(stdout)) <= 240


def test_a_corpus_on_disk_trains_as_in_memory(job, sample, tmp_path, monkeypatch):
    folder, scratch = tmp_path / "copies", tmp_path / "scratch"
    folder.mkdir()
    for copy in range(100):
        shutil.copy(sample / "train.spacy", folder / f"{copy}.spacy")
    flags = ("--paths.train", folder, "--batches-per-update", 2)
    assert "Streaming" not in succeeded(job.try_train(*flags)).stdout
    expected = job.summary()["params_sha256"]

    monkeypatch.setenv("TMPDIR", str(scratch))
    streaming = (*flags, "--training.max_epochs", -1)
    failed = job.try_train(*streaming)
    assert failed.returncode == 1
    assert f"scratch file in {scratch}" in failed.stderr
    scratch.mkdir()
    assert "Streaming" in succeeded(job.try_train(*streaming, "-w", 2)).stdout
    assert job.summary()["params_sha256"] == expected
    assert list(scratch.iterdir()) == []


def test_workers_that_share_a_large_corpus_give_the_result_of_one(job, tmp_path):
    text = "Ada Lovelace met Bo in Rome. " * 10
    path = tmp_path / "large.jsonl"
    with path.open("w") as out:
        for line in range(1000):
            spans = [{"start": 0, "end": 12, "label": f"KIND{line % 3}"}]
            record = {"text": f"{text}word{line}", "spans": spans, "meta": "x" * 9000}
            print(json.dumps(record), file=out)
    flags = ("--paths.train", path, "--batches-per-update", 3)
    assert "Streaming" in succeeded(job.try_train(*flags, "-w", 3)).stdout
    assert job.summary()["params_sha256"] == job.train(*flags)["params_sha256"]


def test_too_small_a_bound_is_refused_with_the_least_that_does(job, long_doc):
    flags = ("--paths.train", long_doc, "--training.max_steps", 1, "--max-memory")
    refused = job.try_train(*flags, "20M")
    assert_refused(refused, "--max-memory 20M is too little")
    least = number(r"Give --max-memory (\d+)M", refused.stderr)
    assert_refused(job.try_train(*flags, f"{least - 1}M"), f"Give --max-memory {least}M")
    assert "Memory" in succeeded(job.try_train(*flags, f"{least}M")).stdout
    assert 0 < job.summary()["micro_batch"] < 4096


@pytest.mark.parametrize("size", ["512", "0M", "lots", ""])
def test_a_bound_needs_a_number_and_a_unit(job, size):
    assert_refused(job.try_train("--max-memory", size), "--max-memory", "512M")
