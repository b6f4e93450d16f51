"""Over the proxy: a parser, a user's component, a transformer."""

import hashlib
import json
import subprocess
import sys

import pytest
import spacy
from command_support import CODE, metrics, small_config, spacy_command, summary
from component_support import arch, tagger, write_config
from peertrain import spawn
from spacy.training import Corpus
from train_support import succeeded

pytestmark = pytest.mark.full

NUMPY_GEMM = "import thinc.api as api; api.set_current_ops(api.NumpyOps(use_blis=False))"
SIX_EPOCHS = ["--training.max_epochs", 6, "--training.max_steps", 0, "--training.patience", 0]


@pytest.fixture(scope="module")
def atis(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("atis")
    for part in "train", "dev":
        source = shared / f"data/ud_en_atis/en_atis-ud-{part}.conllu"
        succeeded(spacy_command("convert", source, folder, "--n-sents", 10))
        (folder / f"en_atis-ud-{part}.spacy").rename(folder / f"{part}.spacy")
    return folder


def beside_spacy(config, atis, folder, *flags):
    """Plain spaCy's scores of both best models, and what peertrain said."""
    flags += ("--paths.train", atis / "train.spacy", "--paths.dev", atis / "dev.spacy", *SIX_EPOCHS)
    code = flags[:2] if flags[0] == "-c" else []
    # Where BLIS does not know the CPU, this spares minutes.
    (folder / "fast.py").write_text(NUMPY_GEMM)
    fast = [] if code else ["-c", folder / "fast.py"]
    succeeded(spacy_command("train", config, "-o", folder / "theirs", *flags, *fast))
    done = spacy_command("peertrain", "train", config, "-w", 2, "-o", folder / "ours", *flags)
    succeeded(done)
    scores = []
    for side in "theirs", "ours":
        words = [folder / side / "model-best", atis / "dev.spacy", "-o", folder / "scores.json"]
        succeeded(spacy_command("evaluate", *words, *code, env={"PYTHONPATH": ""}))
        scores.append(json.loads((folder / "scores.json").read_text()))
    return *scores, done.stdout


def test_a_tagger_and_a_parser_score_as_under_spacy_train(atis, tmp_path):
    config = tmp_path / "config.cfg"
    succeeded(spacy_command("init", "config", config, "--pipeline", "tagger,parser"))
    theirs, ours, said = beside_spacy(config, atis, tmp_path)
    assert "Engine: proxy" in said and "parser" in said.splitlines()[0]
    for name in "tag_acc", "dep_uas", "dep_las":
        print(f"{name}: spaCy {100 * theirs[name]:.2f}, peertrain {100 * ours[name]:.2f}")
    assert all(ours[name] > theirs[name] - 0.01 for name in ("tag_acc", "dep_uas", "dep_las"))


def test_a_component_from_code_scores_as_under_spacy_train(atis, tmp_path):
    (tmp_path / "code.py").write_text(CODE)
    own = {"own": {"factory": "lengths", "model": tagger()}}
    config = small_config(tmp_path, atis, own, eval_frequency=200)
    succeeded(spacy_command("init", "fill-config", config, config, "-c", tmp_path / "code.py"))
    _, _, said = beside_spacy(config, atis, tmp_path, "-c", tmp_path / "code.py")
    metas = [tmp_path / side / "model-best/meta.json" for side in ("theirs", "ours")]
    theirs, ours = (json.loads(meta.read_text())["performance"]["own_acc"] for meta in metas)
    print(f"own_acc: spaCy {100 * theirs:.2f}, peertrain {100 * ours:.2f}")
    assert "Engine: proxy" in said and ours > theirs - 0.01 > 0.8


# A tiny BERT with random weights, so that nothing is downloaded.
MAKE_BERT = """
import string, sys, transformers
letters = string.ascii_lowercase + string.digits + string.punctuation
words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *("##" + c for c in letters)]
transformers.BertTokenizer({w: n for n, w in enumerate(words)}).save_pretrained(sys.argv[1])
sizes = dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
config = transformers.BertConfig(vocab_size=len(words), **sizes)
transformers.BertModel(config).save_pretrained(sys.argv[1])
"""


@pytest.fixture(scope="module")
def transformer_config(annotated, tmp_path_factory):
    pytest.importorskip("spacy_transformers")
    folder = tmp_path_factory.mktemp("transformer")
    subprocess.run([sys.executable, "-c", MAKE_BERT, folder / "bert"], check=True)
    spans = {"@span_getters": "spacy-transformers.strided_spans.v1", "window": 32, "stride": 24}
    model = {"@architectures": "spacy-transformers.TransformerModel.v3", "get_spans": spans}
    listener = {
        "@architectures": "spacy-transformers.TransformerListener.v1",
        "pooling": {"@layers": "reduce_mean.v1"},
    }
    components = {
        "transformer": model | {"name": str(folder / "bert")},
        "tagger": arch("Tagger.v2", tok2vec=listener),
    }
    paths = {part: str(annotated / f"{part}.spacy") for part in ("train", "dev")}
    training = {"max_steps": 120, "eval_frequency": 60, "accumulate_gradient": 2}
    return write_config(folder / "config.cfg", components, paths=paths, training=training)


def digests(nlp):
    module = nlp.get_pipe("transformer").model.transformer
    found = {name: values.numpy() for name, values in module.state_dict().items()}
    found["tagger"] = nlp.get_pipe("tagger").model.get_ref("softmax").get_param("W")
    return {name: hashlib.sha256(values.tobytes()).hexdigest() for name, values in found.items()}


def train_transformer(config, data):
    from component_support import in_spacy
    from peertrain.thinc import Proxy

    nlp = in_spacy(config)
    before, optimizer = digests(nlp), nlp.create_optimizer()
    with Proxy(nlp, optimizer, batches_per_update=2) as proxy:
        for batch in proxy.batches(spacy.util.minibatch(Corpus(data, limit=40)(nlp), 2)):
            nlp.update(batch, sgd=optimizer, drop=0.1)
        seen = digests(nlp)
    assert digests(nlp) == seen
    return seen, [name for name in seen if seen[name] == before[name]]


def test_a_transformers_weights_are_equal_on_both_workers(transformer_config, annotated):
    arguments = [transformer_config, annotated / "train.spacy"]
    (first, unchanged), (second, _) = spawn(train_transformer, 2, arguments, threads=1)
    assert first == second and len(first) > 30
    # spaCy does not use the pooler.
    assert unchanged == ["pooler.dense.weight", "pooler.dense.bias"]
    assert spawn(train_transformer, 1, arguments, threads=1)[0][0] == first


@pytest.mark.parametrize(("engine", "used"), [("proxy", "proxy"), ("auto", "native")])
def test_the_command_trains_and_saves_a_transformer(
    transformer_config, annotated, tmp_path, engine, used
):
    flags = ["-w", 2, "-o", tmp_path, "--engine", engine]
    done = spacy_command("peertrain", "train", transformer_config, *flags)
    assert f"Engine: {used}" in succeeded(done).stdout and "multiplied" not in done.stdout
    first, last = metrics(tmp_path)
    assert last["loss"] < first["loss"]
    nlp = spacy.load(tmp_path / "model-best")
    score = nlp.evaluate(Corpus(annotated / "dev.spacy")(nlp))["tag_acc"]
    assert score == pytest.approx(summary(tmp_path)["best_score"], abs=0.002)
