"""Writes awkward.spacy: synthetic documents with one difficulty each."""

from pathlib import Path

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab


def make(tagged: str, glued: tuple[int, ...] = (), starts: tuple[int, ...] = ()) -> Doc:
    """Takes word/TAG pairs, where _ is a newline. No space follows the words in `glued`."""
    pairs = [item.replace("_", "\n").split("/") for item in tagged.split()]
    return Doc(
        Vocab(),
        words=[word for word, _ in pairs],
        spaces=[i not in glued for i in range(len(pairs))],
        ents=[tag or None for _, tag in pairs],
        sent_starts=[i in starts for i in range(len(pairs))] if starts else None,
    )


DOCS = [
    make("Ada/B-PER saw/O New/B-LOC York./I-LOC maybe/"),
    make("pro/O Zed/B-PER votes/O", glued=(0,)),
    make("_/B-LOC Oslo/I-LOC rains/O", glued=(0,)),
    make(""),
    make("no/ tags/"),
    make("a/O b/B-LOC c/I-LOC d/O e/O f/O g/O h/O i/O", starts=(0, 2, 4)),
]

if __name__ == "__main__":
    DocBin(docs=DOCS).to_disk(Path(__file__).with_name("awkward.spacy"))
