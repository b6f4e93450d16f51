"""Given to `spacy train --code`: picks Thinc's GEMM, and counts words and training time.

A step is timed from one call of nlp.update to the next, so it includes the optimizer. Steps with an
evaluation in them, and so with a save, are left out, and their words too.
"""

import atexit
import json
import os
import resource
import time
from pathlib import Path
from typing import Any

from spacy.language import Language
from thinc.api import NumpyOps, set_current_ops

totals: dict[str, float] = dict.fromkeys(
    ["words", "timed_words", "timed_seconds", "evaluations", "best_score"], 0
)
# The start and the words of the step under way, if it is being timed.
open_step: list[tuple[float, int]] = []
# When each evaluation ended, and its score.
curve: list[tuple[float, float]] = []
plain_update = Language.update
plain_evaluate = Language.evaluate


def update(nlp: Language, examples: list[Any], *args: Any, **options: Any) -> Any:
    now = time.perf_counter()
    if open_step:
        started, words = open_step.pop()
        totals["timed_words"] += words
        totals["timed_seconds"] += now - started
    else:
        totals.setdefault("first_batch_at", time.time())
    words = sum(len(example) for example in examples)
    totals["words"] += words
    open_step.append((now, words))
    return plain_update(nlp, examples, *args, **options)


def evaluate(nlp: Language, *args: Any, **options: Any) -> Any:
    open_step.clear()
    scores = plain_evaluate(nlp, *args, **options)
    totals["evaluations"] += 1
    weights = nlp.config["training"]["score_weights"].items()
    score = sum(weight * (scores.get(name) or 0) for name, weight in weights if weight)
    totals["best_score"] = max(totals["best_score"], score)
    curve.append((time.time(), score))
    return scores


def report() -> None:
    totals["peak_rss_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    Path(os.environ["METER_REPORT"]).write_text(json.dumps({**totals, "curve": curve}))


if os.environ["METER_GEMM"] == "openblas":
    set_current_ops(NumpyOps(use_blis=False))
setattr(Language, "update", update)  # noqa: B010
setattr(Language, "evaluate", evaluate)  # noqa: B010
atexit.register(report)
