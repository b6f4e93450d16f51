"""The examples, alone and under peertrain-launch, and the pages that quote them."""

import csv
import itertools
import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def attempt(bin_dir):
    def attempt(example, *arguments, workers=1):
        launch = [bin_dir / "peertrain-launch", "--workers", workers, "--"] if workers > 1 else []
        command = list(map(str, [*launch, bin_dir / example, *arguments]))
        return subprocess.run(command, capture_output=True, text=True, timeout=600)

    return attempt


@pytest.fixture(scope="module")
def run(attempt):
    def run(*arguments, **options):
        done = attempt(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def figures(name, output):
    return [float(figure) for figure in re.findall(rf"{name} (\S+)", output)]


def words_of(text):
    return re.findall("[a-z0-9\\xc0-\\u1fff\\u3000-\\U0010ffff]+", text.encode().lower().decode())


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("example", ["minimal", "own_loop", "peer_proxy"])
def test_the_small_examples_find_the_line(run, example, workers):
    output = run(example, workers=workers)
    line = re.search(r"y = (\S+)x \+ (\S+)", output)
    assert [float(line[1]), float(line[2])] == pytest.approx([3, 2], abs=0.05)
    if example == "own_loop":
        assert f"points in {600 if workers == 1 else 900} batches" in output


def test_the_survivor_reads_each_line_once_though_a_worker_is_killed(launcher, bin_dir, tmp_path):
    # Rank 1 dies half a second into the job, and its replacement lives.
    script = """
        if [ $PEERTRAIN_RANK = 1 ] && [ -z "$PEERTRAIN_ARRIVAL" ]; then
            (until ls "$1"/*.* >/dev/null 2>&1; do sleep 0.01; done; sleep 0.5; kill -9 $$) &
        fi
        exec "$0" "$1"
    """
    done = launcher.run("--workers", 2, "--", "sh", "-c", script, bin_dir / "survivor", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "rank 1 was lost" in done.stderr
    assert "1200 lines" in done.stdout
    line = re.search(r"y = (\S+)x \+ (\S+)", done.stdout)
    assert [float(line[1]), float(line[2])] == pytest.approx([3, 2], abs=0.05)


@pytest.mark.parametrize(
    "command",
    [
        "minimal -x",
        "own_loop -x",
        "survivor -x",
        "peer_proxy -x",
        "text_classifier a b -x",
        "word2vec a -x",
    ],
)
def test_no_example_ignores_a_flag(attempt, command):
    done = attempt(*command.split())
    assert done.returncode != 0
    assert re.match("error: (usage: |.* takes no arguments)", done.stderr)


def test_the_minimal_example_is_under_60_lines():
    assert len((ROOT / "examples/minimal.cc").read_text().splitlines()) < 60


def test_all_code_in_the_tutorial_is_quoted_from_the_examples():
    def unindent(code):
        return re.sub(r"^ +", "", code, flags=re.MULTILINE)

    sources = [unindent(path.read_text()) for path in (ROOT / "examples").glob("*.cc")]
    blocks = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        assert any(unindent(block) in source for source in sources), block


def test_the_reference_has_every_public_type_and_function():
    documented = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    for header in (ROOT / "lib/include/peertrain").glob("*.h"):
        code = re.sub(r"//.*|^ private:\n(.*\n)*?^};", "", header.read_text(), flags=re.MULTILINE)
        types = re.findall(r"(?:class|struct) (?:PEERTRAIN_EXPORT )?(\w+) {", code)
        functions = re.findall(r"[\w>&](?<!return) ([A-Z][a-z]\w+)\(", code)
        assert set(types + functions) - documented == set(), header.name


# The text classifier


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def labelled_rows(count, seed):
    """Each text has one word of its category's, among words that say nothing."""
    rng = random.Random(seed)
    rows = [("text", "category")]
    for _ in range(count):
        label = rng.randrange(4)
        words = [f"Cue{label}x{rng.randrange(5)}", *(f"всё{rng.randrange(30)}" for _ in range(4))]
        rows.append(
            (rng.choice([" ", ", ", '" ', "\n", "’", "£"]).join(rng.sample(words, 5)), f"c{label}")
        )
    return rows


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    train = write_csv(folder / "train.csv", labelled_rows(600, seed=0))
    return train, write_csv(folder / "test.csv", labelled_rows(200, seed=1))


def accuracy_in_numpy(model, train_path, test_path):
    def read(path):
        with path.open(newline="", encoding="utf-8") as file:
            return [(words_of(row["text"]), row["category"]) for row in csv.DictReader(file)]

    train, tensors = read(train_path), load_file(model)
    vocabulary = sorted({word for words, _ in train for word in words})
    embed = dict(zip(vocabulary, tensors["embed.weight"], strict=True))
    labels = sorted({label for _, label in train})

    def predict(words):
        zero = np.zeros(tensors["embed.weight"].shape[1])
        hidden = np.maximum(sum((embed.get(word, zero) for word in words), zero), 0)
        return labels[np.argmax(tensors["output.weight"] @ hidden + tensors["output.bias"])]

    return np.mean([predict(words) == label for words, label in read(test_path)])


def check_classifier(run, train, test, folder, least):
    alone, launched = folder / "alone.safetensors", folder / "launched.safetensors"
    accuracies = figures("accuracy", run("text_classifier", train, test, alone))
    assert accuracies[-1] > least
    assert accuracy_in_numpy(alone, train, test) == pytest.approx(accuracies[-1], abs=1e-3)
    output = run("text_classifier", train, test, launched, workers=2)
    assert figures("accuracy", output) == accuracies
    assert launched.read_bytes() == alone.read_bytes()


def test_the_classifier_learns_the_same_alone_and_on_two_workers(run, texts, tmp_path):
    check_classifier(run, *texts, tmp_path, least=0.97)


def test_the_classifier_learns_banking77(run, shared, tmp_path):
    folder = shared / "data/banking77"
    check_classifier(run, folder / "train.csv", folder / "test.csv", tmp_path, least=0.9)


def test_the_classifier_starts_from_files_that_python_wrote(run, attempt, texts, tmp_path):
    out, start = tmp_path / "out", tmp_path / "start"

    def trained_from(*start, workers=1):
        run("text_classifier", *texts, out, *start, workers=workers)
        return out.read_bytes()

    from_scratch = trained_from()
    # Sixty-fourths of this size are exact in every type.
    tensors = {name: np.round(values * 64) / 64 for name, values in load_file(out).items()}
    save_file(tensors, start, metadata={"format": "pt"})
    expected = trained_from(start)
    assert expected != from_scratch

    stored = {
        "embed.weight": ("float16", tensors["embed.weight"].astype("<f2")),
        "output.weight": ("bfloat16", (tensors["output.weight"].view("<u4") >> 16).astype("<u2")),
        "output.bias": ("float64", tensors["output.bias"].astype("<f8")),
    }
    specs = {
        name: safetensors.TensorSpec(
            dtype=dtype, shape=array.shape, data_ptr=array.ctypes.data, data_len=array.nbytes
        )
        for name, (dtype, array) in stored.items()
    }
    start.write_bytes(safetensors.serialize(specs))
    assert trained_from(start, workers=2) == expected

    save_file(tensors | {"output.bias": np.zeros(5, "f4")}, start)
    refused = attempt("text_classifier", *texts, out, start)
    assert refused.returncode == 2
    assert "has shape [5], but the model has output/bias of shape [4]" in refused.stderr


def test_python_reads_the_first_format():
    with safetensors.safe_open(ROOT / "tests/data/format-1.safetensors", "numpy") as file:
        assert file.metadata() == {"peertrain_format": "1"}
        assert file.get_tensor("dense.weight").tolist() == [[1, 2, 3], [4, 5, 6]]
        assert file.get_tensor('naïve "layer"\n.b').tolist() == [-1, -2]


def test_the_classifier_reads_a_csv_as_a_spreadsheet_saves_it(run, texts, tmp_path):
    rows = [(7, f" {label} ", text) for text, label in labelled_rows(600, seed=0)[1:]]
    rows = [("Id", "Category", "Text"), *rows, ("", "", "")]
    other = write_csv(tmp_path / "other.csv", rows, quoting=csv.QUOTE_ALL)
    other.write_bytes(b"\xef\xbb\xbf" + other.read_bytes())
    run("text_classifier", *texts, tmp_path / "a")
    run("text_classifier", other, texts[1], tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"", ": needs a header and at least one example"),
        (b"text;category\na;c0\n", ":1: the header must name one column text and one category"),
        (b'text,category\n"a\nb",c0\nc, d,c0\n', ":4: has 3 fields, but the header has 2"),
        (b'text,category\n"a,c0\nb,c0\n', ":2: a quote is never closed"),
        (b'text,category\n"a"b,c0\n', ":2: expected a comma after a quoted field"),
        (b"text,category\na,\n", ":2: has no category"),
        (b"text,category\na,c9\n", ":2: the category c9 is not in "),
        ("text,category\na,c0\n".encode("utf-16"), ": is binary or UTF-16"),
    ],
)
def test_the_classifier_names_the_fault_in_a_csv(attempt, texts, tmp_path, content, error):
    (tmp_path / "bad.csv").write_bytes(content)
    done = attempt("text_classifier", texts[0], tmp_path / "bad.csv", tmp_path / "out")
    assert done.returncode == 2
    assert f"bad.csv{error}" in done.stderr


