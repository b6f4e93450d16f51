"""Long documents and big corpora under --max-memory."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from long_corpora import write_all
from tables import note, print_table
from trainers import BIN, Job, Result, SpacySetting, fill_config, run, train_peertrain, train_spacy

FOLDER = BIN.parent / "bench-corpora"
BOUND = ("--max-memory", "512M")
# Each run trains on about 200,000 words.
GROWING = [
    ("LitBank's first 80 documents", "litbank.spacy", 100),
    ("800 documents of 2,000 words", "800x2000.spacy", 100),
    ("1 document of a million words", "1x1000000.spacy", 200),
    ("10 of those", "10x1000000.spacy", 200),
]
STARTING = [
    ("8,000 documents of 2,000 words, DocBin", "8000x2000.spacy"),
    ("the same, JSONL", "8000x2000.jsonl"),
]


def prepare(shared: Path) -> None:
    note(f"long documents: making corpora in {FOLDER}")
    # A child's peak memory can include its parent's, so this process stays small.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_all, shared / "data/litbank/tsv", FOLDER).result()


def job_on(config: Path, corpus: str, steps: int) -> Job:
    settings: dict[str, int | Path] = {
        "paths.train": FOLDER / corpus,
        "corpora.train.max_length": 0,
        "training.max_steps": steps,
    }
    return Job(config, FOLDER, settings, BOUND)


def bag_of_words_job(shared: Path, cores: list[int]) -> Job:
    config, data = FOLDER / "textcat.cfg", shared / "data/banking77"
    run([BIN / "peertrain", "init", config, "--pipeline", "textcat", "--force"], cores)
    paths = {"paths.train": data / "train.csv", "paths.dev": data / "test.csv"}
    return Job(config, data, {**paths, "training.max_steps": 600}, BOUND)


def speed(runs: list[Result]) -> float:
    return statistics.median(each.words_per_second for each in runs)


def peak(runs: list[Result]) -> str:
    return f"{max(each.peak_rss_mb for each in runs):,.0f}"


def start(runs: list[Result]) -> str:
    return f"{statistics.median(each.first_batch_seconds for each in runs):.1f}"


def measure_growth(config: Path, shared: Path, cores: list[int], repeats: int) -> None:
    prepare(shared)
    jobs = {title: job_on(config, corpus, steps) for title, corpus, steps in GROWING}
    runs: dict[str, list[Result]] = {title: [] for title in jobs}
    for repeat in range(repeats):
        note(f"memory: turn {repeat + 1}")
        for title, job in jobs.items():
            runs[title].append(train_peertrain(job, cores[:1]))
    long_dev = jobs[GROWING[2][0]].changed({"paths.dev": FOLDER / "1x1000000.spacy"})
    runs["1 of those, and 1 as dev data"] = [train_peertrain(long_dev, cores[:1])]
    categories = bag_of_words_job(shared, cores)
    runs["banking77, with a bag of words"] = [train_peertrain(categories, cores[:1])]
    rows = [[title, peak(each), f"{1e6 / speed(each):.1f}"] for title, each in runs.items()]
    print_table(["training data", "peak RSS, MiB", "µs a word"], rows)


def measure_start(config: Path, shared: Path, cores: list[int], repeats: int) -> None:
    prepare(shared)
    rows = []
    for title, corpus in STARTING:
        for workers in (1, 2):
            note(f"start: {title}, {workers}")
            job = job_on(config, corpus, 10)
            runs = [train_peertrain(job, cores[:workers]) for _ in range(repeats)]
            rows.append([title, str(workers), start(runs), peak(runs)])
    runs = [train_peertrain(job_on(config, "80000x2000", 10), cores)]
    rows.append(["ten copies of the JSONL file", "2", start(runs), peak(runs)])

    note("start: spaCy")
    fill_config(config, FOLDER / "filled.cfg", cores)
    job = job_on(FOLDER / "filled.cfg", STARTING[0][1], 10)
    runs = [train_spacy(job, cores[:1], SpacySetting("blis", 1))]
    rows.append(["spaCy, on the DocBin", "1", start(runs), peak(runs)])
    print_table(["training data", "workers", "first batch, s", "peak RSS, MiB"], rows)
