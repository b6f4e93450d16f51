"""Tokens, features, gold tags and scores, compared with spaCy's own."""

import csv
import json
import random
import re
import subprocess
import unicodedata

import pytest
import spacy
from spacy.scorer import get_ner_prf
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Corpus

ATTRS = [
    *("ORTH", "LOWER", "NORM", "PREFIX", "SUFFIX", "SHAPE", "LENGTH", "SPACY"),
    *("IS_ALPHA", "IS_ASCII", "IS_CURRENCY", "IS_DIGIT", "IS_LOWER", "IS_PUNCT"),
    *("IS_SPACE", "IS_TITLE", "IS_UPPER"),
]

TRICKY = [
    "",
    " ",
    "  two  spaces \n\n and\ta tab \u00a0 \u2028\x1f end  ",
    "I can't, WON'T and shouldn't've; y'all gonna see Dr. O'Neil's (e.g., U.S.-based) lab?!",
    "fine:)ok :) : ) (:-)) <3 ._. ¯\\(ツ)/¯ \"(can't)\" 'em ''quoted''",
    "See https://example.org/a-b?x=1,2#top. Or www.example.org/x-y), or a-b@example.org!",
    "US$5.50, 10km/h, 3-4%, 5°C., 1,000.5 +7 -8 2^10 x²+½ … a...b a--b a—b",
    "İSTANBUL ΟΔΟΣ ΟΔΟΣ'Σ Σ ǅungla ẞ Ⅷ ⓐ ªº 東京タワー مرحبا، नमस्ते। e\u0301 👩‍👩‍👧!",
    "Xerox cadet PERSON X det " + "long" * 25 + " " + "é" * 99 + " " + "!" * 300,
    "l'homme qu'il a vu, est-ce aujourd'hui? z.B. geht's „so“ dell'anno",
    "À Saint-Étienne, l'ARC-EN-CIEL et un tire-bouchon (porte-à-faux) pour l'anti-héros vert-x.",
]


