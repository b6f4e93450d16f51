"""Measures peertrain beside its peers, and prints the tables of the docs."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from components import measure_components
from exchange import measure_exchange, measure_large_tensor
from frameworks import measure_proxy, measure_torch
from long_documents import measure_growth, measure_start
from modes import measure_memory, measure_mode_scores, measure_slow_link, measure_stragglers
from quality import measure_quality
from reading import measure_reading
from recovery import (
    measure_kills,
    measure_large_checkpoint,
    measure_large_snapshots,
    measure_protection,
    measure_tls,
)
from scaling import measure_scaling
from sparse import measure_sparse
from targets import measure_targets
from trainers import BIN, HERE, Job
from transformer import (
    measure_transformer_memory,
    measure_transformer_quality,
    measure_transformer_speed,
)
from vectors import measure_vectors

REFERENCE_JOB = {"training.max_epochs": 10, "training.patience": 0, "training.eval_frequency": 500}
ON_CORPORA = {
    "speed",
    "quality",
    "components",
    "mode-scores",
    "kills",
    "protection",
    "memory",
    "start",
    "reading",
    "proxy",
    "transformer",
    "transformer-memory",
    "transformer-quality",
}


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    parts: dict[str, Callable[[], None]] = {
        "speed": lambda: measure_targets(reference, cores, arguments.repeats, arguments.plot),
        "quality": lambda: measure_quality(reference, cores),
        "components": lambda: measure_components(arguments.shared, cores),
        "mode-scores": lambda: measure_mode_scores(reference, cores),
        "reading": lambda: measure_reading(arguments.shared),
        "vectors": measure_vectors,
        "torch": lambda: measure_torch(arguments.repeats),
        "proxy": lambda: measure_proxy(reference, cores, arguments.repeats),
        "transformer": lambda: measure_transformer_speed(
            reference.corpus, cores, arguments.repeats
        ),
        "transformer-memory": lambda: measure_transformer_memory(arguments.shared, cores),
        "transformer-quality": lambda: measure_transformer_quality(reference.corpus, cores),
        "exchange": lambda: measure_exchange(cores, arguments.repeats),
        "stragglers": measure_stragglers,
        "slow-link": measure_slow_link,
        "mode-memory": measure_memory,
        "memory": lambda: measure_growth(config, arguments.shared, cores, arguments.repeats),
        "start": lambda: measure_start(config, arguments.shared, cores, arguments.repeats),
        "sparse": lambda: measure_sparse(arguments.repeats),
        "large-tensor": measure_large_tensor,
        "scaling": measure_scaling,
        "kills": lambda: measure_kills(reference),
        "protection": lambda: measure_protection(reference, arguments.repeats),
        "snapshots-1gb": measure_large_snapshots,
        "checkpoint-1gb": measure_large_checkpoint,
        "tls": lambda: measure_tls(arguments.repeats),
    }
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "--only", choices=parts, nargs="+", action="extend", metavar="PART", help=", ".join(parts)
    )
    parser.add_argument(
        "--repeats", type=int, default=5, help="timed runs, where a part makes several"
    )
    parser.add_argument(
        "--shared",
        type=Path,
        default=HERE.parents[2] / "shared",
        help="the folder with spacy/reference.cfg and data/CORPUS/{train,dev}.spacy",
    )
    parser.add_argument(
        "--plot",
        type=Path,
        default=BIN.parent / "time-to-f.svg",
        help="where `speed` draws F against time",
    )
    arguments = parser.parse_args()
    # `speed` includes it.
    chosen = arguments.only or [name for name in parts if name != "exchange"]
    config = arguments.shared / "spacy/reference.cfg"
    if ON_CORPORA.intersection(chosen) and not config.is_file():
        parser.error(f"{config} does not exist; give its folder with --shared")
    if not arguments.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {arguments.plot.parent}")
    if len(cores) < 2:
        parser.error("the benchmark needs 2 cores")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")

    # Every process that is started inherits this.
    os.sched_setaffinity(0, cores)
    reference = Job(config, arguments.shared / "data/bc5cdr", REFERENCE_JOB)
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
