"""`python -m spacy peertrain` and `spacy ray`."""

import json
import shutil
import signal

import pytest
import spacy
from command_support import CODE, metrics, small_config, spacy_command, summary
from component_support import spacy_scores, tagger, weights
from launch_support import wait_until
from peertrain.spacy._commands import main
from spacy.tokens import DocBin
from train_support import succeeded

ON_PROXY = ["--engine", "proxy", "--batches-per-update", 2, "--threads", 1]
RAY_LOGGER = {"@loggers": "spacy-ray.ConsoleLogger.v1"}


@pytest.fixture(scope="module")
def config(annotated, tmp_path_factory):
    optimizer = {"@optimizers": "Adam.v1", "use_averages": True, "learn_rate": 0.005}
    folder = tmp_path_factory.mktemp("config")
    return small_config(folder, annotated, logger=RAY_LOGGER, optimizer=optimizer)


@pytest.fixture(scope="module")
def proxied(config):
    output = config.parent / "out"
    done = succeeded(spacy_command("ray", "train", config, "-w", 2, "-o", output, *ON_PROXY))
    return output, done


def test_the_proxy_divides_the_data_and_saves_both_models(proxied, annotated):
    output, done = proxied
    assert "Engine: proxy, with spaCy's own components, as --engine says" in done.stdout
    assert done.stdout.count("LOSS NER") == 1 and done.stderr == ""
    assert [worker["batches"] for worker in summary(output)["workers"]] == [20, 20]
    lines = metrics(output)
    assert [line["batches"] for line in lines] == [20, 40]
    assert summary(output)["best_score"] == max(line["score"] for line in lines)
    # The workers' shares of the evaluation add up to spaCy's own, of the averaged weights.
    theirs = spacy_scores(output / "model-last", annotated / "dev.spacy")
    assert 0.3 < theirs["tag_acc"] == pytest.approx(lines[-1]["tag_acc"])
    assert theirs["ents_f"] == pytest.approx(lines[-1]["ents_f"])
    assert spacy.load(output / "model-best").pipe_names == ["tok2vec", "ner", "tagger"]


@pytest.mark.parametrize("method, call", [("update", 14), ("pipe", 1)])
def test_a_kill_in_training_or_evaluation_changes_nothing(config, proxied, tmp_path, method, call):
    code = tmp_path / "code.py"
    code.write_text(f"""if True:
        import os, spacy
        plain = spacy.Language.{method}
        def deadly(*arguments, calls=[], **options):
            calls.append(1)
            if len(calls) == {call} and os.environ["PEERTRAIN_RANK"] == "0":
                os.kill(os.getpid(), 9)
            return plain(*arguments, **options)
        spacy.Language.{method} = deadly
    """)
    output = tmp_path / "out"
    flags = ["-c", code, "--max-restarts", 0, "--snapshot-every", 0.05]
    succeeded(spacy_command("peertrain", "train", config, "-w", 2, "-o", output, *ON_PROXY, *flags))
    assert summary(output)["rollbacks"] == 1 and len(summary(output)["workers"]) == 1
    for key in "params_sha256", "words", "best_score":
        assert summary(output)[key] == summary(proxied[0])[key]
    losses = [[line["loss"] for line in metrics(each)] for each in (output, proxied[0])]
    assert losses[0] == pytest.approx(losses[1])


@pytest.mark.full
def test_ctrl_c_saves_and_one_worker_resumes_to_the_same_end(config, python, tmp_path):
    words = ["peertrain", "train", config, *ON_PROXY, "--training.max_steps", 200]
    succeeded(spacy_command(*words, "-o", tmp_path / "whole"))
    output = tmp_path / "out"
    process = python.start("-m", "spacy", *words, "-w", 2, "-o", output)
    wait_until((output / "metrics.jsonl").exists)
    process.send_signal(signal.SIGINT)
    stopped = python.finish(process)
    assert stopped.returncode == 130 and "Traceback" not in stopped.stderr, stopped.stderr
    assert not (output / "summary.json").exists()
    succeeded(spacy_command(*words, "-o", output, "--resume"))
    assert summary(output)["workers"][0]["batches"] < 200
    assert summary(output)["params_sha256"] == summary(tmp_path / "whole")["params_sha256"]
    assert [line["batches"] for line in metrics(output)] == list(range(20, 201, 20))


def test_a_supported_config_goes_to_the_native_trainer(config, tmp_path):
    done = spacy_command("ray", "train", config, "--n-workers", 2, "--output", tmp_path, "-g", -1)
    assert "Engine: native, which supports all of this" in succeeded(done).stdout
    assert "spacy-ray" not in done.stderr
    assert len(summary(tmp_path)["workers"]) == 2 and "engine" not in summary(tmp_path)


def test_a_component_from_code_trains_to_a_url_on_a_schedule(annotated, tmp_path):
    (tmp_path / "code.py").write_text(CODE)
    # After 20 batches the rate is 0, so the scores stand still and patience ends the job.
    optimizer = {"@optimizers": "Adam.v1", "learn_rate": [0.01] * 20 + [0.0]}
    component = {"own": {"factory": "lengths", "model": tagger()}}
    config = small_config(tmp_path, annotated, component, optimizer=optimizer, patience=40)
    output = tmp_path / "stored"
    flags = ["-c", tmp_path / "code.py", "-o", f"file://{output}", "--training.max_steps=1000"]
    done = succeeded(spacy_command("peertrain", "train", config, "-w", 2, *flags))
    assert "since only it takes --code" in done.stdout
    scores = [line["own_acc"] for line in metrics(output)]
    assert scores == [scores[0]] * 3 and scores[0] > 0.3
    assert summary(output)["stopped_by"] == "patience"
    dev = annotated / "dev.spacy"
    succeeded(spacy_command("evaluate", output / "model-best", dev, "-c", tmp_path / "code.py"))


