"""The commands of a scheduled job: is this the right model, and is its input still sound?"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import seqpress
from seqpress.cli.common import AsOf, Input, Lookback, Model, Quiet, opened, say
from seqpress.cli.settings import READING, cutoffs, with_settings
from seqpress.cli.sources import sources_of
from seqpress.cli.tables import TableFile, show
from seqpress.errors import listing

commands = typer.Typer()
DRIFTED = 3  # the exit status; 1 and 2 are for bad input and bad usage
ADVICE = {
    "check the data": "Check how {} reached the input. If the change is real and lasting, refit.",
    "refit": "Refit the model, since {} changed. Then train anew whatever reads its vectors.",
}


@commands.command()
@with_settings(READING)
def drift(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    reference: Annotated[
        list[str] | None, Option(help="Compare with this data, in place of what the fit saw.")
    ] = None,
    output: TableFile = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    quiet: Quiet = False,
) -> None:
    """Compare each column with what the fit saw. The exit status is 3 if any has drifted."""
    data, paths = sources_of(inputs, settings)
    other, other_paths = sources_of(reference or [], settings)
    seqpress.check_outputs([*paths, *other_paths, *(as_of or []), model], table=output)
    fitted = opened(model, settings, "cpu", quiet)
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    table = seqpress.drift(fitted, data, reference=other or None, **arguments)
    show(table if output else table["column", "drifted", "reason"].fill_null(""), output, quiet)
    for action, advice in ADVICE.items():
        if columns := table.filter(action=action)["column"].to_list():
            say(advice.format(listing(columns)), quiet)
    if table["drifted"].any():
        raise typer.Exit(DRIFTED)
    say("Nothing has drifted, so there is no need to refit.", quiet)


@commands.command()
def fingerprint(
    source: Annotated[Path, Argument(metavar="FILE", help="A model, or Parquet vectors.")],
) -> None:
    """Print which model this is, or which one made these vectors."""
    typer.echo(seqpress.fingerprint(source))
