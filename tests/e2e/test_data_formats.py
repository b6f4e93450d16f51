"""Users' data files, read by peertrain and by spaCy."""

import ast
import collections
import csv
import gzip
import json
import re

import numpy
import pytest
import spacy
from spacy.tokens import Doc, DocBin, Span
from spacy.training import docs_to_json
from spacy.training.converters import conll_ner_to_docs, conllu_to_docs, json_to_docs
from train_support import Peertrain, assert_refused, succeeded

# The training and the dev data of each annotated corpus.
CORPORA = {
    "banking77": ("train.csv", "test.csv"),
    "bc5cdr": ("train.tsv", "devel.tsv"),
    "craft": ("train.tsv", "devel.tsv"),
    "fashion": ("fashion_brands_training.jsonl", "fashion_brands_eval.jsonl"),
    "litbank": ("tsv", "tsv/158_emma_brat.tsv"),
    "ud_en_atis": ("en_atis-ud-train.conllu", "en_atis-ud-dev.conllu"),
    "ud_en_ewt": ("en_ewt-ud-test.conllu", "en_ewt-ud-dev.conllu"),
    "uner_en_ewt": ("en_ewt-ud-test.iob2", "en_ewt-ud-dev.iob2"),
    "wikigold": ("wikigold.conll.txt", "wikigold.conll.txt"),
    "wnut17": ("wnut17train.conll", "emerging.dev.conll"),
}


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return Peertrain(bin_dir, sample, tmp_path / "out")


@pytest.fixture(scope="module")
def vocab():
    return spacy.blank("xx").vocab


@pytest.fixture
def convert(job, tmp_path, vocab):
    def run(path, suffix=".spacy"):
        output = tmp_path / f"converted{suffix}"
        succeeded(job.run("convert", path, "--output", output))
        if suffix == ".spacy":
            return list(DocBin().from_disk(output).get_docs(vocab))
        with output.open() as lines:
            return [json.loads(line) for line in lines]

    return run


def annotation(docs, without=None):
    names = ["ORTH", "SPACY", "TAG", "POS", "MORPH", "ENT_IOB", "ENT_TYPE", "SENT_START"]
    names = [name for name in names if name != without]
    return [(doc.to_array(names).tolist(), doc.cats) for doc in docs]


def figure(line, name):
    found = re.search(rf"(\d+) {name}\b", line)
    return found and int(found[1])


@pytest.mark.parametrize("name", [*CORPORA, "tinyshakespeare"])
def test_counts_are_those_of_the_source(convert, shared, name):
    folder = shared / "data" / name
    source = (folder / "SOURCE.md").read_text()
    files = re.findall(r"^- `([^`]+)` \(path .*?\): (.*)$", source, re.MULTILINE)
    if name == "litbank":
        files = [("tsv", re.search(r"^Total.*", source, re.MULTILINE)[0])]
    assert files
    for file, line in files:
        records = convert(folder / file, ".jsonl")
        found = {
            "tokens": sum(len(record.get("tokens", [])) for record in records),
            "sentences": sum(len(record.get("sents", [])) for record in records),
            "(?:whitespace )?words": sum(len(record["text"].split()) for record in records),
            "(?:documents|records|rows)": len(records),
            "labels": len({label for record in records for label in record.get("categories", [])}),
        }
        stated = {key: figure(line, key) for key in found if figure(line, key)}
        assert stated
        assert {key: found[key] for key in stated} == stated, file
        if labels := re.search(r"(?:labels|spans) (\{.*?\})", line):
            part, key = ("tokens", "pos") if file.endswith(".conllu") else ("ents", "label")
            counts = collections.Counter(item[key] for record in records for item in record[part])
            assert counts == ast.literal_eval(labels[1]), file


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.full) for name in CORPORA])
def test_a_corpus_trains_from_its_own_files(job, shared, name, tmp_path):
    component = "textcat" if name == "banking77" else "tagger" if name[:3] == "ud_" else "ner"
    config = tmp_path / "config.cfg"
    succeeded(job.run("init", config, "--pipeline", component))
    train, dev = (shared / "data" / name / file for file in CORPORA[name])
    steps = ("--training.max_steps", 300, "--training.eval_frequency", 300)
    job.train("--paths.train", train, "--paths.dev", dev, *steps, config=config)
    assert job.metrics()[-1]["score"] > 0


