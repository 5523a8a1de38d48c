"""The commands that make models and vectors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import seqpress
from seqpress import remote
from seqpress.cli.common import AsOf, Device, Input, Labels, Lookback, Model, Quiet, opened, say
from seqpress.cli.settings import READING, SETTINGS, TRAINING, build, cutoffs, with_settings
from seqpress.cli.sources import sources_of

commands = typer.Typer()

Output = Annotated[Path, Option("--output", "-o", help="The vectors: .parquet, .csv or .npy.")]
Validation = Annotated[
    list[str] | None,
    Option(
        help="Validate on this data, not on a split. Repeat it for each table.",
        rich_help_panel=TRAINING,
    ),
]
Start = Annotated[
    Path | None, Option("--from", help="Continue from this model.", rich_help_panel=TRAINING)
]


def _write(parts: Iterable[Any], output: Path, dim: int, quiet: bool) -> None:
    counts = []

    def counted(part: Any) -> Any:
        counts.append(len(part))
        return part

    written = seqpress.write_vectors(map(counted, parts), output, dim)
    files = " and ".join(map(remote.shown, written))
    say(f"Wrote {sum(counts):,} vectors of {dim} numbers to {files}.", quiet)


def _save(model: Any, path: Path, quiet: bool) -> None:
    model.save(path)
    say(f"Saved the model to {remote.shown(path)}.", quiet)


@contextmanager
def _guarded(estimator: Any, result: Path, model: Path | None, quiet: bool) -> Iterator[None]:
    """Keep a checkpoint beside `result` until the work is done, and the best model if stopped."""
    checkpoint = result.expanduser().with_name(result.name + ".checkpoint")
    estimator.set_params(checkpoint=checkpoint)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        # An earlier model stays: it may be whole, and this one is in the checkpoint anyway.
        if model and hasattr(estimator, "history_") and not remote.exists(model):
            _save(estimator, model, quiet)
        if remote.exists(checkpoint):
            say(f"{checkpoint} is a usable model. To finish the fit, add --resume.", quiet)
        raise
    remote.remove(checkpoint)


@commands.command()
@with_settings(SETTINGS | READING)
def fit(
    inputs: Input,
    *,
    model: Annotated[Path, Option(help="Where to save the model.")],
    settings: dict[str, Any],
    as_of: AsOf = None,
    validation: Validation = None,
    labels: Labels = None,
    start: Start = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Fit a model, and save it."""
    data, paths = sources_of(inputs, settings)
    held_out, others = sources_of(validation or [], settings)
    seqpress.check_outputs([*paths, *others, *(as_of or []), labels, start], other=model)
    estimator = build(paths, settings, device, quiet, start, bool(labels))
    with _guarded(estimator, model, model, quiet):
        estimator.fit(data, labels, validation=held_out or None, **cutoffs(estimator, as_of=as_of))
        _save(estimator, model, quiet)


@commands.command()
@with_settings(READING)
def transform(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    output: Output,
    as_of: AsOf = None,
    lookback: Lookback = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Turn data into vectors with a saved model."""
    data, paths = sources_of(inputs, settings)
    seqpress.check_outputs([*paths, *(as_of or []), model], vectors=output)
    fitted = opened(model, settings, device, quiet)
    say(fitted.describe(), quiet)
    parts = fitted.transform_parts(data, **cutoffs(fitted, as_of=as_of, lookback=lookback))
    _write(parts, output, fitted.dim, quiet)


@commands.command()
@with_settings(SETTINGS | READING)
def embed(
    inputs: Input,
    *,
    output: Output,
    settings: dict[str, Any],
    model: Annotated[Path | None, Option(help="Also save the model here.")] = None,
    as_of: AsOf = None,
    validation: Validation = None,
    labels: Labels = None,
    start: Start = None,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Fit a model and turn the same data into vectors, in one step."""
    data, paths = sources_of(inputs, settings)
    held_out, others = sources_of(validation or [], settings)
    seqpress.check_outputs(
        [*paths, *others, *(as_of or []), labels, start], vectors=output, other=model
    )
    estimator = build(paths, settings, device, quiet, start, bool(labels))
    with _guarded(estimator, model or output, model, quiet):
        arguments = cutoffs(estimator, as_of=as_of)
        parts = estimator.fit_transform_parts(
            data, labels, validation=held_out or None, **arguments
        )
        if model:
            _save(estimator, model, quiet)
        _write(parts, output, estimator.dim, quiet)


@commands.command()
def info(model: Model) -> None:
    """Show a saved model's columns, settings and training."""
    fitted = seqpress.load(model)
    typer.echo(f"{fitted!r}\n{fitted.summary()}")


@commands.command()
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
    say(f"Drew {output}.", quiet)
