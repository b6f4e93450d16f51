"""Natively trained transformers in spacy-transformers, and the other way round."""

import io
import os
import shutil

import pytest
import spacy
import srsly
from component_support import assert_same_predictions, in_spacy, tagger
from spacy.training import Corpus
from train_support import Peertrain, assert_refused
from transformer_support import (
    SPANS,
    encoder_weights,
    ensemble,
    listener,
    ner,
    textcat,
    transformer,
    write_bert,
    write_transformer_config,
)

pytest.importorskip("spacy_transformers")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

LONGER = ("--training.max_steps", 120, "--training.eval_frequency", 120)
WHOLE_DOCS = {"@span_getters": "spacy-transformers.doc_spans.v1"}


@pytest.fixture
def job(bin_dir, annotated, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Peertrain(bin_dir, annotated, tmp_path / "out")


@pytest.fixture
def bert(tmp_path):
    return write_bert(tmp_path / "bert")


def own_transformer(name, version):
    architecture = f"spacy-transformers.Tok2VecTransformer.v{version}"
    settings = {"name": str(name), "get_spans": SPANS, "tokenizer_config": {}}
    return listener() | {"@architectures": architecture} | settings


def three_heads(bert):
    heads = {"ner": ner(), "tagger": tagger(listener()), "textcat": textcat()}
    return {"transformer": transformer(bert), **heads}


PIPELINES = {
    "three heads": three_heads,
    "v1, summed": lambda bert: {"transformer": transformer(bert, 1), "ner": ner(listener("sum"))},
    "v2, whole documents": lambda bert: {
        "transformer": transformer(bert, 2, get_spans=WHOLE_DOCS),
        "tagger": tagger(listener()),
    },
    "ensemble": lambda bert: {"transformer": transformer(bert), "textcat": ensemble()},
    "cased": lambda bert: {
        "transformer": transformer(bert, tokenizer_config={"do_lower_case": False}),
        "ner": ner(),
    },
    "its own, v2": lambda bert: {"tagger": tagger(own_transformer(bert, 2))},
    "its own, v3": lambda bert: {"ner": ner(own_transformer(bert, 3))},
}


@pytest.mark.parametrize("name", PIPELINES)
def test_spacy_predicts_as_peertrain_does(job, bert, tmp_path, name):
    config = write_transformer_config(tmp_path / "config.cfg", PIPELINES[name](bert))
    assert job.train(*LONGER, config=config)["best_score"] > 0.05
    assert_same_predictions(job, job.output / "model-best", job.sample / "dev.spacy", tmp_path)


def test_the_encoder_opens_in_transformers_and_spacy_trains_the_pipeline_on(job, bert, tmp_path):
    job.train(config=write_transformer_config(tmp_path / "config.cfg", three_heads(bert)))
    shutil.rmtree(bert)
    folder = job.output / "transformer-best"
    model, report = transformers.AutoModel.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    assert transformers.AutoTokenizer.from_pretrained(folder).tokenize("Ab") == ["a", "##b"]

    nlp = spacy.load(job.output / "model-best")
    loaded = nlp.get_pipe("transformer").model.transformer.state_dict()
    assert all(torch.equal(loaded[name], value) for name, value in model.state_dict().items())
    examples = list(Corpus(job.sample / "dev.spacy", limit=4)(nlp))
    assert nlp.update(examples, sgd=nlp.resume_training())["transformer"] > 0
    nlp.to_disk(tmp_path / "again")
    assert_same_predictions(job, tmp_path / "again", job.sample / "dev.spacy", tmp_path)


def pickle_state(model_file):
    """Stores the weights as spacy-transformers did before version 2."""
    from safetensors.torch import load

    content = srsly.msgpack_loads(model_file.read_bytes())
    shim = srsly.msgpack_loads(content["shims"][1][0])
    torch.save(load(shim["state"]), pickled := io.BytesIO())
    content["shims"][1][0] = srsly.msgpack_dumps(shim | {"state": pickled.getvalue()})
    model_file.write_bytes(srsly.msgpack_dumps(content))


def test_a_job_goes_on_from_spacys_pipeline_with_pickled_weights(job, bert, tmp_path):
    config = write_transformer_config(tmp_path / "config.cfg", three_heads(bert))
    nlp = in_spacy(config, train=job.sample / "train.spacy", dev=job.sample / "dev.spacy")
    nlp.to_disk(tmp_path / "source")
    pickle_state(tmp_path / "source/transformer/model")
    sourced = {"source": str(tmp_path / "source")}
    components = {"transformer": sourced, "tagger": sourced}
    components["ner"] = sourced | {"replace_listeners": ["model.tok2vec"]}
    frozen = ["transformer", "tagger"]
    config = write_transformer_config(config, components, frozen_components=frozen)
    assert job.train(*LONGER, config=config)["best_score"] > 0.05

    saved = spacy.load(job.output / "model-best")
    scores = saved.evaluate(Corpus(job.sample / "dev.spacy")(saved))
    assert scores["ents_f"] == pytest.approx(job.summary()["best_score"], abs=0.005)


def test_the_hugging_face_folder_serves_as_the_model_of_version_1(job, bert, tmp_path):
    job.train(config=write_transformer_config(tmp_path / "config.cfg", three_heads(bert)))
    saved = job.output / "model-best"
    expected = spacy.load(saved)("Ada Quill left Oslo").cats
    (saved / "transformer/model").unlink()
    shutil.copytree(job.output / "transformer-best", saved / "transformer/model")
    with pytest.warns(UserWarning, match="v1.0"):
        assert spacy.load(saved)("Ada Quill left Oslo").cats == pytest.approx(expected)
        assert_same_predictions(job, saved, job.sample / "dev.spacy", tmp_path)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickled_weights_are_read_and_never_run(job, bert, tmp_path):
    components = {"transformer": transformer(bert), "ner": ner()}
    config = write_transformer_config(tmp_path / "config.cfg", components)
    expected = job.train("--batches-per-update", 2, config=config)["params_sha256"]
    state = {name: torch.from_numpy(value) for name, value in encoder_weights(bert).items()}
    (bert / "model.safetensors").unlink()
    torch.save(state, bert / "pytorch_model.bin")
    assert job.train("-w", 2, config=config)["params_sha256"] == expected

    torch.save(state | {"trap": Trap(tmp_path / "sprung")}, bert / "pytorch_model.bin")
    assert_refused(job.try_train(config=config), "pytorch_model.bin", "never run")
    assert not (tmp_path / "sprung").exists()
