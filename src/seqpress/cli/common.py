"""The application, and the arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import seqpress
from seqpress.cli.settings import configure

app = typer.Typer(
    help="Turn event logs, series, texts and flat tables into vectors, without labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Input = Annotated[
    list[str],
    Argument(
        metavar="INPUT",
        help="Files, folders, globs, or - for standard input. For several tables, NAME=FILE.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
AsOf = Annotated[
    list[str] | None,
    Option(
        help="Use only events before this: a date, now, latest, or a file of ids and moments. "
        "Repeat it for a vector at each of several dates."
    ),
]
Lookback = Annotated[str | None, Option(help="In place of the model's own.")]
Labels = Annotated[Path | None, Option(help="A file of ids and their labels.")]
SegmentCount = Annotated[
    int | None, Option("--k", "-k", help="How many segments; by default 3 to 8.")
]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no progress.")]


def say(message: str, quiet: bool) -> None:
    if not quiet:
        typer.echo(message, err=True)


def opened(model: Path, settings: dict[str, Any], device: str, quiet: bool) -> Any:
    return configure(seqpress.load(model, device=device, verbose=not quiet), settings)


def sequence_model(model: Any, command: str) -> Any:
    if not isinstance(model, seqpress.SequenceAutoencoder):
        raise seqpress.SeqpressError(f"{command} needs a model of an event log or of series.")
    return model


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"seqpress {version('seqpress')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass
