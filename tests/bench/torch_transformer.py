"""PyTorch's side of the transformer benchmark.

Usage: torch_transformer.py MODEL CORPUS DOCUMENTS DOCUMENTS_PER_STEP ARITHMETIC

Its spans are tokenized ahead, and its head is one linear layer. A step is one padded pass, which
was faster than several of like lengths. The first epoch is not timed.
"""

import json
import os
import sys
import time
from typing import Any

import spacy
import torch
import transformers
from spacy.training import Corpus
from spacy_transformers.span_getters import get_strided_spans
from torch.nn.attention import SDPBackend, sdpa_kernel

LABELS = 10


def linear_in_onednn(layer: Any, x: Any) -> Any:
    """MKL, the default, can be half as fast on a processor that is not Intel's."""
    rows = x.reshape(-1, x.shape[-1]).to_mkldnn()
    y = torch.nn.functional.linear(rows, layer.weight, layer.bias)
    return y.to_dense().reshape(*x.shape[:-1], -1)


def batch_of(docs: list[Any], tokenizer: Any) -> Any:
    texts = [span.text for spans in get_strided_spans(docs, 128, 96) for span in spans]
    return tokenizer(texts, padding=True, return_tensors="pt")


def main() -> None:
    name, corpus, arithmetic = sys.argv[1], sys.argv[2], sys.argv[5]
    count, per_step = map(int, sys.argv[3:5])
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.set_flush_denormal(True)
    if arithmetic == "onednn":
        torch.nn.Linear.forward = linear_in_onednn
    docs = [example.predicted for example in Corpus(corpus, limit=count)(spacy.blank("en"))]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    steps = [batch_of(docs[i : i + per_step], tokenizer) for i in range(0, count, per_step)]
    # The CPU's fused attention has no dropout.
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        name, num_labels=LABELS, attention_probs_dropout_prob=0.0, attn_implementation="sdpa"
    ).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def time_epoch() -> float:
        began = time.perf_counter()
        for batch in steps:
            with torch.autocast("cpu", torch.bfloat16, enabled=arithmetic == "bf16"):
                loss = model(**batch, labels=batch.input_ids % LABELS).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return time.perf_counter() - began

    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        time_epoch()
        seconds = time_epoch()
    tokens = sum(int(batch.attention_mask.sum()) for batch in steps)
    print(json.dumps({"seconds": seconds, "tokens": tokens, "words": sum(map(len, docs))}))


if __name__ == "__main__":
    main()
