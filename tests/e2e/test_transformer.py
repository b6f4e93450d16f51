"""`peertrain train` on a tiny transformer. python/test_*transformers.py compare with the peers."""

import json
import re
import shutil
from pathlib import Path

import numpy
import pytest
import spacy
from component_support import tagger
from safetensors.numpy import save_file
from spacy.tokens import Doc, DocBin, Span
from train_support import Peertrain, assert_refused, succeeded
from transformer_support import (
    edit_config,
    encoder_weights,
    listener,
    ner,
    textcat,
    transformer,
    write_bert,
    write_transformer_config,
)

DATA = Path(__file__).resolve().parents[1] / "data"
MIB = 1 << 20


class TransformerJob(Peertrain):
    @property
    def bert(self):
        return self.output.parent / "bert"

    def configure(self, components=None, **training):
        components = components or {"transformer": transformer(self.bert), "ner": ner()}
        return write_transformer_config(self.output.parent / "config.cfg", components, **training)

    def train_arguments(self, *more, config=None):
        return super().train_arguments(*more, config=config or self.configure())

    def evaluate(self, model):
        scores = self.output.parent / "scores.json"
        succeeded(self.run("evaluate", model, self.sample / "dev.spacy", "--output", scores))
        return json.loads(scores.read_text())


@pytest.fixture
def job(bin_dir, annotated, tmp_path):
    write_bert(tmp_path / "bert")
    return TransformerJob(bin_dir, annotated, tmp_path / "out")


def test_three_heads_learn_on_one_transformer_and_are_saved(job):
    heads = {"ner": ner(), "tagger": tagger(listener(grad_factor=0.5)), "textcat": textcat()}
    config = job.configure({"transformer": transformer(job.bert), **heads})
    longer = ("--training.max_steps", 200, "--training.eval_frequency", 100)
    result = succeeded(job.try_train("-w", 2, *longer, config=config))
    assert "multiplied" not in result.stdout and "optimizer shard" in result.stdout
    last = job.metrics()[-1]
    assert last["tag_acc"] > 0.8 and last["ents_f"] > 0.1
    scores = job.evaluate(job.output / "model-last")
    for name in ("ents_f", "tag_acc", "cats_score"):
        assert scores[name] == pytest.approx(last[name], abs=0.005)
    before, after = encoder_weights(job.bert), encoder_weights(job.output / "transformer-best")
    assert after.keys() - before.keys() == {"pooler.dense.weight", "pooler.dense.bias"}
    assert not any(numpy.array_equal(before[name], after[name]) for name in before)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_any_number_of_workers_gives_one_result(job, precision):
    fixed = ("--batches-per-update", 2, "--micro-batch", 150, "--precision", precision)
    first = job.try_train(*fixed)
    if "a CPU with bf16 instructions" in first.stderr:
        pytest.skip("this CPU has no bf16")
    succeeded(first)
    one, two = job.summary(), job.train(*fixed, "-w", 2)
    assert one["params_sha256"] == two["params_sha256"]
    assert two["memory_plan"]["optimizer_shard"] == one["memory_plan"]["optimizer_shard"] // 2
    if precision == "bf16":
        plain = job.train(*fixed[:-2])
        assert plain["params_sha256"] != one["params_sha256"]


def test_a_budget_first_recomputes_then_shortens_passes_and_at_last_is_refused(job):
    shutil.rmtree(job.bert)
    write_bert(job.bert, width=128, depth=8)
    short = ("--training.max_steps", 2, "--corpora.dev.limit", 2)
    roomy = job.train(*short)
    plan = roomy["memory_plan"]
    assert (plan["kept_layers"], roomy["micro_batch"]) == (8, 2048)

    def under(cut):
        return ("--max-memory", f"{(plan['total'] - int(cut * plan['activations'])) // MIB}M")

    tight = job.train(*short, *under(0.4))
    assert 1 <= tight["memory_plan"]["kept_layers"] < 8 and tight["micro_batch"] == 2048
    assert tight["params_sha256"] == roomy["params_sha256"]
    assert job.train(*short, *under(0.8))["micro_batch"] < 2048
    # The size stays with the job.
    job.train(*short, "--micro-batch", 700)
    assert job.train(*short, "--resume", "--max-memory", "2G")["micro_batch"] == 700

    refused = job.try_train(*short, "--max-memory", "20M")
    assert_refused(refused, "20M is too little", "bytes", "no number of workers")
    enough = re.search(r"Give --max-memory (\d+M)", refused.stderr)[1]
    job.train(*short, "--max-memory", enough)


