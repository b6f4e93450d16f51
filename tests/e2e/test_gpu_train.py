"""`peertrain train` on emulated GPUs."""

import json
import re
import shutil
import signal

import pytest
from fault_support import Run
from train_support import Peertrain, assert_refused, environment, succeeded

# The emulator is slow, so the model is tiny. Its sizes are odd on purpose.
TINY = (
    *("--vars.width", 13),
    *("--components.ner.model.hidden_width", 9),
    *("--components.tok2vec.model.embed.rows", "[301, 50, 70, 30]"),
    *("--corpora.dev.limit", 20),
    *("--training.batcher.size", 120),
    *("--training.max_steps", 12),
    *("--training.eval_frequency", 6),
)


class GpuJob(Peertrain):
    def train_arguments(self, *more, config=None):
        return super().train_arguments(*TINY, *more, config=config)

    def losses(self, *more):
        """Each batch's."""
        stdout = succeeded(self.try_train("-VV", *more)).stdout
        found = re.findall(r"batch (\d+): .* loss (\S+)", stdout)
        return [float(loss) for _, loss in sorted(found, key=lambda pair: int(pair[0]))]

    def counts(self, *more):
        """What the emulator counted in each process of a job."""
        folder = self.output.parent / "counts"
        shutil.rmtree(folder)
        folder.mkdir()
        self.train(*more)
        return [json.loads(file.read_text()) for file in folder.iterdir()]


@pytest.fixture
def job(bin_dir, sample, tmp_path, emulator, monkeypatch):
    (tmp_path / "counts").mkdir()
    more = {"CUDA_EMULATOR_DEVICES": "2", "CUDA_EMULATOR_COUNTS": str(tmp_path / "counts")}
    for name, value in (emulator | more).items():
        monkeypatch.setenv(name, value)
    return GpuJob(bin_dir, sample, tmp_path / "out")


def test_two_gpus_follow_the_cpu_and_give_the_model_of_one(job):
    common = ("--batches-per-update", 2)
    on_cpu = job.losses(*common, "-g", -1)
    cpu_scores = [line["ents_f"] for line in job.metrics()]
    on_two = job.losses(*common, "-w", 2)
    two = job.summary()
    assert [worker["device"][:5] for worker in two["workers"]] == ["gpu 0", "gpu 1"]
    assert len(on_two) == 12
    assert on_two == pytest.approx(on_cpu, rel=1e-3)
    assert [line["ents_f"] for line in job.metrics()] == pytest.approx(cpu_scores, abs=0.02)
    assert job.train(*common)["params_sha256"] == two["params_sha256"]


@pytest.mark.parametrize("order", ["lazy", "eager", "7"])
def test_the_model_depends_on_neither_workers_nor_graphs_nor_timing(job, monkeypatch, order):
    common = ("--batches-per-update", 4, "--micro-batch", 100, "--training.max_steps", 10)
    alone = job.train(*common, "--no-graphs")["params_sha256"]
    monkeypatch.setenv("CUDA_EMULATOR_ORDER", order)
    assert job.train(*common, "-w", 3)["params_sha256"] == alone


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_a_lower_precision_stays_close_and_keeps_the_promise(job, precision):
    common = ("--batches-per-update", 2, "--training.max_steps", 6)
    exact = job.losses(*common)
    exact_hash = job.summary()["params_sha256"]
    assert job.losses(*common, "--precision", precision) == pytest.approx(exact, rel=0.05)
    alone = job.summary()
    assert alone["precision"] == precision
    assert alone["params_sha256"] != exact_hash
    two = job.train(*common, "--precision", precision, "-w", 2)
    assert two["params_sha256"] == alone["params_sha256"]


def test_a_rollback_moves_the_parameters_under_the_graphs(job, launcher):
    common = ("--batches-per-update", 2, "--training.max_steps", 36)
    _, *arguments = job.train_arguments(*common, "--snapshot-every", 0, "-VV")
    run = Run(launcher, "-w", 2, *arguments, env=environment())
    run.wait_for(r"batch 8:")
    run.strike(signal.SIGKILL, 0)
    run.finish()
    recovered, losses = job.summary(), [line["loss"] for line in job.metrics()]
    assert recovered["rollbacks"] > 0
    assert job.train(*common)["params_sha256"] == recovered["params_sha256"]
    assert [line["loss"] for line in job.metrics()] == losses


def test_a_model_trained_on_a_gpu_scores_the_same_on_the_cpu(job, tmp_path):
    steps = ("--training.max_steps", 60, "--training.eval_frequency", 60)
    summary = job.train(*steps, "--corpora.dev.limit", 0, "--training.optimizer.learn_rate", 0.02)
    scores = tmp_path / "scores.json"
    dev = job.sample / "dev.spacy"
    succeeded(job.run("evaluate", job.output / "model-best", dev, "--output", scores))
    assert summary["best_score"] > 0.3
    assert json.loads(scores.read_text())["ents_f"] == pytest.approx(summary["best_score"])


