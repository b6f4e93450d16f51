"""Going on from a pipeline that spaCy trained."""

import filecmp
import json
import shutil
from pathlib import Path

import numpy
import pytest
import spacy
from component_support import (
    LISTENER,
    arch,
    assert_same_predictions,
    bow,
    encoder,
    in_spacy,
    recognizer,
    tagger,
    weights,
    write_config,
)
from spacy.scorer import Scorer
from spacy.tokens import DocBin, Span
from spacy.training import Corpus, Example
from train_support import Peertrain, assert_refused, succeeded

KEPT = ["tok2vec", "tagger", "parser", "attribute_ruler", "rules"]
REPLACE = {"replace_listeners": ["model.tok2vec"]}


@pytest.fixture
def peertrain(bin_dir, annotated, tmp_path):
    return Peertrain(bin_dir, annotated, tmp_path / "out")


@pytest.fixture(scope="module")
def base(annotated, tmp_path_factory):
    """Its components listen to one tok2vec, and it has norms and tokenizer rules of its own."""
    folder = tmp_path_factory.mktemp("base")
    components = {
        "tok2vec": encoder(vectors=True),
        "tagger": tagger(),
        "ner": recognizer(),
        "textcat": arch(
            "TextCatEnsemble.v2", linear_model=bow(3, True, length=99), tok2vec=LISTENER
        ),
    }
    config = write_config(folder / "base.cfg", components)
    data = annotated / "dev.spacy"
    nlp = in_spacy(config, train=data, dev=data, vectors=annotated / "vectors")
    optimizer = nlp.create_optimizer()
    optimizer.learn_rate = 0.01
    for batch in spacy.util.minibatch(Corpus(data)(nlp), 6):
        nlp.update(batch, sgd=optimizer)
    # Its parses are nonsense, but they depend on every weight of it and of the tok2vec.
    parser = nlp.add_pipe("parser", before="ner", config={"model": recognizer(state_type="parser")})
    parser.add_label("nmod")
    parser.model.initialize(X=[nlp.make_doc("Some words")])
    upper = parser.model.get_ref("upper")
    shape = upper.get_param("W").shape
    upper.set_param("W", numpy.random.default_rng(0).normal(size=shape).astype("f"))
    nlp.add_pipe("attribute_ruler").add([[{"LOWER": "the"}]], {"LEMMA": "the"})
    ruler = nlp.add_pipe("span_ruler", name="rules")
    ruler.add_patterns([{"label": "CITY", "pattern": "Oslo"}])
    nlp.vocab.lookups.add_table("lexeme_norm", {"the": "a"})
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    nlp.to_disk(folder / "base")
    return folder / "base"


def texts(annotated):
    docs = DocBin().from_disk(annotated / "dev.spacy").get_docs(spacy.Vocab())
    return [doc.text for doc in docs] + ["gimme the Oslo"]


def parses(nlp, annotated):
    return [
        [(w.text, w.tag_, w.dep_, w.head.i, w.lemma_) for w in doc]
        for doc in nlp.pipe(texts(annotated))
    ]


def sourced(base, *names, **settings):
    return {name: {"source": str(base), **settings} for name in names}


def with_new_labels(source, target):
    docs = list(DocBin().from_disk(source).get_docs(spacy.Vocab()))
    for doc in docs:
        articles = [w for w in doc if w.text == "the" and not w.ent_type]
        doc.ents = [*doc.ents, *(Span(doc, w.i, w.i + 1, "ARTICLE") for w in articles)]
        for word in articles:
            word.tag_ = "DT"
        doc.cats = {"four": 1.0} if articles else doc.cats
    DocBin(docs=docs).to_disk(target)
    return target


