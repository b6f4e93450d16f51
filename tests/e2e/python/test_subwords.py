"""The subword tokenizers give the ids and offsets of transformers' AutoTokenizer."""

import csv
import itertools
import json
import random
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

MINI = "sentence-transformers/all-MiniLM-L6-v2"
DISTIL = "distilbert/distilbert-base-uncased"
CASED = "google-bert/bert-base-cased"
ROBERTA = "FacebookAI/roberta-base"
FILES = ["config.json", "tokenizer*.json", "vocab.*", "merges.txt", "*_tokens*.json"]
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def model(transformers, tmp_path):
    """Copies a model's tokenizer, with or without tokenizer.json, and with more settings."""
    hub = pytest.importorskip("huggingface_hub")

    def copy(name, whole=True, **settings):
        try:
            source = hub.snapshot_download(name, allow_patterns=FILES)
        except OSError as error:
            pytest.skip(f"needs {name} from Hugging Face: {error}")
        folder = tmp_path / "model"
        folder.mkdir()
        for pattern in FILES:
            for path in Path(source).glob(pattern):
                if whole or path.name != "tokenizer.json":
                    shutil.copyfile(path, folder / path.name)
        edit(folder / "tokenizer_config.json", lambda config: config.update(settings))
        return folder

    return copy


