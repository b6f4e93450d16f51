"""spaCy opens what we train, we open what it trained, and both find the same entities."""

import json
import random
import subprocess
from pathlib import Path

import pytest
import spacy
from spacy.tokens import Doc, DocBin
from spacy.training import Corpus, Example

DATA = Path(__file__).resolve().parents[1] / "data"
EMBED = "components.tok2vec.model.embed"
ENCODE = "components.tok2vec.model.encode"
NER = "components.ner.model"

SIZES = {
    "four tables": {},
    "one table, one layer, wide window": {
        f"{EMBED}.attrs": ["LOWER"],
        f"{EMBED}.rows": [701],
        f"{ENCODE}.depth": 1,
        f"{ENCODE}.window_size": 2,
        f"{ENCODE}.maxout_pieces": 2,
        f"{NER}.maxout_pieces": 3,
        "vars.width": 37,
    },
    "flags, and single pieces": {
        f"{EMBED}.attrs": ["ORTH", "SPACY", "IS_TITLE", "LENGTH", "SHAPE"],
        f"{EMBED}.rows": [500, 5, 5, 20, 50],
        f"{ENCODE}.depth": 3,
        f"{ENCODE}.maxout_pieces": 1,
        f"{NER}.maxout_pieces": 1,
        f"{NER}.hidden_width": 19,
        "vars.width": 24,
    },
}

ODD_TEXTS = ["", " ", "Oslo", "  São Tomé 👩\n\ncan't (U.S.) pay €5 to Ada Quill\t"]