def test_a_refusal_names_the_workers_that_would_fit(job):
    shutil.rmtree(job.bert)
    write_bert(job.bert, width=256, depth=2, positions=64)
    tensors = encoder_weights(job.bert)
    tensors["embeddings.word_embeddings.weight"] = numpy.zeros((400_000, 256), "f")
    save_file(tensors, job.bert / "model.safetensors")
    edit_config(job.bert, vocab_size=400_000)
    paths = ("--paths.train", job.sample / "train.spacy", "--paths.dev", job.sample / "dev.spacy")
    check = ("check", job.configure(), *paths, "--max-memory", "1600M")
    refused = job.run(*check)
    assert_refused(refused, "1600M is too little")
    workers = int(re.search(r"use (\d+) workers,", refused.stderr)[1])
    succeeded(job.run(*check, "--workers", workers))
    assert_refused(job.run(*check, "--workers", workers - 1), f"use {workers} workers")


def test_a_job_goes_on_from_a_trained_pipeline_with_a_new_label(job, tmp_path):
    job.train("--training.max_steps", 150, "--training.eval_frequency", 150)
    source = shutil.move(job.output / "model-best", tmp_path / "source")
    trained = job.evaluate(source)["ents_f"]
    assert trained > 0.1
    shutil.rmtree(job.bert)
    doc = Doc(spacy.blank("en").vocab, words=["a", "red", "door"])
    doc.ents = [Span(doc, 1, 2, "COLOUR")]
    DocBin(docs=[doc]).to_disk(tmp_path / "new.spacy")
    sourced = {"source": str(source)}
    for components, frozen in [
        ({"transformer": sourced, "ner": sourced}, []),
        ({"transformer": sourced, "ner": sourced}, ["transformer"]),
        ({"ner": sourced | {"replace_listeners": ["model.tok2vec"]}}, []),
    ]:
        config = job.configure(components, frozen_components=frozen)
        # The first step's rate is 0.
        job.train("--paths.train", tmp_path / "new.spacy", "--training.max_steps", 1, config=config)
        saved = job.output / "model-last"
        assert "COLOUR" in json.loads((saved / "meta.json").read_text())["labels"]["ner"]
        assert job.evaluate(saved)["ents_f"] == pytest.approx(trained, abs=0.02)

    copied = {"transformer": sourced, "ner": sourced | {"replace_listeners": ["model.tok2vec"]}}
    config = job.configure(copied | {"tagger": tagger(listener())}, frozen_components=["ner"])
    assert_refused(job.try_train(config=config), "freeze the transformer")


def test_a_name_is_found_in_the_cache_and_early_tensor_names_are_read(job, tmp_path, monkeypatch):
    expected = job.train()["params_sha256"]
    tensors = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in encoder_weights(job.bert).items()
    }
    save_file(tensors | {"cls.bias": numpy.zeros(3, "f")}, job.bert / "model.safetensors")
    repository = tmp_path / "home/hub/models--someone--tiny"
    shutil.copytree(job.bert, repository / "snapshots/abc")
    (repository / ".no_exist/abc").mkdir(parents=True)
    (repository / ".no_exist/abc/tokenizer_config.json").touch()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    name = "--components.transformer.model.name"
    assert job.train(name, "someone/tiny")["params_sha256"] == expected
    assert_refused(job.try_train(name, "someone/other"), "someone/other", "is not in the cache")


