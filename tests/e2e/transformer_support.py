"""Tiny transformers with random weights, and configs for them. Nothing here needs PyTorch."""

import json
import string
from pathlib import Path
from typing import Any

import numpy
from component_support import arch, bow, recognizer, write_config
from safetensors.numpy import load_file, save_file

LETTERS = string.ascii_lowercase + string.digits + string.punctuation
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *("##" + c for c in LETTERS)]
SPANS = {"@span_getters": "spacy-transformers.strided_spans.v1", "window": 12, "stride": 9}


def write_bert(folder: Path, width: int = 16, depth: int = 2, positions: int = 128) -> Path:
    """A Hugging Face folder, whose pieces are single characters."""
    folder.mkdir(parents=True)
    sizes = {"vocab_size": len(PIECES), "max_position_embeddings": positions, "hidden_size": width}
    sizes |= {"num_hidden_layers": depth, "num_attention_heads": 2, "intermediate_size": 2 * width}
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **sizes}))
    (folder / "vocab.txt").write_text("\n".join(PIECES) + "\n")

    tables = {"word": len(PIECES), "position": positions, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (n, width) for name, n in tables.items()}
    dense = {f"attention.self.{name}": (width, width) for name in ("query", "key", "value")}
    dense |= {"attention.output.dense": (width, width), "intermediate.dense": (2 * width, width)}
    dense |= {"output.dense": (width, 2 * width)}
    dense |= {"attention.output.LayerNorm": (width,), "output.LayerNorm": (width,)}
    layers = {f"encoder.layer.{i}.{name}": s for i in range(depth) for name, s in dense.items()}
    for name, shape in (layers | {"embeddings.LayerNorm": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = numpy.random.default_rng(0)
    tensors = {
        name: generator.normal(name.endswith("LayerNorm.weight"), 0.1, shape).astype("f")
        for name, shape in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors")
    return folder


def edit_config(folder: Path, **changes: Any) -> None:
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def encoder_weights(folder: Path) -> dict[str, Any]:
    return load_file(folder / "model.safetensors")


def listener(pooling: str = "mean", **settings: Any) -> dict[str, Any]:
    name = "spacy-transformers.TransformerListener.v1"
    return {"@architectures": name, "pooling": {"@layers": f"reduce_{pooling}.v1"}, **settings}


def transformer(name: object, version: int = 3, **settings: Any) -> dict[str, Any]:
    architecture = f"spacy-transformers.TransformerModel.v{version}"
    return {"@architectures": architecture, "name": str(name), "get_spans": SPANS, **settings}


def ner(tok2vec: dict[str, Any] | None = None) -> dict[str, Any]:
    settings = {"state_type": "ner", "extra_state_tokens": False, "maxout_pieces": 2}
    return recognizer(tok2vec or listener(), use_upper=False, **settings)


def textcat(tok2vec: dict[str, Any] | None = None) -> dict[str, Any]:
    return arch("TextCatCNN.v2", exclusive_classes=True, tok2vec=tok2vec or listener())


def ensemble() -> dict[str, Any]:
    return arch("TextCatEnsemble.v2", linear_model=bow(3, True, length=1024), tok2vec=listener())


def write_transformer_config(path: Path, components: dict[str, Any], **training: Any) -> Path:
    """With the batcher and the schedule that `spacy init config --gpu` writes, made small."""
    batcher = {"@batchers": "spacy.batch_by_padded.v1", "discard_oversize": True}
    rate = {"@schedules": "warmup_linear.v1", "warmup_steps": 4, "total_steps": 400}
    training = {
        "accumulate_gradient": 2,
        "batcher": batcher | {"size": 200, "buffer": 16},
        "optimizer": {"@optimizers": "Adam.v1", "learn_rate": rate | {"initial_rate": 0.01}},
        **training,
    }
    return write_config(path, components, training=training)