@pytest.fixture(scope="module")
def peertrain(bin_dir):
    def run(*args, status=0):
        command = [bin_dir / "peertrain", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr

    return run


@pytest.fixture(scope="module")
def dev(sample):
    return list(DocBin().from_disk(sample / "dev.spacy").get_docs(spacy.Vocab()))


@pytest.fixture(scope="module")
def english_rules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("english")
    spacy.blank("en").to_disk(folder)
    return folder


def spans(doc):
    return [
        {"start": e.start_char, "end": e.end_char, "label": e.label_, "text": e.text}
        for e in doc.ents
    ]


def assert_same_entities(peertrain, model, dev, folder):
    texts = [doc.text for doc in dev] + ODD_TEXTS
    (folder / "in.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    peertrain("predict", model, folder / "in.jsonl", "--output", folder / "out.jsonl")
    ours = [json.loads(line) for line in (folder / "out.jsonl").read_bytes().splitlines()]
    theirs = list(spacy.load(model).pipe(texts))
    assert sum(len(doc.ents) for doc in theirs) > 50
    assert [record["text"] for record in ours] == texts
    # A near tie may be rounded either way.
    assert sum(a["ents"] != spans(b) for a, b in zip(ours, theirs, strict=True)) <= 1
    return ours


def new_pipeline(sample, overrides):
    config = spacy.util.load_config(sample / "config.cfg", overrides=overrides)
    return spacy.util.load_model_from_config(config, auto_fill=True)


def train_in_spacy(nlp, examples, optimizer):
    optimizer.learn_rate = 0.01
    for start in range(0, min(len(examples), 240), 8):
        nlp.update(examples[start : start + 8], sgd=optimizer)


def spacy_trained(sample, overrides):
    spacy.util.fix_random_seed(0)
    nlp = new_pipeline(sample, overrides)
    examples = list(Corpus(sample / "train.spacy", limit=240)(nlp))
    train_in_spacy(nlp, examples, nlp.initialize(lambda: examples))
    return nlp


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("sizes", SIZES)
def test_spacy_opens_what_we_train(peertrain, sample, dev, english_rules, sizes, tmp_path):
    overrides = [x for key, value in SIZES[sizes].items() for x in (f"--{key}", json.dumps(value))]
    peertrain(
        *("train", sample / "config.cfg", "--output", tmp_path, "--tokenizer", english_rules),
        *("--paths.train", sample / "train.spacy", "--paths.dev", sample / "dev.spacy"),
        *("--training.max_steps", 200, "--threads", 1, *overrides),
    )
    model = tmp_path / "model-best"
    assert_same_entities(peertrain, model, dev, tmp_path)

    nlp = spacy.load(model)
    saved = nlp.meta["performance"]["ents_f"]
    examples = list(Corpus(sample / "dev.spacy")(nlp))
    assert nlp.evaluate(examples)["ents_f"] == pytest.approx(saved, abs=0.005)

    # spaCy can carry on from it, and we from that.
    nlp.get_pipe("ner").add_label("LATER")
    optimizer = nlp.resume_training()
    nlp.update(examples[:4], sgd=optimizer)
    nlp.to_disk(tmp_path / "resumed")
    assert_same_entities(peertrain, tmp_path / "resumed", dev, tmp_path)


@pytest.mark.parametrize("sizes", SIZES)
def test_we_open_what_spacy_trained(peertrain, sample, dev, sizes, tmp_path):
    spacy_trained(sample, SIZES[sizes]).to_disk(tmp_path / "model")
    assert_same_entities(peertrain, tmp_path / "model", dev, tmp_path)


@pytest.fixture(scope="module")
def extended(sample, dev, tmp_path_factory):
    """Trained by spaCy, then given a table of norms and two more labels."""
    nlp = spacy_trained(sample, {})
    words = sorted({token.text for doc in dev for token in doc})
    nlp.vocab.lookups.add_table("lexeme_norm", dict(zip(words[::3], words[1::3], strict=False)))
    doc = nlp.make_doc("the quick fox")
    example = Example.from_dict(doc, {"entities": ["U-ZULU", "O", "U-ALPHA"]})
    for label in ("ZULU", "ALPHA"):
        nlp.get_pipe("ner").add_label(label)
    train_in_spacy(nlp, [example] * 24, nlp.resume_training())
    folder = tmp_path_factory.mktemp("extended")
    nlp.to_disk(folder)
    return folder


def test_added_labels_and_norms(peertrain, extended, dev, tmp_path):
    ours = assert_same_entities(peertrain, extended, dev, tmp_path)
    assert "ZULU" in {entity["label"] for record in ours for entity in record["ents"]}


def test_spacy_reads_our_docbin(peertrain, extended, dev, tmp_path):
    records = assert_same_entities(peertrain, extended, dev, tmp_path)
    peertrain("predict", extended, tmp_path / "in.jsonl", "--output", tmp_path / "out.spacy")
    docs = DocBin().from_disk(tmp_path / "out.spacy").get_docs(spacy.Vocab())
    assert [{"text": doc.text, "ents": spans(doc)} for doc in docs] == records


def test_scores_on_misaligned_gold(peertrain, extended, dev, tmp_path):
    rng = random.Random(0)
    damaged = DocBin()
    for doc in dev:
        tags = [f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else "O" for t in doc]
        if not doc[-1].ent_type_:
            tags[-1] = rng.choice([None, "B-UNKNOWN"])
        spaces = [bool(t.whitespace_) and rng.random() < 0.9 for t in doc]
        damaged.add(Doc(doc.vocab, [t.text for t in doc], spaces, ents=tags))
    damaged.to_disk(tmp_path / "dev.spacy")
    peertrain("evaluate", extended, tmp_path / "dev.spacy", "--output", tmp_path / "scores.json")
    ours = json.loads((tmp_path / "scores.json").read_text())

    nlp = spacy.load(extended)
    theirs = nlp.evaluate(Corpus(tmp_path / "dev.spacy")(nlp))
    assert 0 < theirs["ents_f"] < 1
    for name in ("ents_p", "ents_r", "ents_f"):
        assert ours[name] == pytest.approx(theirs[name], abs=0.002)
    assert ours["ents_per_type"] == {
        label: pytest.approx(prf, abs=0.01) for label, prf in theirs["ents_per_type"].items()
    }


def test_what_we_cannot_run_is_named(peertrain, sample, tmp_path):
    def evaluate(nlp, status):
        nlp.initialize()
        nlp.to_disk(tmp_path / "model")
        return peertrain("evaluate", tmp_path / "model", sample / "dev.spacy", status=status)

    nlp = new_pipeline(sample, {})
    nlp.add_pipe("sentencizer")
    assert 'does not run "sentencizer"' in evaluate(nlp, status=0)
    assert "state features" in evaluate(
        new_pipeline(sample, {f"{NER}.extra_state_tokens": True}), 2
    )


def test_a_pipeline_of_format_1_still_opens(peertrain, dev, tmp_path):
    assert_same_entities(peertrain, DATA / "pipeline-format-1", dev, tmp_path)