QUERY = "encoder.layer.1.attention.self.query.weight"


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (None, "has no tensor"),
        (numpy.zeros((16, 15), "f"), "[16, 15]"),
        (numpy.zeros((16, 16), "i1"), "I8"),
        (numpy.full((16, 16), numpy.nan, "f"), "not finite"),
    ],
)
def test_a_bad_tensor_is_named(job, value, complaint):
    tensors = encoder_weights(job.bert) | {QUERY: value}
    save_file({k: v for k, v in tensors.items() if v is not None}, job.bert / "model.safetensors")
    assert_refused(job.try_train(), QUERY, complaint)


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("model_type", "xlnet", "spacy peertrain train"),
        ("hidden_act", "relu", "relu"),
        ("position_embedding_type", "relative_key", "relative_key"),
        ("num_attention_heads", 3, "3 heads"),
        ("hidden_size", "wide", "hidden_size"),
        ("vocab_size", 20, "vocab_size"),
        ("tokenizer_class", "BertJapaneseTokenizer", "BertJapaneseTokenizer"),
    ],
)
def test_an_unsupported_model_is_named(job, key, value, complaint):
    edit_config(job.bert, **{key: value})
    assert_refused(job.try_train(), job.bert, complaint)


@pytest.mark.parametrize("file", ["config.json", "vocab.txt", "model.safetensors"])
def test_a_missing_or_empty_file_is_named(job, file):
    (job.bert / file).write_bytes(b"")
    assert_refused(job.try_train(), file)
    (job.bert / file).unlink()
    assert_refused(job.try_train(), file)


def test_what_the_config_asks_and_cannot_have_is_named(job):
    def refused(*texts, settings=None, **components):
        components = {"transformer": transformer(job.bert, **(settings or {})), **components}
        assert_refused(job.try_train(config=job.configure(components)), *texts)

    refused("reduce_max.v1", ner=ner(listener("max")))
    refused("other listeners", ner=ner(), tagger=tagger(listener("first")))
    sentences = {"@span_getters": "spacy-transformers.sent_spans.v1"}
    refused("sent_spans", settings={"get_spans": sentences}, ner=ner())
    refused("revision", settings={"tokenizer_config": {"revision": "v2"}}, ner=ner())
    refused("hidden_dropout_prob", settings={"transformer_config": {"dropout": 0.2}}, ner=ner())
    refused("Python engine", transformer={"factory": "curated_transformer"}, ner=ner())
    raw = ("--paths.raw_text", job.sample / "train.spacy", "--pretraining.component", "transformer")
    assert_refused(job.run("pretrain", job.configure(), job.output, *raw), "does not pretrain")


def test_a_pipeline_of_format_1_still_opens(job):
    stored = DATA / "transformer-pipeline-format-1"
    expected = json.loads((stored / "meta.json").read_text())["performance"]["ents_f"]
    assert expected > 0.1
    assert job.evaluate(stored)["ents_f"] == pytest.approx(expected, abs=0.005)


def test_two_emulated_gpus_follow_the_cpu_and_give_the_model_of_one(job, emulator, monkeypatch):
    for name, value in (emulator | {"CUDA_EMULATOR_DEVICES": "2"}).items():
        monkeypatch.setenv(name, value)
    short = ("--training.max_steps", 4, "--training.batcher.size", 40, "--corpora.dev.limit", 2)
    short += ("--corpora.train.max_length", 12, "--batches-per-update", 2, "--micro-batch", 128)
    job.train(*short, "-g", -1)
    on_cpu = job.metrics()[-1]["loss"]
    two = job.train(*short, "-w", 2)
    assert [worker["device"][:5] for worker in two["workers"]] == ["gpu 0", "gpu 1"]
    assert job.metrics()[-1]["loss"] == pytest.approx(on_cpu, rel=1e-3)
    assert job.train(*short)["params_sha256"] == two["params_sha256"]
    mixed = job.train(*short, "--components.transformer.model.mixed_precision", "true")
    assert mixed["precision"] == "bf16"
