"""The command lines of `spacy peertrain`."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from spacy.cli._util import parse_config_overrides

from peertrain._launch.plan import flag_of
from peertrain.errors import BadInputError
from peertrain.launching import LaunchOptions

NATIVE_ONLY = ["max_memory", "precision", "no_graphs", "no_word_dropout", "tokenizer"]
PROXY_ONLY = ["code", "host_memory"]


@dataclass(frozen=True)
class Request:
    workers: int | None
    engine: str
    output: str | None
    launch: dict[str, Any]
    overrides: dict[str, Any]
    # The other flags that were given, by their names in Python.
    flags: dict[str, Any]
    # The config, or the pipeline and the input.
    sources: list[str]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInputError(f"{message}; see {self.prog} --help")


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is no whole number from {least} on")
        return int(text)

    return whole_number


def seconds(text: str) -> float:
    if not 0 <= float(text) <= 1e9:
        raise ValueError(text)
    return float(text)


def path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return text


def add_shared_flags(parser: Parser, output: str) -> None:
    add = parser.add_argument
    add("-o", "--output", "--output-path", type=path, help=output)
    add(
        "-w",
        "--workers",
        "--n-workers",
        type=at_least(1),
        metavar="N",
        help="how many to start",
    )
    add("-a", "--address", type=path, help="run on this Ray cluster: auto, or HOST:PORT")
    add("-c", "--code", type=path, metavar="FILE", help="Python code with registered functions")
    add("-V", "-VV", "--verbose", action="store_true", help="show more")
    add(
        "--engine",
        choices=["auto", "native", "proxy"],
        default="auto",
        help="native is peertrain's own layers, and proxy spaCy's; auto, the default, is native "
        "where that supports everything",
    )
    gpus = parser.add_mutually_exclusive_group().add_argument
    gpus("-g", "--gpu-id", type=at_least(-1), metavar="ID", help="one GPU each, from this id on")
    gpus("--gpus", type=path, metavar="LIST", help="such as 0,2,5, or all (default: none)")
    add("--threads", type=at_least(1), metavar="T", help="for each worker")
    add("--join-timeout", type=seconds, metavar="SECONDS", help="for workers, and for Ray's room")


def add_job_flags(parser: Parser) -> None:
    add = parser.add_argument_group("as in `peertrain train --help`").add_argument
    add("--batches-per-update", type=at_least(1), metavar="K")
    add("--mode", choices=["sync", "stale", "async", "local"])
    add("--staleness", type=at_least(0), metavar="S")
    add("--local-steps", type=at_least(1), metavar="H")
    add("--wire", choices=["fp32", "bf16", "int8"])
    add("--owners", type=at_least(1), metavar="M")
    add("--micro-batch", type=at_least(1), metavar="WORDS")
    add("--max-restarts", type=at_least(0), metavar="R")
    add("--min-workers", type=at_least(1), metavar="M")
    for flag in "--no-scale-lr", "--resume", "--overwrite", "--allow-inexact", "--no-snapshots":
        add(flag, action="store_true")
    for flag in "--checkpoint-every", "--snapshot-every", "--heartbeat", "--stall-warning":
        add(flag, type=seconds, metavar="SECONDS")
    add("--trace", type=path, metavar="FILE")
    add("--metrics", type=path, metavar="[HOST:]PORT")
    add = parser.add_argument_group("for the native engine alone").add_argument
    add("--max-memory", type=path, metavar="SIZE")
    add("--precision", type=path)
    add("--no-graphs", action="store_true")
    add("--no-word-dropout", action="store_true")
    add("--tokenizer", type=path, metavar="DIR")
    add = parser.add_argument_group("for the proxy alone").add_argument
    add("--host-memory", action="store_true", help="keep the optimizer off the GPUs")


def parser_for(program: str, command: str) -> Parser:
    parser = Parser(prog=program, allow_abbrev=False)
    if command == "parse":
        parser.add_argument("model", help="a pipeline's folder or package")
        parser.add_argument("input", help="a text on each line, .jsonl or .spacy")
        add_shared_flags(parser, "a .jsonl or .spacy file, or its URL")
        return parser
    parser.epilog = "Any config value can be changed with --section.key VALUE."
    parser.add_argument("config", help="a spaCy config, filled or not")
    if command == "pretrain":
        parser.add_argument("output_dir", nargs="?", type=path, help="the same as --output")
    add_shared_flags(parser, "a folder, or a URL such as s3://bucket/run")
    add_job_flags(parser)
    return parser


def split_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    others, dotted = [], []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if not (word.startswith("--") and "." in word.partition("=")[0]):
            others.append(word)
        elif "=" in word:
            # In this form spaCy would take "--" out of the value.
            dotted += word.split("=", 1)
        elif rest and not rest[0].startswith("--"):
            dotted += [word, rest.pop(0)]
        else:
            dotted += [word, "true"]
    return others, parse_config_overrides(dotted)


def gpus_of(flags: dict[str, Any], on_ray: bool) -> str:
    gpu = flags.pop("gpu_id", -1)
    if gpu > 0 and on_ray:
        raise BadInputError(f"--gpu-id is {gpu}, but Ray chooses the GPUs: give 0, for one each")
    return "none" if gpu < 0 else "all" if on_ray else f"{gpu}+"


def parse_flags(program: str, command: str, words: Sequence[str]) -> Request:
    others, overrides = split_overrides(words)
    parser = parser_for(program, command)
    given = vars(parser.parse_intermixed_args(others))
    flags = {
        name: value for name, value in given.items() if value is not None and value is not False
    }
    if "output" in flags and "output_dir" in flags:
        parser.error("the output is given twice")
    output = flags.pop("output", None) or flags.pop("output_dir", None)
    if output is None and command != "train":
        parser.error("--output is required")
    for one, other in ("resume", "overwrite"), ("snapshot_every", "no_snapshots"):
        if one in flags and other in flags:
            parser.error(f"{flag_of(one)} excludes {flag_of(other)}")
    for name in "resume", "overwrite", "checkpoint_every":
        if name in flags and output is None:
            parser.error(f"{flag_of(name)} needs --output")
    for name, modes in ("staleness", ("stale", "async")), ("local_steps", ("local",)):
        if name in flags and flags.get("mode") not in modes:
            parser.error(f"{flag_of(name)} is for --mode {' or '.join(modes)}")
    for name in "code", "config":
        if name in flags and not Path(flags[name]).is_file():
            raise BadInputError(f"{flags[name]} is no file")
    launch = {name: flags.pop(name) for name in LaunchOptions.__annotations__ if name in flags}
    if "gpu_id" in flags:
        launch["gpus"] = gpus_of(flags, "address" in launch)
    sources = [flags.pop(name) for name in ("config", "model", "input") if name in flags]
    workers, engine = flags.pop("workers", None), flags.pop("engine")
    return Request(workers, engine, output, launch, overrides, flags, sources)
