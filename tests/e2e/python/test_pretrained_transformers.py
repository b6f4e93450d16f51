"""Real models from the Hugging Face Hub, beside PyTorch and spacy-transformers."""

import numpy
import pytest
from component_support import assert_same_predictions
from safetensors.numpy import load_file
from train_support import Peertrain, run, succeeded
from transformer_support import ner, transformer, write_transformer_config

pytestmark = pytest.mark.full
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
]
TEXTS = [
    "Oslo",
    "Naloxone reverses the antihypertensive effect of clonidine in São Tomé.",
    " ".join(f"The {n}th guest left at {n * 7} past nine," for n in range(12)),
]


def pretrained(name):
    try:
        return transformers.AutoModel.from_pretrained(name).eval()
    except OSError as error:
        pytest.skip(f"needs {name} from Hugging Face: {error}")


def distance(ours, theirs):
    return numpy.linalg.norm(ours - theirs) / numpy.linalg.norm(theirs)


@pytest.mark.parametrize("name", MODELS)
def test_hidden_states_and_gradients_are_pytorchs(name, build_dir, tmp_path):
    model = pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    hidden = model(**batch).last_hidden_state[batch.attention_mask.bool()]
    d_hidden = torch.randn(hidden.shape, generator=torch.Generator().manual_seed(0))
    hidden.backward(d_hidden)

    lines = (" ".join(map(str, ids)) + "\n" for ids in tokenizer(TEXTS).input_ids)
    (tmp_path / "ids").write_text("".join(lines))
    d_hidden.numpy().tofile(tmp_path / "d_hidden")
    succeeded(run([build_dir / "tests/bin/transformer_probe", name, tmp_path]))
    ours = numpy.fromfile(tmp_path / "hidden", "f").reshape(hidden.shape)
    distances = {"hidden": distance(ours, hidden.detach().numpy())}
    gradients = load_file(tmp_path / "gradients.safetensors")
    for key, parameter in model.named_parameters():
        if key.endswith(("key.bias", "k_lin.bias")):
            # A softmax ignores it, so on both sides its gradient is only rounding.
            query = key.replace("key.", "query.").replace("k_lin", "q_lin")
            assert numpy.linalg.norm(gradients[key]) < 1e-4 * numpy.linalg.norm(gradients[query])
        elif not key.startswith("pooler."):
            distances[key] = distance(gradients[key], parameter.grad.numpy())
    worst = max(distances, key=distances.get)
    print(f"{name}: hidden {distances['hidden']:.1e}, {worst} {distances[worst]:.1e}")
    assert len(distances) > 90 and distances[worst] < 1e-4


@pytest.mark.parametrize("name", MODELS[1:])
def test_spacy_predicts_as_peertrain_does(name, bin_dir, annotated, tmp_path):
    """On the first two layers, which is enough to compare pieces and their alignment."""
    pytest.importorskip("spacy_transformers")
    config = pretrained(name).config
    config.num_hidden_layers = 2
    transformers.AutoModel.from_pretrained(name, config=config).save_pretrained(tmp_path / "model")
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path / "model")
    components = {"transformer": transformer(tmp_path / "model"), "ner": ner()}
    job = Peertrain(bin_dir, annotated, tmp_path / "out")
    gentle = ("--training.optimizer.learn_rate.initial_rate", 5e-4, "--training.eval_frequency", 24)
    config = write_transformer_config(tmp_path / "config.cfg", components)
    assert job.train(*gentle, config=config)["best_score"] > 0.1
    assert_same_predictions(job, job.output / "model-best", annotated / "dev.spacy", tmp_path)
