"""Each component and architecture, beside spaCy: its predictions, scores and gradients."""

import json
import signal
import subprocess

import numpy
import pytest
import spacy
from component_support import (
    LISTENER,
    WIDTH,
    arch,
    assert_same_predictions,
    bow,
    encoder,
    flattened,
    hash_embed_cnn,
    in_spacy,
    recognizer,
    spacy_scores,
    tagger,
    weights,
    write_config,
)
from spacy.tokens import DocBin
from spacy.training import Corpus
from train_support import Peertrain, assert_refused, environment, succeeded


def ensemble(linear, tok2vec=LISTENER):
    return arch("TextCatEnsemble.v2", linear_model=linear, tok2vec=tok2vec)


def cnn(version, exclusive, tok2vec=LISTENER):
    return arch(f"TextCatCNN.v{version}", exclusive_classes=exclusive, tok2vec=tok2vec)


SHARED = {
    "tok2vec": encoder(vectors=True),
    "tagger": {"factory": "tagger", "label_smoothing": 0.05, "model": tagger()},
    "morphologizer": tagger(),
    "senter": tagger(hash_embed_cnn(2, depth=3)),
    "textcat": ensemble(bow(3, True, length=1000)),
}
REDUCE = {f"use_reduce_{how}": how == "mean" for how in ("first", "last", "max", "mean")}
PIPELINES = {
    "shared": {**SHARED, "ner": recognizer()},
    "legacy": {
        "tok2vec": encoder(version=1, vectors=True),
        "ner": recognizer(hash_embed_cnn(1, pretrained_vectors=True), use_upper=False),
        "tagger": tagger(version=1),
        "textcat": cnn(1, True),
    },
    "bag of words": {"textcat": bow(3, True, ngram_size=3)},
    "old bags of words": {"textcat": bow(1, True), "textcat_multilabel": bow(2, False)},
    "bare bag of words": {"textcat_multilabel": bow(3, False, no_output_layer=True, length=64)},
    "mean": {"textcat_multilabel": cnn(2, False, hash_embed_cnn(2, subword_features=False))},
    "reduce": {
        "textcat": arch("TextCatReduce.v1", exclusive_classes=True, tok2vec=encoder(), **REDUCE)
    },
    "multilabel ensemble": {"textcat_multilabel": ensemble(bow(2, False), encoder())},
}
QUICK = ["--training.optimizer.learn_rate", 0.01, "--training.batcher.size", 300]


@pytest.fixture
def peertrain(bin_dir, annotated, tmp_path):
    return Peertrain(bin_dir, annotated, tmp_path / "out")


def uses_vectors(components):
    return '_vectors": true' in json.dumps(components)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", PIPELINES)
def test_spacy_predicts_and_scores_what_we_train_as_we_do(peertrain, annotated, tmp_path, name):
    config = write_config(tmp_path / "config.cfg", PIPELINES[name])
    vectors = ["--paths.vectors", annotated / "vectors"] * uses_vectors(PIPELINES[name])
    peertrain.train(*QUICK, *vectors, "--training.max_steps", 40, config=config)
    model, dev = peertrain.output / "model-last", annotated / "dev.spacy"
    assert_same_predictions(peertrain, model, dev, tmp_path)

    succeeded(peertrain.run("evaluate", model, dev, "-o", tmp_path / "scores.json"))
    expected = spacy_scores(model, dev)
    for ours in (json.loads((tmp_path / "scores.json").read_text()), peertrain.metrics()[-1]):
        assert {key: flattened(ours)[key] for key in expected} == pytest.approx(expected, abs=5e-3)
    assert peertrain.metrics()[-1]["score"] > 0.5


@pytest.mark.parametrize("name", PIPELINES)
def test_we_predict_what_spacy_trained_as_it_does(peertrain, annotated, tmp_path, name):
    config = write_config(tmp_path / "config.cfg", PIPELINES[name])
    vectors = {"vectors": annotated / "vectors"} if uses_vectors(PIPELINES[name]) else {}
    nlp = in_spacy(config, train=annotated / "dev.spacy", dev=annotated / "dev.spacy", **vectors)
    examples = list(Corpus(annotated / "train.spacy", limit=80)(nlp))
    optimizer = nlp.create_optimizer()
    optimizer.learn_rate = 0.01
    for batch in spacy.util.minibatch(examples, 8):
        nlp.update(batch, sgd=optimizer)
    nlp.to_disk(tmp_path / "theirs")
    assert_same_predictions(peertrain, tmp_path / "theirs", annotated / "dev.spacy", tmp_path)


