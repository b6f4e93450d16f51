"""Reads 8,000 documents of 2,000 words in each format, and the DocBin with spaCy too."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import spacy
from programs import PROGRAMS, Figures
from spacy.tokens import Doc, DocBin
from tables import note, print_table

# The same documents are repeated, but further apart than compression looks back.
DISTINCT, REPEATS, WORDS = 200, 40, 2000

# As reading_main.cc.
SPACY_READ = """
import json, re, sys, time, spacy
vocab = spacy.blank("en").vocab
start = time.perf_counter()
tokens = sum(map(len, spacy.tokens.DocBin().from_disk(sys.argv[1]).get_docs(vocab)))
peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps(dict(seconds=time.perf_counter() - start, peak_bytes=peak, tokens=tokens)))
"""


def make_docs(columns: Path) -> list[Doc]:
    blocks = columns.read_text().strip().split("\n\n")
    sentences = [[row.split("\t") for row in block.split("\n")] for block in blocks]
    vocab, rng, docs = spacy.blank("en").vocab, random.Random(0), []
    for _ in range(DISTINCT):
        rows: list[tuple[str, str, bool]] = []
        while len(rows) < WORDS:
            rows += [(word, tag, i == 0) for i, (word, tag) in enumerate(rng.choice(sentences))]
        words, tags, starts = (list(column) for column in zip(*rows[:WORDS], strict=True))
        docs.append(Doc(vocab, words=words, ents=tags, sent_starts=starts))
    return docs


def as_columns(doc: Doc) -> str:
    rows = (
        "\n" * bool(t.is_sent_start) + f"{t.text}\t{t.ent_iob_}-{t.ent_type_}".rstrip("-")
        for t in doc
    )
    return "\n-DOCSTART-\tO\n" + "\n".join(rows) + "\n"


def as_conllu(doc: Doc) -> str:
    return "# newdoc\n" + "".join(
        "".join(
            f"{i}\t{t.text}\t_\tNOUN\tNN\tNumber=Sing\t0\troot\t_\t_\n" for i, t in enumerate(s, 1)
        )
        + "\n"
        for s in doc.sents
    )


def as_record(doc: Doc, with_tokens: bool) -> str:
    spans = [{"start": e.start_char, "end": e.end_char, "label": e.label_} for e in doc.ents]
    record: dict[str, Any] = {"text": doc.text, "spans": spans}
    if with_tokens:
        record["tokens"] = [
            {"text": t.text, "start": t.idx, "end": t.idx + len(t), "id": t.i} for t in doc
        ]
    return json.dumps(record, separators=(",", ":")) + "\n"


def measure_reading(shared: Path) -> None:
    note("reading: making the documents")
    docs = make_docs(shared / "data/craft/train.tsv")
    texts = {
        "CoNLL columns": "".join(map(as_columns, docs)),
        "CoNLL-U": "".join(map(as_conllu, docs)),
        "JSONL with tokens": "".join(as_record(doc, True) for doc in docs),
        "JSONL, tokenizing included": "".join(as_record(doc, False) for doc in docs),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")

        def read(name: str, *command: str | Path) -> None:
            variables = os.environ | {"PEERTRAIN_PYTHON": sys.executable}
            found: Figures = json.loads(subprocess.check_output([*command, path], env=variables))
            if "tokenizing" not in name and found["tokens"] != DISTINCT * REPEATS * WORDS:
                sys.exit(f"error: {name} gave {found}")
            sizes = (f"{size / 1e6:.0f}" for size in (path.stat().st_size, found["peak_bytes"]))
            rows.append([name, f"{found['seconds']:.1f}", *sizes])

        whole, part = DocBin(), DocBin(docs=docs)
        for _ in range(REPEATS):
            whole.merge(part)
        whole.to_disk(path)
        read("DocBin, by spaCy", sys.executable, "-c", SPACY_READ)
        read("DocBin", PROGRAMS / "reading_bench")
        for name, text in texts.items():
            with path.open("w") as file:
                file.writelines([text] * REPEATS)
            read(name, PROGRAMS / "reading_bench")
    print_table(["", "time, s", "file, MB", "peak memory, MB"], rows)