# word2vec


def read_vectors(path):
    header, *lines = path.read_text().splitlines()
    vectors = {word: np.array(values, float) for word, *values in map(str.split, lines)}
    assert header == f"{len(lines)} {len(next(iter(vectors.values())))}"
    return vectors


def separation(vectors, groups):
    """How often two words of one group are closer than two of different groups; 0.5 by chance."""
    unit = {word: vector / np.linalg.norm(vector) for word, vector in vectors.items()}
    words = [(word, number) for number, group in enumerate(groups) for word in group]
    within, across = [], []
    for (a, group_a), (b, group_b) in itertools.combinations(words, 2):
        (within if group_a == group_b else across).append(unit[a] @ unit[b])
    return np.mean(np.greater.outer(within, across))


@pytest.mark.parametrize("workers", [1, 3])
def test_word2vec_finds_planted_topics(run, tmp_path, workers):
    rng = random.Random(0)
    topics = [[f"t{topic}w{word}" for word in range(20)] for topic in range(8)]
    text = "\n".join(" ".join(rng.choices(rng.choice(topics), k=40)) for _ in range(300)) + " rare"
    (tmp_path / "corpus").write_text(text)
    run("word2vec", tmp_path / "corpus", tmp_path / "vectors", workers=workers)
    vectors = read_vectors(tmp_path / "vectors")
    counts = Counter(text.split())
    assert list(vectors) == sorted(set(counts) - {"rare"}, key=lambda word: (-counts[word], word))
    assert separation(vectors, topics) > 0.99


