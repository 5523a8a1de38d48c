"""The commands about single entities: their reasons, their segments and their neighbours."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import seqpress
from seqpress.cli.common import AsOf, Input, Lookback, Model, Quiet, opened
from seqpress.cli.settings import READING, cutoffs, with_settings
from seqpress.cli.sources import sources_of
from seqpress.cli.tables import TableFile, show

commands = typer.Typer()
Predictor = Annotated[
    Path | None,
    Option(
        help="A fitted classifier or regressor, saved with joblib or pickle. Loading it runs its "
        "code, so use only your own. By default, the churn forecast."
    ),
]


def _loaded(predictor: Path | None) -> Any:
    import joblib

    try:
        return predictor and joblib.load(predictor.expanduser())
    except OSError:
        raise
    except Exception as error:  # unpickling can fail in any way
        message = f"Cannot load {predictor} as a joblib or pickle file: {error!r}"
        raise seqpress.SeqpressError(message) from error


@commands.command()
@with_settings(READING)
def explain(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    predictor: Predictor = None,
    top: Annotated[int, Option(min=1, help="How many reasons for each entity.")] = 3,
    output: TableFile = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    quiet: Quiet = False,
) -> None:
    """Give the reasons for each entity's prediction, in the input's own fields and units."""
    data, paths = sources_of(inputs)
    seqpress.check_outputs([*paths, *(as_of or []), model, predictor], table=output)
    fitted = opened(model, settings, "cpu", quiet)
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    show(seqpress.explain(fitted, data, _loaded(predictor), top=top, **arguments), output, quiet)


@commands.command()
@with_settings(READING)
def importance(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    predictor: Predictor = None,
    output: TableFile = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    quiet: Quiet = False,
) -> None:
    """Say which tables and fields a predictor uses."""
    data, paths = sources_of(inputs)
    seqpress.check_outputs([*paths, *(as_of or []), model, predictor], table=output)
    fitted = opened(model, settings, "cpu", quiet)
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    show(seqpress.importance(fitted, data, _loaded(predictor), **arguments), output, quiet)
