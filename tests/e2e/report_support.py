"""Reads an output folder's event file and report, and holds them against its metrics."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from train_support import Peertrain

PHASES = ["data", "compute", "wait", "optimizer", "pause"]


def scalars_in(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """Without purging, so that a step that is there twice shows."""
    reader = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    return {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }


def scalars_of(metrics: list[dict]) -> dict[str, list[tuple[int, object]]]:
    scalars = defaultdict(list)
    words = 0
    for line in metrics:
        values = {f"train/{key}": line[key] for key in ("loss", "words_per_second")}
        values["train/loss_per_1000_words"] = 1000 * line["loss"] / (line["words"] - words)
        values |= {f"dev/{key}": line[key] for key in ("score", "ents_p", "ents_r", "ents_f")}
        for label, scores in (line["ents_per_type"] or {}).items():
            values[f"dev_f_by_label/{label}"] = scores["f"]
        for tag, value in values.items():
            if value is not None:
                scalars[tag].append((line["batches"], pytest.approx(value, rel=1e-6)))
        words = line["words"]
    return scalars


def read_report(folder: Path) -> ElementTree.Element:
    """The page is also XML, whose parser forgives nothing."""
    return ElementTree.fromstring((folder / "report.html").read_bytes())


def table_rows(page: ElementTree.Element) -> dict[str, list[str]]:
    """The cells of all tables, by the first of their row."""
    rows = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    return {first: rest for first, *rest in rows}


def assert_views_match_metrics(job: Peertrain) -> None:
    """For a job that has ended well."""
    metrics, summary = job.metrics(), job.summary()
    assert sum(path.stat().st_size > 0 for path in job.output.glob("*tfevents*")) == 1
    assert scalars_in(job.output) == scalars_of(metrics)

    page = read_report(job.output)
    assert f"Finished: stopped by {summary['stopped_by']}" in "".join(page.itertext())
    curves = [path.get("d") for path in page.iterfind(".//g[@class='main']/path")]
    assert [1 + curve.count("L") for curve in curves] == [len(metrics)] * 3

    # The split is taken a moment before the last evaluation ends.
    total = sum(summary["time_split"].values())
    training = summary["words"] / summary["train_words_per_second"]
    assert training < total < training + summary["evaluation_seconds"]
