"""Loads a text file of static vectors, with peertrain and with spaCy."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy
from programs import PROGRAMS, Figures
from tables import note, print_table

ROWS, WIDTH = 200_000, 300

# As vectors_main.cc. The time leaves out importing spaCy.
SPACY_LOAD = """
import json, re, sys, time, spacy
spacy.blank("en")
start = time.perf_counter()
vectors = spacy.load(sys.argv[1]).vocab.vectors
seconds = time.perf_counter() - start
private = 1024 * int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
total = vectors.data.sum(dtype="d")
print(json.dumps(dict(seconds=seconds, private_bytes=private, keys=vectors.n_keys, sum=total)))
"""


def write_vectors(path: Path) -> None:
    random = numpy.random.default_rng(0)
    numbers = numpy.array([f"{value:.4f}" for value in random.normal(0, 0.3, 1 << 16)], object)
    with path.open("w") as file:
        print(ROWS, WIDTH, file=file)
        for row in range(ROWS):
            print(f"word{row}", " ".join(random.choice(numbers, WIDTH)), file=file)


def measure_vectors() -> None:
    with tempfile.TemporaryDirectory() as folder:
        text, pipeline = Path(folder, "vectors.txt"), Path(folder, "pipeline")

        def load(*command: str | Path) -> Figures:
            variables = os.environ | {"XDG_CACHE_HOME": folder}
            return json.loads(subprocess.check_output(command, env=variables))

        note("vectors: writing the file")
        write_vectors(text)
        start = time.perf_counter()
        convert = [sys.executable, "-m", "spacy", "init", "vectors", "en", str(text), str(pipeline)]
        subprocess.run(convert, check=True, capture_output=True)
        conversion = time.perf_counter() - start
        theirs = load(sys.executable, "-c", SPACY_LOAD, pipeline)
        starts = [("spaCy", conversion + theirs["seconds"], theirs)]
        for name, source in (("the text file", text), ("spaCy's pipeline", pipeline)):
            first, later = (load(PROGRAMS / "vectors_bench", source) for _ in range(2))
            if later["keys"] != theirs["keys"] or not math.isclose(later["sum"], theirs["sum"]):
                sys.exit(f"error: {name} gave {later}, but spaCy has {theirs}")
            starts.append((f"peertrain, from {name}", first["seconds"], later))
    rows = [
        [name, f"{first:.2f}", f"{later['seconds']:.3f}", f"{later['private_bytes'] / 1e6:.0f}"]
        for name, first, later in starts
    ]
    print_table(["", "first load, s", "later loads, s", "private memory, MB"], rows)