def write_documents(path, length):
    import spacy
    from spacy.tokens import Doc, DocBin, Span

    vocab = spacy.blank("en").vocab
    docs = DocBin()
    for number in range(max(6, 600 // length)):
        doc = Doc(vocab, words=[f"w{(number + 7 * i) % 97}" for i in range(length)])
        doc.ents = [Span(doc, i, i + 2, "THING") for i in range(0, length - 1, 5)]
        docs.add(doc)
    docs.to_disk(path)


@pytest.mark.parametrize(
    ("length", "more"),
    [(3, ()), (100, ()), (1500, ()), (20, ("--micro-batch", 50)), (100, ("--no-graphs",))],
)
def test_a_batch_takes_two_waits_and_no_allocation(job, tmp_path, length, more):
    write_documents(tmp_path / "train.spacy", length)
    common = ("--paths.train", tmp_path / "train.spacy", "--training.eval_frequency", 1000, *more)
    (short,) = job.counts(*common, "--training.max_steps", 4)
    (long,) = job.counts(*common, "--training.max_steps", 10)
    per_batch = {key: (long[key] - short[key]) / 6 for key in long if key != "contexts"}
    assert per_batch["host_syncs"] == 2
    assert per_batch["device_allocations"] == per_batch["pinned_allocations"] == 0
    if "--no-graphs" in more:
        assert long["graph_launches"] == 0
    else:
        assert per_batch["graph_launches"] >= 1
        assert per_batch["kernel_launches"] + per_batch["gemm_launches"] < 20


def test_the_first_lines_say_where_each_worker_runs_and_what_starves_it(job):
    result = succeeded(job.try_train("-w", 3, "-g", 0, "--training.max_steps", 3))
    lines = result.stdout.splitlines()
    assert [re.search(r"gpu \d", line)[0] for line in lines[:3]] == ["gpu 0", "gpu 1", "gpu 0"]
    assert re.search(r"fp32, graphs on, .* reserved for micro-batches", lines[3])
    assert "share" in result.stderr
    assert "too small to keep the GPUs busy" in result.stderr

    lines = succeeded(job.try_train("-g", -1, "--training.max_steps", 1)).stdout.splitlines()
    assert " cpu on " in lines[0]
    assert re.search(r"not used: \w", lines[1])


def test_gpu_id_names_the_first_gpu(job):
    (counts,) = job.counts("-g", 1, "--training.max_steps", 1)
    assert counts["contexts"] == [1]


@pytest.mark.parametrize(
    ("variables", "flags", "text"),
    [
        ({}, ["-g", 2], "2"),
        ({}, ["-g", "0,1"], "--gpus takes a list"),
        ({}, ["-g", 0, "--gpus", 0], "--gpus"),
        ({}, ["--gpus", "1,1", "-w", 2], "twice"),
        ({"PEERTRAIN_GPUS": "0"}, ["-g", -1], "choose the GPUs in one place"),
        ({"CUDA_EMULATOR_DRIVER": "11040"}, [], "driver"),
        ({"CUDA_EMULATOR_ARCH": "75"}, ["--precision", "bf16"], "is sm_75"),
        ({}, ["-g", -1, "--precision", "tf32"], "needs a GPU"),
    ],
)
def test_what_cannot_be_had_is_refused(job, monkeypatch, variables, flags, text):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert_refused(job.try_train(*flags), text)


@pytest.mark.parametrize("megabytes", [330, 420])
def test_what_does_not_fit_is_refused_with_a_size_that_does(job, monkeypatch, megabytes):
    monkeypatch.setenv("CUDA_EMULATOR_MEMORY", str(megabytes << 20))
    wide = ("--components.ner.model.hidden_width", 1400, "--training.max_steps", 1)
    wide += ("--components.ner.model.maxout_pieces", 1, "--corpora.dev.limit", 1)
    result = job.try_train(*wide)
    assert_refused(result, " bytes ")
    needed = int(re.search(r"need ([\d,]+) bytes", result.stderr)[1].replace(",", ""))
    assert needed > (megabytes - 40) << 20
    if mend := re.search(r"use (--micro-batch) (\d+)", result.stderr):
        job.train(*wide, *mend.groups())
    assert bool(mend) == (megabytes == 420)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failure_of_the_gpu_ends_the_job_with_its_cause(job, monkeypatch, workers):
    monkeypatch.setenv("CUDA_EMULATOR_FAIL", "cudaGraphLaunch:2")
    result = job.try_train("-w", workers)
    assert result.returncode == 1
    assert "cudaGraphLaunch failed" in result.stderr
    assert not (job.output / "summary.json").exists()
