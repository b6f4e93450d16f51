"""`peertrain init`, whose configs both trainers must train from."""

import sys

import numpy
import pytest
import spacy
from spacy.tokens import DocBin
from train_support import Peertrain, assert_refused, run, succeeded

ALL = "tagger,morphologizer,senter,ner,textcat"


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return Peertrain(bin_dir, sample, tmp_path / "out")


@pytest.fixture(scope="module")
def annotated(sample, tmp_path_factory):
    """The sample, with something for each component to learn."""
    docs = list(DocBin().from_disk(sample / "dev.spacy").get_docs(spacy.blank("en").vocab))[:20]
    for doc in docs:
        doc.cats = {"even": float(len(doc) % 2 == 0), "odd": float(len(doc) % 2)}
        for token in doc:
            token.tag_ = token.pos_ = "NOUN" if token.is_alpha else "PUNCT"
            token.set_morph("Number=Sing" if token.is_title else "Number=Plur")
            token.is_sent_start = token.i == 0
    path = tmp_path_factory.mktemp("annotated") / "docs.spacy"
    DocBin(docs=docs).to_disk(path)
    return path


@pytest.mark.parametrize("trainer", ["peertrain", "spacy"])
@pytest.mark.parametrize(
    ("pipeline", "optimize", "has_encoder"),
    [
        (ALL, "efficiency", True),
        ("textcat_multilabel", "efficiency", False),
        pytest.param(ALL, "accuracy", True, marks=pytest.mark.full),
        pytest.param("textcat_multilabel", "accuracy", True, marks=pytest.mark.full),
    ],
)
def test_a_starter_config_trains(
    job, annotated, tmp_path, trainer, pipeline, optimize, has_encoder
):
    config = tmp_path / "config.cfg"
    flags = ["--pipeline", pipeline, "--optimize", optimize]
    if optimize == "accuracy":
        nlp = spacy.blank("en")
        nlp.vocab.set_vector("the", numpy.ones(3, "f"))
        nlp.to_disk(tmp_path / "vectors")
        flags += ["--vectors", tmp_path / "vectors"]
    succeeded(job.run("init", config, *flags))
    program = [sys.executable, "-m", "spacy"] if trainer == "spacy" else [job.bin_dir / trainer]
    data = ["--paths.train", annotated, "--paths.dev", annotated]
    succeeded(run([*program, "train", config, *data, "--training.max_steps", 2, "-o", job.output]))
    trained = spacy.load(job.output / "model-last")
    assert trained.pipe_names == ["tok2vec"] * has_encoder + pipeline.split(",")
    assert trained.vocab.has_vector("the") == (optimize == "accuracy")


def test_the_choices_reach_the_config(job):
    odd = 'my "own" \\ <width> vectors.txt'
    flags = ["-l", "de", "-p", "tok2vec, ner", "-o", "accuracy", "--vectors", odd]
    config = spacy.util.load_config_from_str(
        succeeded(job.run("init", "config", "-", *flags)).stdout, interpolate=False
    )
    assert config["nlp"] == {"lang": "de", "pipeline": ["tok2vec", "ner"], "batch_size": 1000}
    assert config["paths"]["vectors"] == odd
    model = config["components"]["tok2vec"]["model"]
    assert model["embed"]["include_static_vectors"] is True
    assert (model["encode"]["width"], model["encode"]["depth"]) == (256, 8)


def test_a_file_is_replaced_only_by_force(job, tmp_path):
    config = tmp_path / "config.cfg"
    config.write_text("mine")
    assert_refused(job.run("init", config), "--force")
    assert config.read_text() == "mine"
    succeeded(job.run("init", config, "--force"))
    assert job.train(config=config)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-", "-p", "ner,parser"], "does not train `parser`"),
        (["-", "-p", "ner,ner"], "ner twice"),
        (["-", "-p", ","], "nothing to train"),
        (["-", "-l", "ja"], "special tokenizer"),
        (["-", "-o", "speed"], "use efficiency or accuracy"),
        (["-o", "config.cfg"], "takes no flag"),
        (["-", "-p", "textcat", "--vectors", "v.txt"], "no use of --vectors"),
        (["-", "--vectors", "${x}"], "another name"),
        (["config", "-", "--gpu"], "`--gpu` was not expected"),
        (["fill-config", "base.cfg"], "need not be filled"),
        (["vectors", "en", "v.txt", "out"], "need no conversion"),
    ],
)
def test_a_wrong_choice_is_refused(job, arguments, message):
    assert_refused(job.run("init", *arguments), message)
