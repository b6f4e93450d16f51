"""The reference model's speed against its targets, with AVX-512 and without."""

import tempfile
from dataclasses import replace
from pathlib import Path

from exchange import SIZES, compare_exchange, gloo_finalists
from limits import compare_precisions, has_avx512, instructions
from prediction_speed import compare_prediction
from tables import print_table
from time_to_score import plot, race
from trainers import LARGE_BATCHES, Job, fill_config, train_peertrain
from training_speed import compare_training

# Of the plain products. The kernels do fewer, so a share of the peak can pass 100%.
TRAINING_FLOP_PER_WORD = 2.5e6
PREDICTION_FLOP_PER_WORD = 0.83e6

# By what is measured, and its target.
Column = dict[tuple[str, str], str]


def share_of_peak(flops: float, peak: float) -> str:
    return f"{flops / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"


def measure_trainer(
    reference: Job, scratch: Path, cores: list[int], repeats: int, plot_path: Path | None
) -> Column:
    filled = scratch / "filled.cfg"
    fill_config(reference.config, filled, cores)
    # Fills the cache of tokenizer rules, as a user's first run does.
    train_peertrain(reference.changed({"training.max_steps": 1}), cores)

    small = compare_training("reference.cfg", reference, filled, cores, repeats)
    large_job = reference.changed(LARGE_BATCHES)
    large = compare_training("1000-word batches", large_job, filled, cores, repeats)
    whole = race(replace(reference, output=scratch / "out"), filled, cores, repeats)
    if plot_path is not None:
        plot(whole, plot_path)
    model = scratch / "out/model-best"
    predict = compare_prediction(model, reference.corpus, scratch, cores, repeats)

    sooner = whole.seconds_to_goal(whole.spacy) / whole.seconds_to_goal(whole.peertrain)
    return {
        ("training on one core, 1000-word batches", "75% of the FMA peak"): share_of_peak(
            large.one_worker * TRAINING_FLOP_PER_WORD, large.peak_flops
        ),
        (
            "training on one core, reference.cfg",
            "7× spaCy",
        ): f"{small.one_worker / small.spacy:.1f}×",
        (
            "2 workers against 1, 1000-word batches",
            "1.85×",
        ): f"{large.two_workers / large.one_worker:.2f}×",
        (
            "2 workers against 1, reference.cfg",
            "1.6×",
        ): f"{small.two_workers / small.one_worker:.2f}×",
        ("to within 0.5 of spaCy's best F", "12× sooner"): f"{sooner:.0f}×",
        ("`predict` on one core", "55% of the FMA peak"): share_of_peak(
            predict.peertrain * PREDICTION_FLOP_PER_WORD, predict.peak_flops
        ),
        ("the same against spaCy", ""): f"{predict.peertrain / predict.spacy:.1f}×",
    }


def measure_targets(reference: Job, cores: list[int], repeats: int, plot_path: Path) -> None:
    finalists = {name: gloo_finalists(name, cores) for name in SIZES}
    columns: dict[str, Column] = {}
    for avx512 in [True, False] if has_avx512() else [False]:
        title = "with AVX-512" if avx512 else "with AVX2 alone"
        print(f"Measured {title}:\n", flush=True)
        with instructions(avx512), tempfile.TemporaryDirectory() as scratch:
            column = measure_trainer(
                reference, Path(scratch), cores, repeats, None if columns else plot_path
            )
            leads = compare_exchange(finalists, cores, repeats)
        for size in ("5 MB", "64 MB"):
            column[f"an exchange of {size}", "1.5× Gloo"] = f"{leads[size]:.1f}×"
        columns[title] = column
    compare_precisions(cores[0], repeats)
    rows = next(iter(columns.values()))
    print_table(
        ["on the reference model", "target", *columns],
        [[*row, *(each[row] for each in columns.values())] for row in rows],
    )