def test_an_ner_learns_a_label_and_the_rest_stays(peertrain, base, annotated, tmp_path):
    components = {**sourced(base, *KEPT), **sourced(base, "ner", **REPLACE)}
    frozen = {"frozen_components": ["tagger", "parser"]}
    config = write_config(tmp_path / "config.cfg", components, training=frozen)
    data = with_new_labels(annotated / "train.spacy", tmp_path / "new.spacy")
    job = ["--paths.train", data, "--paths.dev", data, "--training.optimizer.learn_rate", 0.02]
    result = succeeded(
        peertrain.try_train(*job, "--training.max_steps", 60, "-w", 2, config=config)
    )
    assert "warning" not in result.stderr
    assert "Kept       " + ", ".join(KEPT) in result.stdout
    assert "multiplied" not in result.stdout
    assert "rare words" not in result.stdout
    assert peertrain.metrics()[-1]["ents_per_type"]["ARTICLE"]["f"] > 0.9

    saved = peertrain.output / "model-last"
    for name in KEPT:
        for path in (base / name).rglob("*"):
            assert filecmp.cmp(path, saved / path.relative_to(base), shallow=False)
    nlp = spacy.load(saved)
    assert parses(nlp, annotated) == parses(spacy.load(base), annotated)
    assert "ARTICLE" in [entity.label_ for entity in nlp("We saw the sea.").ents]
    assert "source" not in nlp.config["components"]["ner"]
    evaluated = succeeded(peertrain.run("evaluate", saved, data))
    assert 'does not run "parser", "attribute_ruler", "rules"' in evaluated.stderr


def test_frozen_components_take_a_copy_of_their_tok2vec(peertrain, base, annotated, tmp_path):
    components = {
        **sourced(base, "tok2vec", "ner", "attribute_ruler"),
        **sourced(base, "tagger", **REPLACE),
        "syntax": {"source": str(base), "component": "parser", **REPLACE},
    }
    components["attribute_ruler"] = components.pop("attribute_ruler")
    frozen = {"frozen_components": ["tagger", "syntax"]}
    peertrain.train(config=write_config(tmp_path / "config.cfg", components, training=frozen))
    nlp, before = spacy.load(peertrain.output / "model-last"), spacy.load(base)
    assert not numpy.array_equal(weights(nlp, "tok2vec")[0], weights(before, "tok2vec")[0])
    with nlp.select_pipes(disable="ner"):
        assert parses(nlp, annotated) == parses(before, annotated)


def test_heads_grow_on_a_frozen_tok2vec(peertrain, base, annotated, tmp_path):
    components = {**sourced(base, "tok2vec", "tagger", "textcat"), "morphologizer": tagger()}
    training = {"frozen_components": ["tok2vec"], "annotating_components": ["tok2vec"]}
    config = write_config(tmp_path / "config.cfg", components, training=training)
    data = with_new_labels(annotated / "train.spacy", tmp_path / "new.spacy")
    peertrain.train("--paths.train", data, "--workers", 2, config=config)
    saved = peertrain.output / "model-last"
    assert filecmp.cmp(base / "tok2vec" / "model", saved / "tok2vec" / "model", shallow=False)
    nlp = spacy.load(saved)
    assert (nlp.get_pipe("tagger").labels[-1], nlp.get_pipe("textcat").labels[-1]) == ("DT", "four")
    assert_same_predictions(peertrain, saved, annotated / "dev.spacy", tmp_path)


def test_a_new_sentencizer_and_a_base_models_vocab_are_saved(peertrain, base, tmp_path):
    copy = {
        "@callbacks": "spacy.copy_from_base_model.v1",
        "tokenizer": str(base),
        "vocab": str(base),
    }
    components = {
        "sentencizer": {"factory": "sentencizer", "punct_chars": [";"]},
        "tagger": tagger(encoder(vectors=True)),
    }
    config = write_config(tmp_path / "config.cfg", components, initialize={"before_init": copy})
    assert ", used in training" in succeeded(peertrain.try_train(config=config)).stdout
    doc = spacy.load(peertrain.output / "model-last")("gimme the. One; two")
    assert [[word.norm_ for word in sentence] for sentence in doc.sents] == [
        ["gim", "me", "a", ".", "one", ";"],
        ["two"],
    ]


def test_evaluate_runs_what_was_trained_among_what_was_kept(peertrain, base, annotated, tmp_path):
    other = spacy.blank("en")
    other.add_pipe("morphologizer").add_label("POS=X")  # By default it embeds characters.
    other.add_pipe("ner", name="old").add_label("OLD")
    other.initialize()
    other.to_disk(tmp_path / "other")
    components = {
        **sourced(tmp_path / "other", "morphologizer"),
        **sourced(tmp_path / "other", "old", **REPLACE),
        **sourced(base, "ner", **REPLACE),
    }
    frozen = {"frozen_components": ["morphologizer", "old"]}
    config = write_config(tmp_path / "config.cfg", components, training=frozen)
    quick = ["--training.optimizer.learn_rate", 0.02, "--training.max_steps", 60]
    warned = succeeded(peertrain.try_train(*quick, config=config)).stderr
    assert "sets entities that `ner` must keep" in warned
    assert f"the words' norms are those of {base}" in warned

    saved, scores = peertrain.output / "model-last", tmp_path / "scores.json"
    result = succeeded(peertrain.run("evaluate", saved, annotated / "dev.spacy", "-o", scores))
    assert 'does not run "morphologizer", "old"' in result.stderr
    assert json.loads(scores.read_text())["ents_f"] == peertrain.metrics()[-1]["ents_f"] > 0
    assert [word.norm_ for word in spacy.load(saved).make_doc("gimme the")] == ["gim", "me", "a"]