def test_a_step_changes_the_weights_as_spacys_does(peertrain, annotated, tmp_path):
    first = write_config(tmp_path / "first.cfg", SHARED)
    vectors = ["--paths.vectors", annotated / "vectors"]
    peertrain.train(*vectors, "--training.max_steps", 8, config=first)
    start = (peertrain.output / "model-last").rename(tmp_path / "start")

    sgd = {"@optimizers": "SGD.v1", "learn_rate": 0.01, "grad_clip": 0, "use_averages": False}
    training = {"optimizer": sgd, "dropout": 0.0, "batcher": {"size": 100_000}}
    sourced = {name: {"source": str(start)} for name in SHARED}
    config = write_config(tmp_path / "again.cfg", sourced, training=training)
    peertrain.train("--training.max_steps", 1, "--corpora.train.limit", 6, config=config)
    ours, before, theirs = map(spacy.load, (peertrain.output / "model-last", start, start))
    examples = list(Corpus(annotated / "train.spacy", limit=6)(theirs))
    theirs.update(examples, sgd=False)
    for _, component in theirs.pipeline:
        component.finish_update(spacy.registry.resolve({"sgd": sgd})["sgd"])

    for name in SHARED:
        for a, b, old in zip(*(weights(nlp, name) for nlp in (ours, theirs, before)), strict=True):
            # In this gradient spaCy gives unknown words the last static vector, by mistake.
            if a.shape == (WIDTH, theirs.vocab.vectors_length):
                continue
            assert 0 < numpy.linalg.norm(b - old) > 100 * numpy.linalg.norm(a - b), name


def test_any_number_of_workers_gives_one_pipeline_and_one_score(peertrain, annotated, tmp_path):
    config = write_config(tmp_path / "config.cfg", PIPELINES["shared"])
    job = [*QUICK, "--paths.vectors", annotated / "vectors", "--batches-per-update", 2]
    job += ["--training.optimizer.use_averages", "--paths.dev", annotated / "train.spacy"]
    results = []
    for workers in (1, 2):
        summary = peertrain.train(*job, "--workers", workers, config=config)
        scores = {k: v for k, v in peertrain.metrics()[-1].items() if "second" not in k}
        saved = (peertrain.output / "model-last" / "tok2vec" / "model").read_bytes()
        results.append((summary["params_sha256"], scores, saved))
    assert results[0] == results[1]

    page = (peertrain.output / "report.html").read_text()
    assert all(text in page for text in ("tag_acc", "Scores by category", "Scores by label"))
    # Averaging changes what is saved, and not what is trained.
    summary = peertrain.train(*job, "--training.optimizer.use_averages", "false", config=config)
    assert summary["params_sha256"] == results[0][0]
    assert (peertrain.output / "model-last" / "tok2vec" / "model").read_bytes() != results[0][2]


