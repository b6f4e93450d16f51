"""What `peertrain train` shows of a job: its time, TensorBoard's events and report.html."""

import json
import os
import shutil

import pytest
from report_support import (
    PHASES,
    assert_views_match_metrics,
    read_report,
    scalars_in,
    scalars_of,
    table_rows,
)
from tensorboard.backend.event_processing import plugin_event_accumulator
from train_support import Peertrain, assert_refused, succeeded


@pytest.fixture
def job(bin_dir, sample, tmp_path):
    return Peertrain(bin_dir, sample, tmp_path / "out")


def test_the_events_and_the_report_hold_the_metrics(job, sample):
    summary = job.train("-w", 2, "--training.max_steps", 90, "--training.eval_frequency", 30)
    assert_views_match_metrics(job)
    page = read_report(job.output)
    rows = table_rows(page)
    (best,) = (line for line in job.metrics() if line["batches"] == summary["best_batches"])
    assert best["ents_f"] > 0
    for label, scores in best["ents_per_type"].items():
        assert rows[label][:3] == [f"{100 * scores[key]:.2f}" for key in "prf"]
    split = summary["time_split"]
    shares = [f"{100 * split[phase] / sum(split.values()):.1f}%" for phase in PHASES]
    assert rows["the job"][1:6] == shares
    assert rows["config"] == [str(sample / "config.cfg")]
    assert rows["training.max_steps"] == ["90"]
    assert not [each for each in page.iter() if {"src", "href"} & set(each.attrib)]
    assert not list(page.iter("script"))


@pytest.mark.parametrize("mode", ["sync", "async", "local"])
def test_each_worker_splits_its_time(job, mode):
    result = succeeded(job.try_train("-w", 2, "--mode", mode))
    summary = job.summary()
    assert "] Time: data " in result.stdout
    for each in (summary, *summary["workers"]):
        assert list(each["time_split"]) == PHASES
        assert min(each["time_split"].values()) > 0
    assert sum(summary["workers"][0]["time_split"].values()) < summary["seconds"]
    assert_views_match_metrics(job)


def test_workers_that_take_turns_are_told_why_they_wait(job):
    # Only one of the four computes at a time.
    flags = ("-w", 4, "--batches-per-update", 1, "--training.max_steps", 80)
    stdout = succeeded(job.try_train(*flags, "--training.eval_frequency", 80)).stdout
    advice = job.summary()["advice"]
    assert advice.endswith("give --batches-per-update 4.")
    assert stdout.count(advice) == 1
    assert advice in read_report(job.output).itertext()
    assert job.train()["advice"] is None


def test_a_reader_that_is_open_follows_an_overwrite(job):
    job.train("--training.max_steps", 40)
    reader = plugin_event_accumulator.EventAccumulator(str(job.output)).Reload()
    assert [event.step for event in reader.Tensors("train/loss")] == [10, 20, 30, 40]
    job.train("--training.eval_frequency", 12)
    assert [event.step for event in reader.Reload().Tensors("train/loss")] == [12, 24]
    assert_views_match_metrics(job)


def test_files_of_other_programs_are_kept(job):
    job.output.mkdir()
    events, report = job.output / "events.out.tfevents.1.laptop", job.output / "report.html"
    events.touch()
    report.write_text("mine")
    assert_refused(job.run(*job.train_arguments()), "report.html", "--overwrite")
    job.train()
    assert events.exists()


def test_labels_and_paths_stay_text(job, sample, tmp_path):
    import spacy

    labels = ["<script>alert(1)</script>", "\"'&amp;]]><!--", "A\x1bB", "人/名", "W" * 5000]
    doc = spacy.blank("en")("a b c d e")
    doc.ents = [spacy.tokens.Span(doc, i, i + 1, label) for i, label in enumerate(labels)]
    data = tmp_path / "<img src='x'>&.spacy"
    spacy.tokens.DocBin(docs=[doc]).to_disk(data)
    config = shutil.copy(sample / "config.cfg", tmp_path / os.fsdecode(b'<i>"\xff.cfg'))
    job.output = tmp_path / "<title>&"
    job.train("--paths.train", data, "--paths.dev", data, config=config)

    assert_views_match_metrics(job)
    page = read_report(job.output)
    rows = table_rows(page)
    assert {*labels[:2], "A\\x1bB", labels[3], "W" * 100 + "…"} < set(rows)
    assert rows["config"] == [f'{tmp_path}/<i>"\\xff.cfg']
    assert rows["dev data"][0].startswith(str(data))
    assert page.findtext("head/title") == f"peertrain: {job.output}"


def test_a_job_that_diverges_leaves_the_views_of_its_last_evaluation(job):
    rate = ("--training.optimizer.learn_rate", json.dumps([0.004] * 10 + [1e30]))
    assert job.try_train(*rate).returncode == 1
    assert len(job.metrics()) == 1
    assert scalars_in(job.output) == scalars_of(job.metrics())
    assert "Not finished" in "".join(read_report(job.output).itertext())


@pytest.mark.parametrize("by_flag", [True, False])
def test_the_trace_has_every_batch(job, tmp_path, monkeypatch, by_flag):
    trace = tmp_path / "trace.json"
    flags = ("--trace", trace, "--metrics", 0, "--stall-warning", 100)
    if not by_flag:
        monkeypatch.setenv("PEERTRAIN_TRACE", str(trace))
    job.train("-w", 2, *(flags if by_flag else ()))
    spans = [event for event in json.loads(trace.read_text()) if event["name"] == "compute"]
    assert {span["args"]["batch"] for span in spans} == set(range(24))