def test_what_would_spoil_a_sourced_component_is_said(peertrain, base, sample, tmp_path):
    def start(components, *more, **sections):
        config = write_config(tmp_path / "config.cfg", components, **sections)
        return peertrain.try_train("--training.max_steps", 1, *more, config=config)

    all_three = sourced(base, "tok2vec", "parser", "ner")
    assert_refused(start(all_three), "`parser`", 'add "parser" to training.frozen_components')
    assert_refused(start(sourced(base, "ner")), "source it too, or add replace_listeners")
    assert_refused(start(sourced(base, "nre")), "did you mean ner?")
    assert_refused(start(sourced(tmp_path / "none", "ner")), "components.ner.source")
    assert_refused(start(sourced(base, "tok2vec", "ner"), nlp={"lang": "de"}), "set nlp.lang")
    warned = succeeded(start(all_three, training={"frozen_components": ["parser"]})).stderr
    assert "is trained while it is frozen" in warned
    warned = succeeded(start({"tok2vec": encoder(), **sourced(base, "ner")})).stderr
    assert "not the encoder that it was trained with" in warned

    untagged = ["--paths.train", sample / "train.spacy"]
    assert_refused(
        start(sourced(base, "tok2vec", "tagger"), *untagged), 'add "tagger" to training.frozen'
    )
    named = tagger({**LISTENER, "upstream": "tok2vec"})
    second = {"factory": "tok2vec", "model": encoder()}
    assert_refused(
        start({"tok2vec": encoder(), "second": second, "tagger": named}), "would predict from"
    )
    saved = (peertrain.output / "model-best/ner/model").read_bytes()
    assert_refused(start(sourced(peertrain.output / "model-best", "tok2vec", "ner")), "save over")
    assert (peertrain.output / "model-best/ner/model").read_bytes() == saved

    bare = shutil.copytree(base, tmp_path / "bare")
    spacy.blank("en").vocab.to_disk(bare / "vocab")
    assert_refused(start(sourced(bare, "tok2vec", "ner")), "trained with static vectors")


@pytest.mark.full
def test_en_core_web_sm_learns_fashion_brands(peertrain, shared, tmp_path):
    root = Path(__file__).resolve().parents[2]
    found = list(root.glob(".tools/pipelines/**/en_core_web_sm-*/config.cfg"))
    if not found:
        pytest.skip("needs en_core_web_sm, which ./dev test --full installs")
    source = found[0].parent
    manual = (root / "docs/sourcing.md").read_text()
    config = tmp_path / "config.cfg"
    example = manual.split("```ini\n")[1].split("```")[0]
    config.write_text(example.replace("en_core_web_sm", str(source)))
    train, dev = (shared / f"data/fashion/fashion_brands_{x}.jsonl" for x in ("training", "eval"))
    steps = ["--training.max_steps", 1200, "--training.eval_frequency", 200]
    peertrain.train("--paths.train", train, "--paths.dev", dev, *steps, "-w", 2, config=config)

    before, after = spacy.load(source), spacy.load(peertrain.output / "model-best")
    records = [json.loads(line) for line in dev.read_bytes().splitlines()]
    examples = []
    for record in records:
        old, new = before(record["text"]), after(record["text"])
        columns = ["ORTH", "TAG", "POS", "MORPH", "LEMMA", "DEP", "HEAD"]
        assert new.to_array(columns).tolist() == old.to_array(columns).tolist()
        spans = [(span["start"], span["end"], span["label"]) for span in record["spans"]]
        examples.append(Example.from_dict(new, {"entities": spans}))
    assert Scorer.score_spans(examples, "ents")["ents_per_type"]["FASHION_BRAND"]["f"] > 0.5
