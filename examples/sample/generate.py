"""Writes train.spacy and dev.spacy: invented shipping notes, with their entities marked.

Usage: python generate.py [FOLDER]
"""

import random
import re
import sys
from pathlib import Path

import spacy
from spacy.language import Language
from spacy.tokens import Doc, DocBin

SEED = 1
TRAIN_DOCS = 400
DEV_DOCS = 100
# The share of each label's names that training never sees. Half of dev's mentions use them.
HELD_OUT = 0.25

SYLLABLES = "al bra cor del en fi gar hol is jun kel lor mi nor os pel qui ras sel tam ul ver"
ORG_ENDINGS = ["Freight", "Mills", "& Sons", "Trading Company", "Works", "Bank"]
PLACE_FORMS = ["{}", "{}", "Port {}", "{} Bay", "Upper {}"]
GOODS = ["copper", "timber", "green tea", "salt", "wool", "rope", "dried figs", "window glass"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]

SENTENCES = [
    "{PERSON} signed for {count} crates of {goods} in {PLACE}.",
    "{ORG} ships {goods} from {PLACE} to {PLACE} every {day}.",
    "On {day}, {PERSON} left {ORG} and moved to {PLACE}.",
    "The {goods} didn't reach {PLACE} until {day}.",
    '"We can\'t pay {count} crowns for {goods}," said {PERSON}.',
    "{PERSON} (a clerk at {ORG}) counted the {goods} twice.",
    "A storm closed the road to {PLACE} for {count} hours.",
    "{ORG}'s warehouse near {PLACE} holds {count} barrels.",
    "Ask {PERSON} whether {ORG} still buys {goods}.",
    "{PERSON} and {PERSON} met at the café in {PLACE}.",
    "{ORG} owes {ORG} {count} crowns for last year's {goods}.",
    "The price of {goods} rose by {count}% on {day}.",
    "Nobody has heard from {PERSON} since {day}.",
    "Nobody has heard from {ORG} since the fair.",
    "Is the night ferry from {PLACE} late again?",
    "Heavy rain spoiled {count} sacks, and the rest were sold at half-price.",
    "{PLACE} has a new harbour master: {PERSON}.",
    "A letter from {PERSON} reached {ORG} on {day}.",
]

Names = dict[str, list[str]]


def invent_word(rng: random.Random) -> str:
    return "".join(rng.choices(SYLLABLES.split(), k=rng.randint(2, 3))).capitalize()


def invent_name(rng: random.Random, label: str) -> str:
    word = invent_word(rng)
    if label == "ORG":
        return f"{word} {rng.choice(ORG_ENDINGS)}"
    if label == "PLACE":
        return rng.choice(PLACE_FORMS).format(word)
    return f"{invent_word(rng)} {word}" if rng.random() < 0.7 else word


def invent_names(rng: random.Random, per_label: int) -> tuple[Names, Names]:
    """Returns the names for training and the held-out ones. No name occurs twice."""
    known: Names = {}
    held_out: Names = {}
    taken: set[str] = set()
    for label in ("PERSON", "ORG", "PLACE"):
        names: list[str] = []
        while len(names) < per_label:
            name = invent_name(rng, label)
            if name not in taken:
                taken.add(name)
                names.append(name)
        cut = round(per_label * HELD_OUT)
        held_out[label], known[label] = names[:cut], names[cut:]
    return known, held_out


def make_doc(nlp: Language, rng: random.Random, pools: list[Names]) -> Doc:
    """One to three sentences, each of whose names comes from one of the pools."""
    fillers = {"goods": GOODS, "day": DAYS, "count": [str(count) for count in range(2, 96)]}
    template = " ".join(rng.sample(SENTENCES, rng.randint(1, 3)))
    text = ""
    entities: list[tuple[int, int, str]] = []
    # Splitting leaves literal text at the even positions and slots at the odd ones.
    for position, part in enumerate(re.split(r"\{(\w+)\}", template)):
        if position % 2 == 0:
            text += part
        elif part in fillers:
            text += rng.choice(fillers[part])
        else:
            name = rng.choice(rng.choice(pools)[part])
            entities.append((len(text), len(text) + len(name), part))
            text += name
    doc = nlp.make_doc(text)
    spans = [doc.char_span(start, end, label=label) for start, end, label in entities]
    if any(span is None for span in spans):
        raise ValueError(f"an entity does not lie on token borders in {text!r}")
    doc.ents = spans
    return doc


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    nlp = spacy.blank("en")
    rng = random.Random(SEED)
    known, held_out = invent_names(rng, per_label=160)
    for name, count, pools in (
        ("train", TRAIN_DOCS, [known]),
        ("dev", DEV_DOCS, [known, held_out]),
    ):
        docs = [make_doc(nlp, rng, pools) for _ in range(count)]
        path = folder / f"{name}.spacy"
        DocBin(attrs=["ORTH", "ENT_IOB", "ENT_TYPE"], docs=docs).to_disk(path)
        print(f"{path}: {count} documents, {sum(len(doc) for doc in docs)} words")


if __name__ == "__main__":
    main()