# Model-labelled, before any vectors were trained.
SHAKESPEARE_GROUPS = [
    "father mother son daughter brother sister wife husband uncle",
    "two three four five six ten twenty hundred thousand",
    "eyes hands lips cheeks face tongue head breast arms",
    "gloucester buckingham clarence hastings warwick york northumberland norfolk",
    "shall will would should must may might can could",
    "thou thee thy thine thyself art hast dost wilt",
    "day night morrow hour morning",
]


@pytest.mark.parametrize("workers", [pytest.param(1, marks=pytest.mark.full), 2])
def test_word2vec_puts_shakespeares_related_words_together(run, shared, tmp_path, workers):
    corpus = shared / "data/tinyshakespeare/input.txt"
    losses = figures("loss", run("word2vec", corpus, tmp_path / "vectors", workers=workers))
    assert losses == sorted(losses, reverse=True) and len(losses) == 5
    score = separation(read_vectors(tmp_path / "vectors"), map(str.split, SHAKESPEARE_GROUPS))
    print(f"separation {score:.3f}")
    assert score > 0.9


@pytest.mark.parametrize(
    ("corpus", "vectors", "error"),
    [
        ("none", "vectors", "none: No such file"),
        (".", "vectors", "is not a regular file"),
        ("short", "vectors", "short: needs two words"),
        ("long", "long", "long: is both an input and the output"),
        ("long", "no/vectors", "no/vectors: No such file"),
    ],
)
def test_word2vec_names_a_bad_file(attempt, tmp_path, corpus, vectors, error):
    (tmp_path / "short").write_text("to be or not to be")
    (tmp_path / "long").write_text("to be or not to be " * 100)
    done = attempt("word2vec", tmp_path / corpus, tmp_path / vectors)
    assert done.returncode == 2
    assert error in done.stderr