def test_a_resumed_job_saves_the_same_averaged_weights(peertrain, annotated, tmp_path):
    config = write_config(tmp_path / "config.cfg", PIPELINES["shared"])
    job = [*QUICK, "--paths.vectors", annotated / "vectors", "--batches-per-update", 2]
    job += ["--training.optimizer.use_averages", "--training.max_steps", 100]
    job += ["--training.eval_frequency", 50]

    def saved():
        return [path.read_bytes() for path in sorted(peertrain.output.glob("model-last/*/model"))]

    peertrain.train(*job, config=config)
    whole = saved()
    command = [peertrain.bin_dir / "peertrain", *peertrain.train_arguments(*job, config=config)]
    command += ["--overwrite", "-VV"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as process:
        next(line for line in process.stdout if b"batch 10:" in line)
        process.terminate()
        process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    resumed = succeeded(peertrain.try_train(*job, "--resume", "-w", 2, config=config))
    assert "Resumed    from batch" in resumed.stdout
    assert saved() == whole != []


@pytest.mark.parametrize("mode", ["stale", "async", "local"])
def test_averaged_weights_are_scored_and_saved_in_every_mode(peertrain, annotated, tmp_path, mode):
    config = write_config(tmp_path / "config.cfg", PIPELINES["legacy"])
    job = [*QUICK, "--paths.vectors", annotated / "vectors", "--training.optimizer.use_averages"]
    peertrain.train(*job, "--mode", mode, "-w", 2, "--training.max_steps", 64, config=config)
    expected = spacy_scores(peertrain.output / "model-last", annotated / "dev.spacy")["tag_acc"]
    assert peertrain.metrics()[-1]["tag_acc"] == pytest.approx(expected, abs=1e-3)
    assert expected > 0.4


@pytest.mark.parametrize("name", ["shared", "legacy", "multilabel ensemble"])
def test_emulated_gpus_follow_the_cpu(peertrain, annotated, tmp_path, emulator, monkeypatch, name):
    for variable, value in (emulator | {"CUDA_EMULATOR_DEVICES": "2"}).items():
        monkeypatch.setenv(variable, value)
    config = write_config(tmp_path / "config.cfg", PIPELINES[name])
    job = ["--paths.vectors", annotated / "vectors", "--training.optimizer.use_averages"]
    job += ["--training.batcher.size", 100, "--corpora.dev.limit", 10, "--batches-per-update", 2]
    job += ["--training.max_steps", 8, "--training.eval_frequency", 4]

    def curves():
        return [line[key] for line in peertrain.metrics() for key in ("loss", "score")]

    peertrain.train(*job, "--gpus", "none", config=config)
    on_cpu = curves()
    on_two = peertrain.train(*job, "-w", 2, config=config)
    assert [worker["device"][:5] for worker in on_two["workers"]] == ["gpu 0", "gpu 1"]
    assert curves() == pytest.approx(on_cpu, rel=1e-3, abs=0.02)
    alone = peertrain.train(*job, "--no-graphs", config=config)
    assert alone["params_sha256"] == on_two["params_sha256"]


@pytest.mark.parametrize("optimize", ["efficiency", "accuracy"])
@pytest.mark.parametrize(
    "pipeline", ["tagger,morphologizer,senter,ner,textcat", "textcat_multilabel"]
)
def test_spacys_quickstart_configs_run_unchanged(
    peertrain, annotated, tmp_path, optimize, pipeline
):
    config = tmp_path / "config.cfg"
    spacy.cli.init_config(pipeline=pipeline.split(","), optimize=optimize).to_disk(config)
    vectors = ["--paths.vectors", annotated / "vectors"] * (optimize == "accuracy")
    result = succeeded(peertrain.try_train(*vectors, "--training.max_steps", 2, config=config))
    assert "warning" not in result.stderr
    nlp = spacy.load(peertrain.output / "model-last")
    assert set(pipeline.split(",")) <= set(nlp.pipe_names)
    assert nlp("Ada went to Oslo.").cats


def test_the_start_says_whether_vectors_are_used(peertrain, annotated, tmp_path):
    def start(switched_on, *more):
        config = write_config(tmp_path / "c.cfg", {"tagger": tagger(encoder(vectors=switched_on))})
        result = succeeded(peertrain.try_train(*more, "--training.max_steps", 2, config=config))
        nlp = spacy.load(peertrain.output / "model-last")
        assert nlp("Oslo")[0].tag_
        return result.stdout, result.stderr, nlp.vocab.vectors.shape[0]

    rows = spacy.load(annotated / "vectors").vocab.vectors.shape[0]
    out, err, saved = start(True, "--paths.vectors", annotated / "vectors")
    assert f"Vectors    {rows:,} of width 12 for " in out
    assert (", used in training" in out, err, saved) == (True, "", rows)
    out, err, saved = start(False, "--paths.vectors", annotated / "vectors")
    assert ("no model that is trained uses them" in err, saved) == (True, rows)
    out, err, saved = start(True)
    assert ("switched on" in err, "Vectors" in out, saved) == (True, False, 0)


def test_a_categorizers_documents_stay_whole_if_memory_allows(peertrain, tmp_path):
    records = [{"text": f"{word} " * 5000, "label": word} for word in ("yes", "no")]
    data = tmp_path / "long.jsonl"
    data.write_text("".join(json.dumps(record) + "\n" for record in records))
    config = write_config(tmp_path / "config.cfg", {"textcat": bow(3, True, length=64)})
    job = ["--paths.train", data, "--paths.dev", data, "--training.batcher.size", 6000]
    free = peertrain.train(*job, config=config)["params_sha256"]
    assert peertrain.train(*job, "--max-memory", "512M", config=config)["params_sha256"] == free
    result = succeeded(peertrain.try_train(*job, "--micro-batch", 1000, config=config))
    assert "2 documents computed in parts of up to 1,000 words" in result.stdout
    assert "must show its categories by itself" in result.stderr


def test_listed_labels_and_a_positive_label_are_honoured(peertrain, tmp_path):
    (tmp_path / "labels.json").write_text('["two", "one"]')
    labels = {"@readers": "spacy.read_labels.v1", "path": str(tmp_path / "labels.json")}
    initialize = {"components": {"textcat": {"labels": labels, "positive_label": "one"}}}
    config = write_config(tmp_path / "c.cfg", {"textcat": bow(3, True)}, initialize=initialize)
    assert "lists others: three" in succeeded(peertrain.try_train(config=config)).stderr
    last = peertrain.metrics()[-1]
    assert last["score"] == last["cats_f_per_type"]["one"]["f"] > 0
    textcat = spacy.load(peertrain.output / "model-last").get_pipe("textcat")
    assert (textcat.labels, textcat.cfg["positive_label"]) == (("two", "one"), "one")


def test_data_that_a_component_cannot_learn_from_is_refused(peertrain, sample, annotated, tmp_path):
    config = write_config(tmp_path / "c.cfg", {"textcat": bow(3, True)})
    plain = peertrain.try_train("--paths.train", sample / "train.spacy", config=config)
    assert_refused(plain, "no categories", "doc.cats")

    docs = list(DocBin().from_disk(annotated / "dev.spacy").get_docs(spacy.Vocab()))
    docs[2].cats = {"one": 1.0, "two": 1.0}
    DocBin(docs=docs).to_disk(tmp_path / "two.spacy")
    several = peertrain.try_train("--paths.train", tmp_path / "two.spacy", config=config)
    assert_refused(several, "document 3", "use textcat_multilabel")