def test_conllu_is_read_as_spacy_reads_it(convert, shared, tmp_path):
    text = (shared / "data/ud_en_ewt/en_ewt-ud-dev.conllu").read_text()
    text = "\n\n".join(text.replace("# newdoc", "# was").split("\n\n")[:300])
    (tmp_path / "data").write_text(text)

    def described(docs):
        # spaCy puts a space between sentences, whatever the file says.
        return [
            [(t.text, t.whitespace_ or t.is_sent_end, t.tag_, t.pos_, str(t.morph)) for t in s][:-1]
            + [s[-1].text]
            for doc in docs
            for s in doc.sents
        ]

    theirs = list(conllu_to_docs(text, no_print=True))
    ours = convert(tmp_path / "data")
    assert [len(doc) for doc in ours] == [len(doc) for doc in theirs]
    assert described(ours) == described(theirs)


def test_columns_are_read_as_spacy_reads_them(convert, shared, tmp_path):
    text = "\n\n".join((shared / "data/bc5cdr/devel.tsv").read_text().split("\n\n")[:305])
    (tmp_path / "data").write_text(text)
    ours = convert(tmp_path / "data")
    # spaCy tags each word "-" where the file has no tags.
    assert annotation(ours, "TAG") == annotation(conll_ner_to_docs(text, no_print=True), "TAG")
    assert all(doc.has_unknown_spaces for doc in ours)


def test_csv_is_read_as_python_reads_it(convert, shared):
    path = shared / "data/banking77/test.csv"
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    zeros = {row["category"]: 0 for row in rows}
    expected = [(row["text"], zeros | {row["category"]: 1}) for row in rows]
    assert [(doc.text, doc.cats) for doc in convert(path)] == expected


@pytest.fixture
def docs(vocab):
    doc = Doc(
        vocab,
        words=["👩", "left", "São", "Tomé", ".", "\n", "Bye"],
        spaces=[True, True, True, False, False, False, False],
        tags=["SYM", "VBD", "NNP", "NNP", ".", "_SP", "UH"],
        pos=["SYM", "VERB", "PROPN", "PROPN", "PUNCT", "SPACE", "INTJ"],
        morphs=["", "Tense=Past", "Number=Sing|NumType=b,a", "", "", "", ""],
        sent_starts=[True, False, False, False, False, False, True],
    )
    doc.ents = [Span(doc, 2, 4, "GPE")]
    doc.cats = {"travel": 0.75, "sport": 0.0}
    return [doc, doc.copy()]


def test_what_spacy_writes_comes_back(convert, docs, tmp_path):
    path = tmp_path / "data"
    path.write_bytes(gzip.compress("\n".join(json.dumps(d.to_json()) for d in docs).encode()))
    assert annotation(convert(path)) == annotation(docs)

    version_2 = json.dumps([docs_to_json(docs)], indent=2)
    path.write_text(version_2, encoding="utf-16")
    assert annotation(convert(path)) == annotation(json_to_docs(version_2.encode()))

    docs[1].set_ents([], missing=[docs[1][:2]], blocked=[docs[1][6:]], default="unmodified")
    docs[1].cats = {"a": numpy.float32(0.5), "b": numpy.int64(1), "c": True}
    DocBin(docs=docs, store_user_data=True).to_disk(path)
    assert annotation(convert(path)) == annotation(docs)


def test_spacy_reads_our_json_lines(convert, docs, vocab, tmp_path):
    DocBin(docs=docs).to_disk(tmp_path / "data")
    read = [Doc(vocab).from_json(record) for record in convert(tmp_path / "data", ".jsonl")]
    assert annotation(read) == annotation(Doc(vocab).from_json(doc.to_json()) for doc in docs)


def test_convert_shows_what_it_leaves_out_and_loses_nothing(job, tmp_path):
    data, output = tmp_path / "data", tmp_path / "out.spacy"
    data.write_text('["Ada wrote", {"entities": [[0, 2, "A\\u001b[2J"], [4, 9, "B"]]}]\n')
    done = succeeded(job.run("convert", data, "-o", output, "--lang", "de"))
    assert "1 span left out: misaligned" in done.stderr
    assert f"{data}, line 1" in done.stderr
    assert "\x1b" not in done.stderr
    assert "rules for de" in done.stdout
    assert "2 tokens, 1 entity" in done.stdout

    before = output.read_bytes()
    data.write_text('{"text": "a"}\n{"text": 1}\n')
    assert_refused(job.run("convert", data, "-o", output), f"{data}, line 2")
    data.write_text("\n")
    assert_refused(job.run("convert", data, "-o", output), "no documents")
    assert_refused(job.run("convert", output, "-o", output), "replace the input")
    assert_refused(job.run("convert", tmp_path, "-o", tmp_path / "x.jsonl"), "among the inputs")
    assert output.read_bytes() == before
