"""The commands that look into a model and its vectors."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import seqpress
from seqpress.cli.common import (
    AsOf,
    Device,
    Input,
    Labels,
    Lookback,
    Model,
    Quiet,
    SegmentCount,
    opened,
    say,
    sequence_model,
)
from seqpress.cli.settings import READING, cutoffs, with_settings
from seqpress.cli.sources import sources_of
from seqpress.cli.tables import TableFile, harmless, show

commands = typer.Typer()

Label = Annotated[str | None, Option(help="The label's column: in --labels, or else in INPUT.")]
LabelKind = Annotated[str, Option(help="auto, classes or number.")]
Top = Annotated[int, Option(min=1, help="How many entities.")]


@commands.command()
@with_settings(READING)
def evaluate(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    labels: Labels = None,
    label: Label = None,
    label_kind: LabelKind = "auto",
    features: Annotated[Path | None, Option(help="A file of ids and your own features.")] = None,
    folds: Annotated[int, Option(help="Of the cross-validation.")] = 5,
    seed: Annotated[int, Option(min=0, help="Seeds the folds and the trees.")] = 0,
    as_of: AsOf = None,
    lookback: Lookback = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Score the vectors on your labels, beside plain aggregates and an untrained model."""
    fitted = opened(model, settings, device, quiet)
    result = seqpress.evaluate(
        fitted,
        sources_of(inputs, settings).data,
        labels,
        label=label,
        label_kind=label_kind,
        features=features,
        folds=folds,
        random_state=seed,
        **cutoffs(fitted, as_of=as_of, lookback=lookback),
    )
    typer.echo(result)


@commands.command()
@with_settings(READING)
def report(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    output: Annotated[Path, Option("--output", "-o", help="The page.")] = Path("report.html"),
    labels: Labels = None,
    label: Label = None,
    label_kind: LabelKind = "auto",
    k: SegmentCount = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Write one offline page: a summary, segments, a map, oddities, and then diagnostics."""
    data, paths = sources_of(inputs, settings)
    seqpress.check_outputs([*paths, *(as_of or []), model, labels], other=output)
    fitted = opened(model, settings, device, quiet)
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    seqpress.report(
        fitted, data, output, labels, label=label, label_kind=label_kind, k=k, **arguments
    )
    say(f"Wrote {output}.", quiet)


@commands.command()
@with_settings(READING)
def anomalies(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    top: Top = 10,
    causes: Annotated[int, Option(min=0, help="How many values to name for each.")] = 3,
    output: TableFile = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """List the strangest entities, and the steps and fields that make them so."""
    data, paths = sources_of(inputs, settings)
    seqpress.check_outputs([*paths, *(as_of or []), model], table=output)
    fitted = opened(model, settings, device, quiet)
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    show(seqpress.anomalies(fitted, data, top, causes, **arguments), output, quiet)


@commands.command()
@with_settings(READING)
def step_scores(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    output: TableFile = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Score how strange each step or event is."""
    data, paths = sources_of(inputs, settings)
    seqpress.check_outputs([*paths, *(as_of or []), model], table=output)
    fitted = sequence_model(opened(model, settings, device, quiet), "step-scores")
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    if not output:
        return show(fitted.step_scores(data, **arguments), None, quiet)
    seqpress.write_table(fitted.step_score_parts(data, **arguments), output)
    say(f"Wrote the scores to {output}.", quiet)


@commands.command()
@with_settings(READING)
def reconstruct(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    output: TableFile = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Show each value beside its decoding from the vector."""
    data, paths = sources_of(inputs, settings)
    seqpress.check_outputs([*paths, *(as_of or []), model], table=output)
    fitted = opened(model, settings, device, quiet)
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    show(seqpress.reconstruction_table(fitted, data, **arguments), output, quiet)


@commands.command()
@with_settings(READING)
def forecast(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    output: TableFile = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    quiet: Quiet = False,
) -> None:
    """Say who will be active within the model's horizon, and how much. It needs no labels."""
    data, paths = sources_of(inputs, settings)
    seqpress.check_outputs([*paths, *(as_of or []), model], table=output)
    fitted = opened(model, settings, "cpu", quiet)
    if not isinstance(fitted, seqpress.SequenceAutoencoder):
        raise seqpress.SeqpressError("There is no forecast: it needs a model of an event log.")
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    if not output:
        return show(fitted.forecast(data, **arguments), None, quiet)
    seqpress.write_table(fitted.forecast_parts(data, **arguments), output)
    say(f"Wrote the forecast to {output}.", quiet)


@commands.command()
def columns(model: Model, output: TableFile = None, quiet: Quiet = False) -> None:
    """List the vector's columns, and what each means."""
    seqpress.check_outputs([model], table=output)
    table = seqpress.load(model).describe_columns()
    if output:
        return show(table, output, quiet)
    width = table["column"].str.len_chars().max()
    for name, meaning in table.rows():
        typer.echo(harmless(f"{name:{width}}  {meaning}"))