@pytest.fixture(scope="module")
def probe(build_dir):
    def run(*args):
        command = [build_dir / "tests/bin/text_probe", *map(str, args)]
        done = subprocess.run(command, capture_output=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture(scope="module")
def english():
    return spacy.blank("en")


def assert_same_words(probe, nlp, texts, folder, attrs=ATTRS):
    nlp.tokenizer.to_disk(folder / "tokenizer", exclude=["vocab"])
    (folder / "in.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    ours = probe("words", folder, folder / "in.jsonl", *attrs)
    for text, found in zip(texts, ours, strict=True):
        doc = nlp.tokenizer(text)
        assert found["words"] == [token.text for token in doc]
        for token, a, b in zip(doc, found["features"], doc.to_array(attrs).tolist(), strict=True):
            assert a == b, (token, [n for n, x, y in zip(attrs, a, b, strict=True) if x != y])


def jumbles(nlp, count):
    """Exceptions, punctuation and words, run together at random."""
    rng = random.Random(0)
    exceptions = sorted(nlp.tokenizer.rules) or ["x"]
    others = [*"()\"'.,:;-/!?$%*_’…", *" " * 8, "\n", "ab", "Cd", "é", "12", "km", "a.org", "'s"]
    return [
        "".join(rng.choice(exceptions if rng.random() < 0.3 else others) for _ in range(12))
        for _ in range(count)
    ]


def test_english_text(probe, english, tmp_path):
    assert_same_words(probe, english, TRICKY + jumbles(english, 2000), tmp_path)


def other_languages():
    refused = {"ja", "ko", "th", "vi", "zh", "hi", "ht", "ne"}
    folders = (spacy.util.get_package_path("spacy") / "lang").glob("*/__init__.py")
    for lang in sorted({path.parent.name for path in folders} - refused - {"en"}):
        yield pytest.param(lang, marks=[] if lang in ("de", "xx") else [pytest.mark.full])


@pytest.mark.parametrize("lang", list(other_languages()))
def test_other_languages(probe, lang, tmp_path):
    nlp = spacy.blank(lang)
    assert_same_words(probe, nlp, TRICKY + jumbles(nlp, 200), tmp_path)


def test_rules_that_a_user_changed(probe, tmp_path):
    nlp = spacy.blank("xx")
    tokenizer = nlp.tokenizer
    tokenizer.infix_finditer = spacy.util.compile_infix_regex(
        [r"(?<=[a-z])(?=[A-Z])", r"[:[]", r"\w{,1}~\Z"]
    ).finditer
    tokenizer.token_match = spacy.util.compile_infix_regex([r"(?iu)#[\w]+$"]).match
    tokenizer.faster_heuristics = False
    tokenizer.add_special_case("New York", [{"ORTH": "New York", "NORM": "nyc"}])
    tokenizer.add_special_case("gimme", [{"ORTH": "gim", "NORM": "give"}, {"ORTH": "me"}])
    texts = ["camelCase a[b:c xy~ #TagIt (New York) New  York gimmeThat", *TRICKY]
    assert_same_words(probe, nlp, texts, tmp_path)


@pytest.mark.parametrize("lang", ["en", "xx"])
def test_spacy_runs_the_built_in_rules_as_we_do(probe, build_dir, lang, tmp_path):
    command = [build_dir / "tests/bin/text_probe", "rules", lang]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, check=True)
    assert b"built-in" in done.stderr
    nlp = spacy.blank("xx")
    nlp.tokenizer.from_bytes(done.stdout)
    assert_same_words(probe, nlp, TRICKY + jumbles(nlp, 500), tmp_path)


@pytest.mark.parametrize("step", [41, pytest.param(1, marks=pytest.mark.full)])
def test_features_of_all_characters(probe, step, tmp_path):
    # Only characters that no version of Unicode since 3.2 has reclassified.
    old = unicodedata.ucd_3_2_0.category
    chars = [
        c
        for c in map(chr, range(1, 0x20000, step))
        if old(c) == unicodedata.category(c) not in ("Cn", "Cs", "Co", "Lm") and c != "ʕ"
    ]
    nlp = spacy.blank("xx")
    nlp.tokenizer = spacy.tokenizer.Tokenizer(nlp.vocab)
    assert_same_words(probe, nlp, [f"{c} A{c}Σ" for c in chars], tmp_path)


def raw_texts(data):
    """Of all corpora. Where a corpus has only words, they are joined by spaces."""
    for path in sorted(data.glob("*/*.csv")):
        with path.open(newline="") as file:
            yield from (row["text"] for row in csv.DictReader(file))
    for path in sorted(data.glob("*/*.jsonl")):
        yield from (json.loads(line)["text"] for line in path.read_bytes().splitlines())
    for path in sorted([*data.glob("*/*.conllu"), *data.glob("*/*.iob2")]):
        yield from re.findall(r"^# text = (.*)$", path.read_text(), re.MULTILINE)
    yield from (data / "tinyshakespeare/input.txt").read_text().split("\n\n")
    for pattern in ("**/*.tsv", "*/*.conll*", "*/*.annotated"):
        for path in sorted(set(data.glob(pattern)) - set(data.glob("*/*.conllu"))):
            for sentence in re.split(r"\n\s*\n", path.read_text()):
                yield " ".join(re.findall(r"^[^\t \n]+", sentence, re.MULTILINE))


@pytest.mark.parametrize("step", [100, pytest.param(1, marks=pytest.mark.full)])
def test_real_text(probe, english, shared, step, tmp_path):
    texts = list(raw_texts(shared / "data"))
    assert len(texts) > 80_000
    assert_same_words(probe, english, texts[::step], tmp_path)


def awkward_doc(vocab, rng):
    """Cut otherwise than the tokenizer would, with gaps in its annotation."""
    choices = ["New", "York", "can't", "a-b", "-", "U.S.", ".", "x y", "é", " ", "\n", "\u00a0"]
    size = rng.randrange(14)
    words = rng.choices(choices, k=size)
    spaces = None if rng.random() < 0.2 else [rng.random() < 0.7 for _ in words]
    extra = {}
    if (kind := rng.random()) < 0.4:
        extra = {"sent_starts": [i == 0 or rng.random() < 0.25 for i in range(size)]}
    elif kind < 0.7:
        heads = [min(size - 1, i + rng.choice([0, 1, 1, 2])) for i in range(size)]
        extra = {"heads": heads, "deps": ["dep"] * size}
    doc = Doc(vocab, words=words, spaces=spaces, **extra)
    if rng.random() < 0.9:
        entities, missing, blocked, start = [], [], [], 0
        while (end := start + rng.randint(1, 3)) <= size:
            group = rng.choices([entities, missing, blocked, []], [4, 1, 0.3, 4])[0]
            if not words[start].isspace():
                group.append(Span(doc, start, end, rng.choice(["A", "A", "ORG"])))
            start = end
        doc.set_ents(entities, missing=missing, blocked=blocked)
    return doc


@pytest.fixture(scope="module")
def awkward(english, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    rng = random.Random(1)
    for name in ("b.spacy", "a/z.spacy", "a.spacy", ".hidden/c.spacy"):
        (folder / name).parent.mkdir(exist_ok=True)
        DocBin(docs=[awkward_doc(english.vocab, rng) for _ in range(400)]).to_disk(folder / name)
    english.tokenizer.to_disk(folder / "tokenizer", exclude=["vocab"])
    return folder


def split(doc, max_length):
    if len(doc) < max_length or not doc.has_annotation("SENT_START") or len(list(doc.sents)) == 1:
        return [doc]
    return [sentence.as_doc() for sentence in doc.sents]


@pytest.mark.parametrize(
    ("max_length", "limit", "gold_preproc"), [(0, 0, 0), (6, 0, 0), (0, 50, 0), (6, 0, 1)]
)
def test_gold_tags_and_scores(probe, english, awkward, max_length, limit, gold_preproc):
    *docs, scores = probe("corpus", awkward, awkward, max_length, limit, gold_preproc)
    corpus = Corpus(awkward, limit=limit, gold_preproc=bool(gold_preproc))
    examples = list(corpus(english))[: limit or None]
    if max_length and not gold_preproc:
        # As spaCy splits them, but with nothing dropped.
        parts = [part for example in examples for part in split(example.reference, max_length)]
        examples = list(corpus.make_examples(english, parts))
    for found, example in zip(docs, examples, strict=True):
        doc = example.predicted
        assert found["orths"] == [token.orth for token in doc]
        entities, tags = example.get_aligned_ents_and_ner()
        # spaCy keeps an entity that starts on whitespace, and then fails in training.
        if not any(entity[0].is_space for entity in entities):
            assert found["tags"] == [tag or "-" for tag in tags], list(example.reference)
        doc.ents = [Span(doc, i, i + 1 + i % 2, "A") for i in range(0, len(doc) - 1, 5)]
    expected = get_ner_prf(examples)
    assert expected["ents_f"] > 0
    assert scores.pop("ents_per_type") == {
        label: pytest.approx(prf) for label, prf in expected.pop("ents_per_type").items()
    }
    assert scores == pytest.approx(expected)


def test_predict_reads_a_docbin_as_training_does(probe, english, awkward):
    found = [doc["words"] for doc in probe("words", awkward, awkward) if doc["words"]]
    assert found == [[t.text for t in example.predicted] for example in Corpus(awkward)(english)]
