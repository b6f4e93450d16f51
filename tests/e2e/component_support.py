"""Synthetic documents with every kind of annotation, and small configs for them."""

import json
from pathlib import Path
from typing import Any

import numpy
import spacy
from spacy.tokens import DocBin
from spacy.training import Corpus
from train_support import Peertrain, succeeded

WIDTH = 24
ODD_TEXTS = [" ", "Oslo", "  São Tomé 👩\n\ncan't (U.S.) pay €5 to Ada Quill\t"]


def annotate(source: Path, target: Path, limit: int) -> Path:
    """Adds to the sample what follows from each word's form and each document's first entity."""
    docs = list(DocBin().from_disk(source).get_docs(spacy.blank("en").vocab))[:limit]
    for doc in docs:
        for word in doc:
            after_stop = word.i == 0 or doc[word.i - 1].text in ".!?"
            word.is_sent_start = after_stop and word.ent_iob_ != "I"
            word.pos_ = "PUNCT" if word.is_punct else "PROPN" if word.ent_type else "NOUN"
            word.tag_ = f"T{min(len(word), 5)}" if word.i % 11 != 10 else ""
            word.set_morph("Case=Up|Size=Big" if word.is_title else "Size=Small" * word.is_stop)
        first = doc.ents[0].label_ if doc.ents else ""
        kind = ("one", "two", "three")[sum(first.encode()) % 3]
        doc.cats = {name: float(name == kind) for name in ("one", "two", "three")}
    DocBin(docs=docs).to_disk(target)
    return target


def write_vectors(corpus: Path, target: Path, width: int = 12) -> Path:
    """A pipeline with random vectors for four in five of the corpus's words."""
    nlp = spacy.blank("en")
    words = sorted({w.text for doc in DocBin().from_disk(corpus).get_docs(nlp.vocab) for w in doc})
    generator = numpy.random.default_rng(0)
    kept = [word for number, word in enumerate(words) if number % 5]
    values = generator.normal(size=(len(kept), width)).astype("f")
    nlp.vocab.vectors = spacy.vectors.Vectors(strings=nlp.vocab.strings, data=values, keys=kept)
    nlp.to_disk(target)
    return target


def arch(name: str, **settings: Any) -> dict[str, Any]:
    return {"@architectures": f"spacy.{name}", **settings}


def encoder(version: int = 2, vectors: bool = False, depth: int = 2) -> dict[str, Any]:
    embed = {"attrs": ["NORM", "SHAPE"], "rows": [500, 50], "include_static_vectors": vectors}
    encode = {"depth": depth, "window_size": 1, "maxout_pieces": 2}
    return arch(
        f"Tok2Vec.v{version}",
        embed=arch(f"MultiHashEmbed.v{version}", width=WIDTH, **embed),
        encode=arch(f"MaxoutWindowEncoder.v{version}", width=WIDTH, **encode),
    )


def hash_embed_cnn(version: int, **settings: Any) -> dict[str, Any]:
    sizes = {"width": WIDTH, "depth": 1, "embed_size": 301, "window_size": 1, "maxout_pieces": 2}
    flags = {"subword_features": True, "pretrained_vectors": None}
    return arch(f"HashEmbedCNN.v{version}", **{**sizes, **flags, **settings})


def bow(version: int, exclusive: bool, **settings: Any) -> dict[str, Any]:
    usual = {"exclusive_classes": exclusive, "ngram_size": 2, "no_output_layer": False}
    return arch(f"TextCatBOW.v{version}", **{**usual, **settings})


LISTENER = arch("Tok2VecListener.v1", width=WIDTH, upstream="*")


def tagger(tok2vec: dict[str, Any] = LISTENER, version: int = 2) -> dict[str, Any]:
    return arch(f"Tagger.v{version}", tok2vec=tok2vec)


def recognizer(tok2vec: dict[str, Any] = LISTENER, **settings: Any) -> dict[str, Any]:
    return arch("TransitionBasedParser.v2", tok2vec=tok2vec, hidden_width=16, **settings)


def write_config(path: Path, components: dict[str, Any], **sections: Any) -> Path:
    """A component is given by its model, under its factory's name, or by its whole section."""
    config = {
        "nlp": {"lang": "en", "pipeline": list(components), **sections.pop("nlp", {})},
        "components": {
            name: {"factory": name, "model": value} if "@architectures" in value else value
            for name, value in components.items()
        },
        **sections,
    }
    spacy.util.Config(config).to_disk(path)
    return path


def in_spacy(config: Path, **overrides: Any) -> spacy.Language:
    """The pipeline as `spacy train` would start it."""
    filled = spacy.util.load_config(spacy.language.DEFAULT_CONFIG_PATH).merge(
        spacy.util.load_config(config)
    )
    filled["paths"].update({key: str(value) for key, value in overrides.items()})
    return spacy.training.initialize.init_nlp(filled)


def annotation(doc: spacy.tokens.Doc) -> list[Any]:
    return [(w.tag_, w.pos_, str(w.morph), w.sent_start, w.ent_iob_, w.ent_type_) for w in doc]


def assert_same_predictions(peertrain: Peertrain, model: Path, dev: Path, folder: Path) -> None:
    nlp = spacy.load(model)
    texts = [doc.text for doc in DocBin().from_disk(dev).get_docs(nlp.vocab)] + ODD_TEXTS
    texts.append(" ".join(texts[:60]))
    (folder / "in.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    succeeded(peertrain.run("predict", model, folder / "in.jsonl", "-o", folder / "out.spacy"))
    ours = list(DocBin().from_disk(folder / "out.spacy").get_docs(nlp.vocab))
    theirs = list(nlp.pipe(texts))
    # A near tie may be rounded either way.
    assert sum(annotation(a) != annotation(b) for a, b in zip(ours, theirs, strict=True)) <= 1
    for a, b in zip(ours, theirs, strict=True):
        assert a.cats.keys() == b.cats.keys()
        numpy.testing.assert_allclose([a.cats[k] for k in b.cats], [*b.cats.values()], 1e-3, 1e-4)


def flattened(scores: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in scores.items():
        is_table = isinstance(value, dict)
        flat.update(flattened(value, f"{prefix}{key}.") if is_table else {prefix + key: value})
    return flat


def spacy_scores(model: Path, dev: Path) -> dict[str, Any]:
    nlp = spacy.load(model)
    scores = flattened(nlp.evaluate(list(Corpus(dev)(nlp))))
    return {k: v for k, v in scores.items() if k != "speed" and not k.startswith("token_")}


def weights(nlp: spacy.Language, name: str) -> list[Any]:
    nodes = nlp.get_pipe(name).model.walk()
    return [node.get_param(key) for node in nodes for key in node.param_names]