@pytest.mark.full
@pytest.mark.parametrize("engine", ["native", "proxy"])
def test_pretrained_weights_are_loaded_by_spacy(config, annotated, tmp_path, engine):
    docs = DocBin().from_disk(annotated / "train.spacy").get_docs(spacy.blank("en").vocab)
    text = tmp_path / "text.jsonl"
    text.write_text("".join(json.dumps({"text": doc.text}) + "\n" for doc in docs))
    filled = tmp_path / "filled.cfg"
    succeeded(spacy_command("init", "fill-config", config, filled, "--pretraining"))
    settings = ["--paths.raw_text", text, "--pretraining.max_epochs", 3]
    settings += ["--pretraining.batcher.size", 200, "--pretraining.n_save_every", 20]
    output = tmp_path / "pretrained"
    chosen = ["--engine", "proxy"] * (engine == "proxy")
    done = spacy_command("peertrain", "pretrain", filled, output, "-w", 2, *settings, *chosen)
    assert f"Engine: {engine}" in succeeded(done).stdout
    lines = metrics(output)
    assert lines[-2]["loss"] < lines[0]["loss"] and (output / "model2.bin").exists()

    def started(**overrides):
        loaded = spacy.util.load_config(filled, overrides)
        return weights(spacy.training.initialize.init_nlp(loaded), "tok2vec")

    loaded = started(**{"paths.init_tok2vec": str(output / "model-last.bin")})
    assert any((one != other).any() for one, other in zip(loaded, started(), strict=True))


@pytest.mark.parametrize("engine, suffix", [("native", ".jsonl"), ("proxy", ".spacy")])
def test_parse_gives_spacys_annotation_in_order(proxied, annotated, tmp_path, engine, suffix):
    nlp = spacy.load(proxied[0] / "model-best")
    if engine == "proxy":
        nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "END", "pattern": "."}])
    nlp.to_disk(tmp_path / "model")
    texts = [doc.text for doc in DocBin().from_disk(annotated / "train.spacy").get_docs(nlp.vocab)]
    source, output = tmp_path / "texts.jsonl", tmp_path / f"found{suffix}"
    source.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    done = spacy_command("peertrain", "predict", tmp_path / "model", source, "-o", output, "-w", 2)
    assert f"Engine: {engine}" in succeeded(done).stdout
    if suffix == ".spacy":
        found = [doc.to_json() for doc in DocBin().from_disk(output).get_docs(nlp.vocab)]
    else:
        found = [json.loads(line) for line in output.read_text().splitlines()]
    expected = [doc.to_json() for doc in nlp.pipe(texts)]
    assert [record["text"] for record in found] == texts
    labels = [[[e["label"] for e in each["ents"]] for each in side] for side in (found, expected)]
    assert sum(one == other for one, other in zip(*labels, strict=True)) >= len(texts) - 1


@pytest.mark.parametrize(
    "words, complaint",
    [
        (["-w", "0"], "'0' is no whole number from 1 on"),
        (["--wokers", "2"], "unrecognized arguments: --wokers"),
        (["--resume"], "--resume needs --output"),
        (["-c", "missing.py"], "missing.py is no file"),
        (["-c", __file__, "--engine", "native"], "--code is for the proxy"),
        (["--engine", "proxy", "--max-memory", "1G"], "--max-memory is for the native engine"),
        (["-a", "auto", "-g", "2"], "Ray chooses the GPUs"),
    ],
)
def test_a_bad_command_is_refused(config, capsys, words, complaint):
    assert main("spacy peertrain train", "train", [str(config), *words]) == 2
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    "words, complaint",
    [
        (
            ["--paths.dev", "missing.spacy"],
            "corpora.dev.path is missing.spacy, which does not exist",
        ),
        (["--training.max_stepz", 1], "max_stepz"),
    ],
)
def test_bad_input_is_told_once_without_a_traceback(config, words, complaint):
    done = spacy_command("peertrain", "train", config, "-w", 2, "--engine", "proxy", *words)
    assert done.returncode == 2 and done.stderr.count("error: ") == 1, done.stderr
    assert complaint in done.stderr and "Traceback" not in done.stderr


def test_a_finished_run_is_not_overwritten_unasked(config, proxied, tmp_path):
    output = shutil.copytree(proxied[0], tmp_path / "out")
    done = spacy_command("peertrain", "train", config, "-o", output, "--engine", "proxy")
    assert done.returncode == 2 and "--overwrite" in done.stderr
    assert summary(output) == summary(proxied[0])


def test_a_resume_with_other_dev_data_is_refused(config, proxied, annotated, tmp_path):
    output = shutil.copytree(proxied[0], tmp_path / "out")
    flags = ["-o", output, "--resume", "--paths.dev", annotated / "train.spacy"]
    done = spacy_command("peertrain", "train", config, *ON_PROXY, *flags)
    assert done.returncode == 2 and "the dev data is" in done.stderr, done.stderr
