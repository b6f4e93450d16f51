"""Makes corpora of any size out of LitBank's sentences."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

# Repeated sentences alone would never grow the lexicon. This share of their words gets a new
# spelling, which comes to a quarter of a million distinct words in 16 million.
RESPELLED = 0.015


@dataclass
class Text:
    words: list[str] = field(default_factory=list)
    # IOB2
    tags: list[str] = field(default_factory=list)


def read_litbank(folder: Path) -> list[list[Text]]:
    """Each book's sentences, with the first column of tags."""
    books = []
    for file in sorted(folder.glob("*.tsv")):
        blocks = [block for block in file.read_text().split("\n\n") if block.strip()]
        tables = [[line.split("\t") for line in block.strip().splitlines()] for block in blocks]
        books.append([Text([r[0] for r in rows], [r[1] for r in rows]) for rows in tables])
    return books


def joined(sentences: Iterable[Text]) -> Text:
    text = Text()
    for sentence in sentences:
        text.words += sentence.words
        text.tags += sentence.tags
    return text


def drawn(sentences: list[Text], documents: int, words: int) -> Iterator[Text]:
    """Documents of random sentences. A longer corpus starts with the shorter one."""
    rng = random.Random(0)
    for _ in range(documents):
        text = Text()
        while len(text.words) < words:
            sentence = rng.choice(sentences)
            text.words += sentence.words
            text.tags += sentence.tags
        del text.words[words:], text.tags[words:]
        for place in rng.sample(range(words), int(words * RESPELLED)):
            if text.words[place].isalpha():
                text.words[place] += "".join(rng.choices("aeilnorst", k=4))
        yield text


def entities(text: Text) -> list[tuple[int, int, str]]:
    found: list[tuple[int, int, str]] = []
    for place, tag in enumerate(text.tags):
        if tag == "O":
            continue
        if tag[0] == "I" and found and found[-1][1:] == (place, tag[2:]):
            found[-1] = (found[-1][0], place + 1, tag[2:])
        else:
            found.append((place, place + 1, tag[2:]))
    return found


def write_all(litbank: Path, folder: Path) -> None:
    """Skips the files that are there already."""
    books = read_litbank(litbank)
    sentences = [sentence for book in books[:80] for sentence in book]
    corpora = {
        "litbank.spacy": map(joined, books[:80]),
        "dev.spacy": map(joined, books[80:]),
        "800x2000.spacy": drawn(sentences, 800, 2000),
        "1x1000000.spacy": drawn(sentences, 1, 10**6),
        "10x1000000.spacy": drawn(sentences, 10, 10**6),
        "8000x2000.spacy": drawn(sentences, 8000, 2000),
        "8000x2000.jsonl": drawn(sentences, 8000, 2000),
    }
    copies = folder / "80000x2000"
    copies.mkdir(parents=True, exist_ok=True)
    for name, texts in corpora.items():
        if not (folder / name).exists():
            (write_jsonl if name.endswith(".jsonl") else write_docbin)(texts, folder / "draft")
            (folder / "draft").rename(folder / name)
    for copy in range(10):
        (copies / f"{copy}.jsonl").unlink(missing_ok=True)
        (copies / f"{copy}.jsonl").hardlink_to(folder / "8000x2000.jsonl")


def write_docbin(texts: Iterable[Text], file: Path) -> None:
    from spacy.tokens import Doc, DocBin, Span
    from spacy.vocab import Vocab

    vocab, docs = Vocab(), DocBin()
    for text in texts:
        doc = Doc(vocab, words=text.words, spaces=[True] * len(text.words))
        doc.set_ents([Span(doc, *entity) for entity in entities(text)])
        docs.add(doc)
    docs.to_disk(file)


def write_jsonl(texts: Iterable[Text], file: Path) -> None:
    with file.open("w") as out:
        for text in texts:
            starts = list(accumulate((len(word) + 1 for word in text.words), initial=0))
            spans = [
                {"start": starts[start], "end": starts[end] - 1, "label": label}
                for start, end, label in entities(text)
            ]
            print(json.dumps({"text": " ".join(text.words), "spans": spans}), file=out)
