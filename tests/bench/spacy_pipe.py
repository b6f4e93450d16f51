"""Times nlp.pipe alone: spacy_pipe.py MODEL TEXTS GEMM BATCH_SIZE. Prints a line of JSON."""

import json
import sys
import time
from pathlib import Path

import spacy
from thinc.api import NumpyOps, set_current_ops


def main(model: str, texts: str, gemm: str, batch_size: str) -> None:
    set_current_ops(NumpyOps(use_blis=gemm == "blis"))
    nlp = spacy.load(model)
    lines = Path(texts).read_text().splitlines()
    started = time.perf_counter()
    words = sum(len(doc) for doc in nlp.pipe(lines, batch_size=int(batch_size)))
    print(json.dumps({"words": words, "seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
