"""Adds the commands to spaCy's, which finds this module through an entry point."""

import sys
from importlib.util import find_spec

import typer
from spacy.cli._util import app

COMMANDS = {
    "train": "Train a pipeline on several workers.",
    "pretrain": "Pretrain a tok2vec on raw text, on several workers.",
    "predict": "Annotate texts with a pipeline, on several workers.",
    "parse": "Another name for predict.",
}


def command_group(name: str) -> typer.Typer:
    group = typer.Typer(
        name=name, help="Distributed training with peertrain.", no_args_is_help=True
    )
    for command, summary in COMMANDS.items():

        def run(context: typer.Context) -> None:
            # Every command of spaCy's imports this module, and only these need the rest.
            from peertrain.spacy._commands import main

            sys.exit(main(context.command_path, str(context.info_name), context.args))

        passes_all = {"allow_extra_args": True, "ignore_unknown_options": True}
        group.command(command, help=summary, context_settings=passes_all, add_help_option=False)(
            run
        )
    return group


cli = command_group("peertrain")
app.add_typer(cli)
if find_spec("spacy_ray") is None:
    app.add_typer(command_group("ray"))