def edit(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def in_bytes(text, ids, offsets):
    starts = range(len(text) + 1)
    if not text.isascii():
        starts = [0, *itertools.accumulate(len(c.encode()) for c in text)]
    pieces = zip(ids, offsets, strict=True)
    return [n for id_, (begin, end) in pieces for n in (id_, starts[begin], starts[end])]


@pytest.fixture
def differences(transformers, build_dir, tmp_path):
    """The texts that are split otherwise, each with our numbers and theirs."""

    def compare(folder, texts):
        (tmp_path / "texts").write_bytes(b"".join(text.encode() + b"\xff" for text in texts))
        kind = json.loads((folder / "config.json").read_bytes())["model_type"]
        command = [build_dir / "tests/bin/subword_probe", folder, kind, tmp_path / "texts"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        sizes, *lines = done.stdout.splitlines()
        assert len(lines) == len(texts)

        reference = transformers.AutoTokenizer.from_pretrained(folder)
        assert sizes == f"{max(reference.get_vocab().values()) + 1} {reference.model_max_length}"
        found, pieces = {}, 0
        for start in range(0, len(texts), 1000):
            batch = texts[start : start + 1000]
            split = reference(batch, return_offsets_mapping=True, verbose=False)
            for n, text in enumerate(batch):
                theirs = in_bytes(text, split["input_ids"][n], split["offset_mapping"][n])
                ours = list(map(int, lines[start + n].split()))
                pieces += len(theirs) // 3
                if ours != theirs:
                    found[text] = ours, theirs
        print(f"{len(texts)} texts, {pieces} pieces, {len(found)} differ; {done.stderr}", end="")
        return found

    return compare


def shortest(found):
    return [(ascii(text), *found[text]) for text in sorted(found, key=len)[:3]]


def texts_of(path):
    if path.suffix == ".spacy":
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab

        return [doc.text for doc in DocBin().from_disk(path).get_docs(Vocab())]
    content = path.read_text(encoding="utf-8")
    lines = content.split("\n")
    if path.suffix == ".jsonl":
        return [json.loads(line)["text"] for line in lines if line]
    if path.suffix == ".csv":
        return [row["text"] for row in csv.DictReader(content.splitlines(keepends=True))]
    if path.suffix in (".conllu", ".iob2"):
        return [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")]
    if path.name == "input.txt":
        return content.split("\n\n")
    # The others have a word and its labels on each line.
    sentences = (
        group for filled, group in itertools.groupby(map(str.split, lines), bool) if filled
    )
    return [" ".join(row[0] for row in rows) for rows in sentences]


@pytest.fixture(scope="module")
def corpora(transformers, shared):
    paths = sorted(path for path in (shared / "data").rglob("*") if path.is_file())
    data = [path for path in paths if path.stem not in ("LICENSE", "SOURCE")]
    return list(dict.fromkeys(text for path in data for text in texts_of(path)))


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        (MINI, True),
        (DISTIL, True),
        (CASED, True),
        (ROBERTA, True),
        (CASED, False),
        (ROBERTA, False),
    ],
)
def test_the_corpora_are_split_alike(corpora, model, differences, name, whole):
    assert shortest(differences(model(name, whole), corpora)) == []


@pytest.mark.parametrize("name", [DISTIL, CASED, ROBERTA])
def test_only_characters_that_unicode_has_added_or_changed_differ(model, differences, name):
    category = unicodedata.category
    chars = [c for c in map(chr, range(sys.maxunicode + 1)) if category(c) not in ("Cn", "Cs")]
    # Private use is half of them, and all alike.
    chars = [c for c in chars if category(c) != "Co" or ord(c) % 256 == 0]
    found = differences(model(name), [f"{c} a{c}b 1{c}{c}. {c}\u0301'{c}" for c in chars])
    # The library's BERT classes characters by Unicode 8. Python can only tell those of 3.2.
    stable = [
        text for text in found if unicodedata.ucd_3_2_0.category(text[0]) == category(text[0])
    ]
    assert shortest({text: found[text] for text in stable}) == []
    assert len(found) < len(chars) / 100


FRAGMENTS = [
    *" \t\n\r\0\x1c\x7f\x85\xa0\xad\u2028\u3000\u200b\u200d\ufeff\ufffd'.,#_$1²ⅧaAbsé中한İΣßǅĠ😀",
    # Marks that NFD reorders, of which the last three are not stripped.
    *"\u0301\u0323\u0344\u0f73\U0001d15e\U0001d165\U0001d16d\u302e",
    *[" ", " ", "  ", "'s", "'ll", "'RE", "the", " the", "Hello", "unaffable", "x" * 60, "##ing"],
    *["[MASK]", "[mask]", "[SEP]", "[UNK]", "<mask>", "<s>", "</s>", "<MASK>", "<e>", "<E>"],
    *["Left", "left", "Right", "right", "Word", "word", "Café", "cafe", "new york", "中文"],
]


@pytest.fixture(scope="module")
def awkward():
    choose = random.Random(0)
    mixed = ["".join(choose.choices(FRAGMENTS, k=choose.randint(1, 9))) for _ in range(10_000)]
    return ["", *mixed, "ab" * 50_000, " " * 100_000, "a" + "\u0301\u0323" * 10_000]


@pytest.mark.parametrize(
    ("name", "whole", "settings"),
    [
        (MINI, True, {}),
        (MINI, False, {"strip_accents": False, "tokenize_chinese_chars": False}),
        (MINI, True, {"do_lower_case": False, "split_special_tokens": True}),
        (DISTIL, False, {"tokenizer_class": "DistilBertTokenizerFast", "cls_token": "<e>"}),
        (CASED, True, {"strip_accents": True, "additional_special_tokens": ["<e>", "Word"]}),
        (CASED, True, GENERIC | {"do_lower_case": True}),
        (ROBERTA, True, {}),
        (ROBERTA, False, {}),
        (ROBERTA, True, {"add_prefix_space": True}),
        (ROBERTA, True, {"add_prefix_space": True, "trim_offsets": False}),
        (ROBERTA, True, GENERIC | {"add_prefix_space": True}),
    ],
)
def test_settings_apply_alike(model, differences, awkward, name, whole, settings):
    assert shortest(differences(model(name, whole, **settings), awkward)) == []


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("name", [DISTIL, ROBERTA])
def test_added_tokens_are_found_alike(transformers, model, differences, awkward, name, normalized):
    folder = model(name, add_prefix_space=normalized)
    flags = {"Left": "lstrip", "Right": "rstrip", "Word": "single_word", "<E>": "special"}
    flags |= dict.fromkeys(["Café", "new york", "中文"], "lstrip")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for content, flag in flags.items():
        token = transformers.AddedToken(content, normalized=normalized, **{flag: True})
        tokenizer.add_tokens(token)
    tokenizer.save_pretrained(folder)
    assert shortest(differences(folder, awkward)) == []


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("name", [DISTIL, ROBERTA])
def test_the_older_files_add_tokens_alike(model, differences, awkward, name, listed):
    decoder = {"60001": {"content": "Right", "rstrip": True}, "60000": {"content": "Word"}}
    folder = model(name, False, **({"added_tokens_decoder": decoder} if listed else {}))
    (folder / "added_tokens.json").write_text('{"Left": 60002, "<E>": 60001, "Café": 60000}')
    mask = {"content": "<mask>", "lstrip": True, "normalized": True}
    special = {"mask_token": mask, "additional_special_tokens": ["<E>", "Hello"]}
    (folder / "special_tokens_map.json").write_text(json.dumps(special))
    assert shortest(differences(folder, awkward)) == []


@pytest.mark.parametrize("unknown", [None, "<unk>"])
def test_bytes_without_a_token_are_treated_alike(model, differences, awkward, unknown):
    def remove_bytes(tokenizer):
        pairs = tokenizer["model"]
        pairs["unk_token"] = unknown
        lacking = set("Ãbĉ")
        pairs["vocab"] = {
            f"unused{n}" if lacking & set(token) else token: n
            for token, n in pairs["vocab"].items()
        }
        pairs["merges"] = [
            merge.split(" ") for merge in pairs["merges"] if not lacking & set(merge)
        ]

    folder = model(ROBERTA, **GENERIC)
    edit(folder / "tokenizer.json", remove_bytes)
    assert shortest(differences(folder, awkward)) == []
