"""`peertrain check`, on corpora small enough to count by eye."""

import json
import re

import pytest
import spacy
from spacy.tokens import Doc, DocBin
from spacy.training.initialize import convert_vectors
from train_support import Peertrain, assert_refused, succeeded

TRAIN = [
    "Ada/B-PER met Ben/B-PER in Rome/B-LOC",
    "Rome/B-LOC is old",
    "Rome/B-LOC is old",
    "Rome is old",
]
DEV = ["Cy/B-PER left Acme/B-PER", "Oslo/B-LOC is cold"]


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return Peertrain(bin_dir, sample, tmp_path / "out")


@pytest.fixture
def check(job, tmp_path):
    def run_check(*flags, train=TRAIN, dev=DEV):
        vocab, paths = spacy.blank("en").vocab, []
        for name, lines in (("train", train), ("dev", dev)):
            docs = DocBin()
            for line in lines:
                tokens = [token.partition("/") for token in line.split()]
                tags = [tag or "O" for _, _, tag in tokens]
                docs.add(Doc(vocab, words=[word for word, _, _ in tokens], ents=tags))
            docs.to_disk(tmp_path / f"{name}.spacy")
            paths += [f"--paths.{name}", tmp_path / f"{name}.spacy"]
        return job.run("check", job.sample / "config.cfg", *paths, *flags)

    return run_check


def table(stdout, title):
    rows = stdout.split(f"dev  {title}\n")[1].split("\n\n")[0]
    return [" ".join(row.split()) for row in rows.splitlines()]


def test_sound_data_passes_even_when_strict(check):
    result = succeeded(check("--strict"))
    assert result.stderr == ""
    assert table(result.stdout, "entities") == ["3 1 LOC (few)", "2 2 PER (few)"]
    assert "in both dev and train: 0 documents\n" in result.stdout
    assert (
        "in train: 2 documents; the first is train's no. 3, which is train's no. 2" in result.stdout
    )
    assert "other annotation: 1 document; the first is train's no. 4," in result.stdout


@pytest.mark.parametrize(
    ("corpora", "warning"),
    [
        ({"dev": [*DEV, "Rome/B-LOC is old"]}, "33.3% of the dev data's words"),
        ({"dev": ["Acme/B-ORG"]}, "labels that the training data lacks"),
        ({"train": [*TRAIN, "Bern/B-Loc"]}, '"LOC" and "Loc" differ only in case'),
    ],
)
def test_a_warning_fails_only_when_strict(check, corpora, warning):
    lenient = succeeded(check(**corpora))
    assert warning in lenient.stderr
    assert lenient.stdout.endswith("Ready to train, with 1 warning.\n")
    strict = check("--strict", **corpora)
    assert strict.returncode == 2
    assert strict.stderr.endswith("error: 1 warning, and --strict allows none\n")


def test_what_training_refuses_is_refused(check):
    assert_refused(check("--training.dropout", 2), "training.dropout")
    assert_refused(check("--max-memory", "20M"), "is too little")
    assert_refused(check(train=["no entity here"]), "has no entities")


def test_the_memory_is_what_training_expects(job):
    flags = ["--workers", 2, "--max-memory", "1G"]
    data = [f"--paths.{name}={job.sample / name}.spacy" for name in ("train", "dev")]
    checked = succeeded(job.run("check", job.sample / "config.cfg", *data, *flags))
    expected = re.search(r"needs (about \d+M)", checked.stdout)[1]
    assert expected in succeeded(job.try_train(*flags)).stdout


def test_spans_that_cannot_be_used_are_counted_and_placed(job, tmp_path):
    spans = [[(0, 3)], [(0, 2)], [(0, 7), (4, 7)], [(3, 7)], [(4, 6)]]
    records = [["Ada Lee left", {"entities": [[*span, "PER"] for span in own]}] for own in spans]
    train = tmp_path / "train.jsonl"
    train.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    (tmp_path / "dev.conll").write_text("Ben B-PER\nleft O\n")
    paths = ["--paths.train", train, "--paths.dev", tmp_path / "dev.conll"]
    result = succeeded(job.run("check", job.sample / "config.cfg", *paths))
    for count, kind, line in [(2, "misaligned", 2), (1, "overlapping", 3), (1, "whitespace", 4)]:
        assert re.search(rf"{count} spans? [a-z ]+: {kind}.*\n.*line {line}", result.stderr)
    assert table(result.stdout, "entities") == ["3 1 PER (few)"]


def conllu(*sentences):
    """Each word is FORM/TAG/POS/FEATURES."""
    lines = []
    for sentence in sentences:
        for number, word in enumerate(sentence.split(), 1):
            form, tag, pos, features = word.split("/")
            lines.append("\t".join([str(number), form, "_", pos, tag, features, *"____"]))
        lines.append("")
    return "\n".join(lines)


def check_starter(job, folder, train, dev, *choices):
    succeeded(job.run("init", folder / "config.cfg", *choices))
    (folder / "train").write_text(train)
    (folder / "dev").write_text(dev)
    paths = ["--paths.train", folder / "train", "--paths.dev", folder / "dev"]
    return succeeded(job.run("check", folder / "config.cfg", *paths)).stdout


def test_tags_features_and_sentences_are_counted(job, tmp_path):
    train = conllu("Cats/NNS/NOUN/Number=Plur nap/VBP/VERB/Number=Plur", "Dogs/NNS/NOUN/_")
    dev = conllu("It/PRP/PRON/Number=Sing naps/VBP/VERB/_")
    stdout = check_starter(job, tmp_path, train, dev, "-p", "tagger,morphologizer,senter")
    tags = ["2 0 NNS (not in dev)", "1 1 VBP (few)", "0 1 PRP (not in train)"]
    assert table(stdout, "words by tag") == tags
    assert table(stdout, "words by feature")[:3] == [
        "2 0 Number=Plur (not in dev)",
        "2 0 POS=NOUN (not in dev)",
        "1 1 POS=VERB (few)",
    ]
    assert "2 1 starting a sentence (few)" in table(stdout, "words by place")
    assert "  entities\n" not in stdout


def test_categories_are_counted(job, tmp_path):
    train, dev = "text,label\nfine,good\nnice,good\nawful,bad\n", "text,label\nsad,bad\n"
    stdout = check_starter(job, tmp_path, train, dev, "-p", "textcat")
    assert table(stdout, "documents by category") == ["2 0 good (not in dev)", "1 1 bad (few)"]


@pytest.mark.parametrize("source", ["file", "package"])
def test_the_vectors_coverage_is_shown(job, tmp_path, monkeypatch, source):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("3 2\nleft 1 2\nstayed 3 4\nwent 5 6\n")
    if source == "package":
        # Pruning leaves keys that share a row, and NumPy's integers among the rows' numbers.
        nlp = spacy.blank("en")
        convert_vectors(nlp, vectors, truncate=0, prune=2)
        nlp.to_disk(tmp_path / "en_pets")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        vectors = "en_pets"
    train = "Ada B-PER\nleft O\nleft O\nwent O\n"
    stdout = check_starter(job, tmp_path, train, "Ben B-PER\n", "--vectors", vectors)
    assert re.search(r"^Vectors .*75\.0%", stdout, re.MULTILINE), stdout
