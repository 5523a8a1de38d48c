"""The commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import seqpress
from seqpress.cli.settings import (
    READING,
    SETTINGS,
    TRAINING,
    build,
    configure,
    cutoffs,
    with_settings,
)

app = typer.Typer(
    help="Turn event logs, series, texts and flat tables into vectors, without labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Input = Annotated[
    list[Path], Argument(metavar="INPUT", help="Files, folders, globs, or - for standard input.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Output = Annotated[Path, Option("--output", "-o", help="The vectors: .parquet, .csv or .npy.")]
AsOf = Annotated[
    str | None,
    Option(help='Use only events before this: a date, "latest", or a file of ids and moments.'),
]
Validation = Annotated[
    Path | None, Option(help="Validate on this data, not on a split.", rich_help_panel=TRAINING)
]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print errors only.")]


def _say(message: str, quiet: bool) -> None:
    if not quiet:
        typer.echo(message, err=True)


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


def _write(vectors: Any, output: Path, dim: int, quiet: bool) -> None:
    files = seqpress.write_vectors(vectors, output, dim)
    _say(
        f"Wrote {len(vectors):,} vectors of {dim} numbers to {' and '.join(map(str, files))}.",
        quiet,
    )


def _save(model: Any, path: Path, quiet: bool) -> None:
    model.save(path)
    _say(f"Saved the model to {path}.", quiet)


@contextmanager
def _guarded(estimator: Any, result: Path, model: Path | None, quiet: bool) -> Iterator[None]:
    """Keep a checkpoint beside `result` until the work is done, and the best model if stopped."""
    checkpoint = result.expanduser().with_name(result.name + ".checkpoint")
    estimator.set_params(checkpoint=checkpoint)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        # An earlier model stays: it may be whole, and this one is in the checkpoint anyway.
        if model and hasattr(estimator, "history_") and not model.expanduser().exists():
            _save(estimator, model, quiet)
        if checkpoint.exists():
            _say(f"{checkpoint} is a usable model. To finish the fit, add --resume.", quiet)
        raise
    checkpoint.unlink(missing_ok=True)


@app.command()
@with_settings(SETTINGS | READING)
def fit(
    inputs: Input,
    *,
    model: Annotated[Path, Option(help="Where to save the model.")],
    settings: dict[str, Any],
    as_of: AsOf = None,
    validation: Validation = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Fit a model, and save it."""
    seqpress.check_outputs([*inputs, as_of, validation], other=model)
    estimator = build(inputs, settings, device, quiet)
    with _guarded(estimator, model, model, quiet):
        estimator.fit(inputs, validation=validation, **cutoffs(estimator, as_of=as_of))
        _save(estimator, model, quiet)


@app.command()
@with_settings(READING)
def transform(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    output: Output,
    as_of: AsOf = None,
    lookback: Annotated[str | None, Option(help="In place of the model's own.")] = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Turn data into vectors with a saved model."""
    seqpress.check_outputs([*inputs, as_of, model], vectors=output)
    fitted = configure(seqpress.load(model, device=device, verbose=not quiet), settings)
    _say(fitted.describe(), quiet)
    vectors = fitted.transform(inputs, **cutoffs(fitted, as_of=as_of, lookback=lookback))
    _write(vectors, output, fitted.dim, quiet)


@app.command()
@with_settings(SETTINGS | READING)
def embed(
    inputs: Input,
    *,
    output: Output,
    settings: dict[str, Any],
    model: Annotated[Path | None, Option(help="Also save the model here.")] = None,
    as_of: AsOf = None,
    validation: Validation = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Fit a model and turn the same data into vectors, in one step."""
    seqpress.check_outputs([*inputs, as_of, validation], vectors=output, other=model)
    estimator = build(inputs, settings, device, quiet)
    with _guarded(estimator, model or output, model, quiet):
        arguments = cutoffs(estimator, as_of=as_of)
        vectors = estimator.fit_transform(inputs, validation=validation, **arguments)
        if model:
            _save(estimator, model, quiet)
        _write(vectors, output, estimator.dim, quiet)


@app.command()
def info(model: Model) -> None:
    """Show a saved model's columns, settings and training."""
    fitted = seqpress.load(model, device="cpu").set_params(device="auto")
    names = fitted.get_feature_names_out()
    typer.echo(f"{fitted!r}\n{fitted.describe()}")
    typer.echo(f"Output: {len(names)} columns, from {names[0]} to {names[-1]}.")
    for stage in dict.fromkeys(record["stage"] for record in fitted.history_):
        records = [record for record in fitted.history_ if record["stage"] == stage]
        best = min(records, key=lambda record: record["validation_loss"])
        typer.echo(
            f"Training of the {stage}: {records[-1]['step']:,} steps; validation loss from "
            f"{records[0]['validation_loss']:.4f} to {best['validation_loss']:.4f} "
            f"at step {best['step']:,}."
        )


@app.command()
def demo(
    output: Annotated[Path, Option("--output", "-o", help="The picture.")] = Path(
        "seqpress-demo.png"
    ),
    noise: Annotated[float, Option(min=0, help="The noise's standard deviation.")] = 0.5,
    plain: Annotated[bool, Option("--plain", help="Use the textbook seq2seq model.")] = False,
    seed: Annotated[int, Option(min=0, help="Seeds the curves and the model.")] = 0,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Tell three noisy curves apart without labels, and draw the result."""
    seqpress.check_outputs([], other=output)
    model = build([], {"plain": plain, "seed": seed}, device, quiet).set_output(transform="default")
    accuracy = seqpress.curve_experiment(model, output, noise, seed)
    typer.echo(
        f"A linear probe on the vectors names the curve in {accuracy:.1%} of held-out series."
    )
    _say(f"Drew {output}.", quiet)
