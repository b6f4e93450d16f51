"""`spacy peertrain train`, `pretrain` and `parse`."""

import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from peertrain import _failures, _programs
from peertrain._launch import run, spawned
from peertrain._launch.plan import Place, Plan, as_flags, flag_of
from peertrain._launch.storage import is_url, local_folder
from peertrain.errors import BadInputError, Error, Stopped
from peertrain.launching import native_plan, override_flags, start_of
from peertrain.options import placement
from peertrain.spacy import _engine, _parsing, _pretraining, _training
from peertrain.spacy._flags import Request, parse_flags
from peertrain.spacy._setup import Job

# Where one of these is set, a launcher or a scheduler has started this process as a worker.
RANK_VARIABLES = ["PEERTRAIN_RANK", "OMPI_COMM_WORLD_RANK", "TORCHELASTIC_RUN_ID", "SLURM_STEP_ID"]


def main(program: str, command: str, words: Sequence[str]) -> int:
    """Returns the exit status."""
    command = "parse" if command == "predict" else command
    try:
        request = parse_flags(program, command, words)
        # They are among the request's now, and must not be applied twice.
        os.environ.pop("SPACY_CONFIG_OVERRIDES", None)
        is_worker = any(name in os.environ for name in RANK_VARIABLES)
        if command != "parse":
            train(command, request, is_worker=is_worker)
        elif is_first_rank():
            _parsing.parse(request)
        else:
            raise BadInputError("predict starts its own workers: run it once, with -w or --address")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Stopped as stop:
        print(stop, file=sys.stderr)
        return _failures.report(stop)
    except Error as error:
        return _failures.report(error, terse=True)
    return 0


def train(command: str, request: Request, *, is_worker: bool) -> None:
    obstacle = partial(_engine.obstacle_to_training, command, request)
    native = _engine.choose_native(request, obstacle, speaks=is_first_rank())
    # As in spaCy, GPUs are used only when asked for.
    launch = ({} if "PEERTRAIN_GPUS" in os.environ else {"gpus": "none"}) | request.launch
    remote = request.output is not None and is_url(request.output)
    if is_worker and "address" in launch:
        raise BadInputError("--address starts workers on Ray, but this process is a worker already")
    if is_worker and remote:
        raise BadInputError("under a launcher or a scheduler, --output must be a folder")
    config = Path(request.sources[0])
    plan = Plan(request.workers or 1, launch, output=request.output, start=start_of(request.flags))

    if native and not remote and "address" not in launch:
        flags = {"output": request.output, "workers": request.workers, **launch, **request.flags}
        words = [str(config.absolute()), *as_flags(flags), *override_flags(request.overrides)]
        _programs.become("peertrain", [command, *words])
    if native:
        run(native_plan(command, config, request.overrides, request.flags, plan))
        return

    job = Job.of(request)
    work = _training.train if command == "train" else _pretraining.pretrain
    if not is_worker:
        spawned.call(work, [job, Place.OUTPUT], plan, terse=True)
        return
    os.environ["PEERTRAIN_GPUS"] = launch.pop("gpus", None) or os.environ["PEERTRAIN_GPUS"]
    for name in launch:
        raise BadInputError(f"{flag_of(name)} is for whatever has started this worker")
    place = placement()
    if request.workers not in (None, place.workers) and not place.is_late:
        raise BadInputError(
            f"-w {request.workers} contradicts the {place.workers} that have started"
        )
    with local_folder(request.output, plan.start) as output:
        work(job, output)


def is_first_rank() -> bool:
    names = "PEERTRAIN_RANK", "OMPI_COMM_WORLD_RANK", "RANK", "SLURM_PROCID"
    return next((os.environ[name] for name in names if name in os.environ), "0") == "0"
