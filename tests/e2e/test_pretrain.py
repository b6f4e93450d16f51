"""`peertrain pretrain`, and weights that either trainer takes from the other."""

import json

import numpy
import pytest
import spacy
from component_support import arch, encoder, in_spacy, tagger, weights, write_config
from spacy.tokens import DocBin
from spacy.training.pretrain import pretrain as pretrain_in_spacy
from train_support import Peertrain, assert_refused, succeeded

COMPONENTS = {"tok2vec": encoder(), "tagger": tagger()}
OBJECTIVES = {
    "characters": arch("PretrainCharacters.v1", maxout_pieces=2, hidden_size=32, n_characters=4),
    "cosine": arch("PretrainVectors.v1", maxout_pieces=2, hidden_size=32, loss="cosine"),
    "L2": arch("PretrainVectors.v1", maxout_pieces=2, hidden_size=32, loss="L2"),
}


@pytest.fixture
def peertrain(bin_dir, annotated, tmp_path):
    return Peertrain(bin_dir, annotated, tmp_path / "out")


@pytest.fixture(scope="module")
def raw_text(annotated, tmp_path_factory):
    docs = DocBin().from_disk(annotated / "train.spacy").get_docs(spacy.Vocab())
    path = tmp_path_factory.mktemp("raw") / "text.jsonl"
    path.write_text("".join(json.dumps({"text": t}) + "\n" for t in [*map(str, docs), "Hi"]))
    return path


def pretrain(peertrain, config, raw_text, *more):
    job = ["--paths.raw_text", raw_text, "--pretraining.max_epochs", 6, "--threads", 1]
    job += ["--pretraining.batcher.size", 500, "--pretraining.n_save_every", 20]
    job += ["--pretraining.optimizer.learn_rate", 0.005]
    return peertrain.run("pretrain", config, peertrain.output, "--overwrite", *job, *more)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_loss_falls_and_both_trainers_load_the_weights(
    peertrain, annotated, raw_text, tmp_path, objective
):
    pretraining = {"objective": OBJECTIVES[objective]}
    config = write_config(tmp_path / "config.cfg", COMPONENTS, pretraining=pretraining)
    vectors = ["--paths.vectors", annotated / "vectors"] * (objective != "characters")
    result = succeeded(pretrain(peertrain, config, raw_text, *vectors))
    assert "1 document skipped: shorter than the corpus's min_length of 5" in result.stderr
    first, *_, before_last, last = peertrain.metrics()
    assert last["loss"] / (last["words"] - before_last["words"]) < first["loss"] / first["words"]
    folder = peertrain.output.rename(tmp_path / "pretrained")
    assert (folder / "model5.bin").read_bytes() == (folder / "model-last.bin").read_bytes()

    data = {"train": annotated / "dev.spacy", "dev": annotated / "dev.spacy"}
    theirs = in_spacy(folder / "pretrained.cfg", init_tok2vec=folder / "model-last.bin", **data)
    still = ["--training.optimizer.learn_rate", 0, "--training.max_steps", 1]
    peertrain.train("--paths.init_tok2vec", folder / "model-last.bin", *still, config=config)
    ours = spacy.load(peertrain.output / "model-last")
    for a, b in zip(weights(ours, "tok2vec"), weights(theirs, "tok2vec"), strict=True):
        numpy.testing.assert_array_equal(a, b)


def test_any_number_of_workers_gives_the_same_weights(peertrain, raw_text, tmp_path):
    config = write_config(tmp_path / "config.cfg", {"tagger": tagger(encoder())})
    own = ["--pretraining.component", "tagger", "--pretraining.layer", "tok2vec"]
    saved = []
    for workers in (1, 2):
        job = [*own, "--batches-per-update", 2, "-w", workers, "--pretraining.max_epochs", 2]
        succeeded(pretrain(peertrain, config, raw_text, *job))
        saved.append((peertrain.output / "model-last.bin").read_bytes())
    assert saved[0] == saved[1]


def test_overwriting_leaves_no_epoch_of_the_earlier_run(peertrain, raw_text, tmp_path):
    config = write_config(tmp_path / "config.cfg", COMPONENTS)
    for epochs in (3, 1):
        succeeded(pretrain(peertrain, config, raw_text, "--pretraining.max_epochs", epochs))
        (peertrain.output / "model-mine.bin").touch()
    found = sorted(path.name for path in peertrain.output.glob("*.bin"))
    assert found == ["model-last.bin", "model-mine.bin", "model0.bin"]


def test_we_load_what_spacy_pretrained(peertrain, raw_text, tmp_path):
    config = write_config(tmp_path / "config.cfg", COMPONENTS)
    defaults = spacy.language.DEFAULT_CONFIG_PRETRAIN_PATH
    filled = spacy.util.load_model_from_config(
        spacy.util.load_config(config), auto_fill=True
    ).config
    filled = spacy.util.load_config(defaults).merge(filled)
    filled["paths"]["raw_text"] = str(raw_text)
    filled["pretraining"].update(max_epochs=1, objective=OBJECTIVES["characters"])
    pretrain_in_spacy(filled.interpolate(), tmp_path)

    given = ["--paths.init_tok2vec", tmp_path / "model-last.bin"]
    peertrain.train(*given, "--training.optimizer.learn_rate", 0, config=config)
    nlp = spacy.load(peertrain.output / "model-last")
    ours = weights(nlp, "tok2vec")
    nlp.get_pipe("tok2vec").model.from_disk(tmp_path / "model-last.bin")
    for a, b in zip(ours, weights(nlp, "tok2vec"), strict=True):
        numpy.testing.assert_array_equal(a, b)
    deeper = ["--components.tok2vec.model.encode.depth", 3]
    refused = peertrain.try_train(*given, *deeper, config=config)
    assert_refused(refused, "init_tok2vec", "layers", "vectors")
    folder = peertrain.try_train("--paths.init_tok2vec", tmp_path, config=config)
    assert_refused(folder, "such as its model-last.bin")


def test_what_cannot_be_pretrained_is_refused(peertrain, raw_text, tmp_path):
    pretraining = {"objective": OBJECTIVES["cosine"]}
    config = write_config(tmp_path / "config.cfg", COMPONENTS, pretraining=pretraining)
    assert_refused(pretrain(peertrain, config, raw_text), "guesses static vectors")
    listener = ["--pretraining.component", "tagger", "--pretraining.layer", "tok2vec"]
    assert_refused(pretrain(peertrain, config, raw_text, *listener), "names a listener")
    assert_refused(peertrain.run("pretrain", config), "give --paths.raw_text FILE")
