"""The commands about single entities: their reasons, their segments and their neighbours."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import seqpress
from seqpress.cli.common import (
    AsOf,
    Input,
    Lookback,
    Model,
    Quiet,
    SegmentCount,
    opened,
    say,
    sequence_model,
)
from seqpress.cli.settings import READING, cutoffs, one_or_all, with_settings
from seqpress.cli.sources import sources_of
from seqpress.cli.tables import TableFile, harmless, show

commands = typer.Typer()
Vectors = Annotated[Path, Argument(metavar="VECTORS", help="What transform or embed wrote.")]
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
    data, paths = sources_of(inputs, settings)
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
    data, paths = sources_of(inputs, settings)
    seqpress.check_outputs([*paths, *(as_of or []), model, predictor], table=output)
    fitted = opened(model, settings, "cpu", quiet)
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    show(seqpress.importance(fitted, data, _loaded(predictor), **arguments), output, quiet)


@commands.command()
@with_settings(READING)
def segment(
    model: Model,
    inputs: Input,
    *,
    settings: dict[str, Any],
    k: SegmentCount = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write each entity's segment: .parquet or .csv.")
    ] = None,
    description: Annotated[Path | None, Option(help="Write the description as a table.")] = None,
    save: Annotated[Path | None, Option(help="Save the segments, for --from.")] = None,
    start: Annotated[
        Path | None, Option("--from", help="Assign the entities to these saved segments.")
    ] = None,
    as_of: AsOf = None,
    lookback: Lookback = None,
    quiet: Quiet = False,
) -> None:
    """Divide the entities into segments, and say what sets each apart."""
    data, paths = sources_of(inputs, settings)
    sources = [*paths, *(as_of or []), model, start]
    seqpress.check_outputs(sources, table=output, other=save)
    seqpress.check_outputs([*sources, output, save], table=description)
    if description and description in (output, save):
        raise typer.BadParameter("it needs a file of its own.", param_hint="--description")
    if start and (k or save or description):
        message = "--k, --save and --description are for new segments."
        raise typer.BadParameter(message, param_hint="--from")
    fitted = opened(model, settings, "cpu", quiet)
    arguments = cutoffs(fitted, as_of=as_of, lookback=lookback)
    if start:
        return show(seqpress.Segments.load(start).assign(fitted, data, **arguments), output, quiet)
    found = seqpress.segment(fitted, data, k, **arguments)
    typer.echo("\n".join(map(harmless, repr(found).split("\n"))))
    if save:
        found.save(save)
        say(f"Saved the segments to {save}.", quiet)
    for table, path in ((found.membership, output), (found.description, description)):
        if path:
            show(table, path, quiet)


@commands.command()
def similar(
    vectors: Vectors,
    to: Annotated[
        list[str] | None,
        Option(help="An id to find neighbours for. Repeat it for more. By default, all."),
    ] = None,
    seeds: Annotated[Path | None, Option(help="A file of such ids.")] = None,
    top: Annotated[int, Option(min=1, help="How many neighbours for each.")] = 10,
    output: TableFile = None,
    quiet: Quiet = False,
) -> None:
    """List the entities that are most like one, like each of several, or like each of all."""
    if to and seeds:
        raise typer.BadParameter("give either --to or --seeds.", param_hint="--seeds")
    seqpress.check_outputs([vectors, seeds], table=output)
    show(seqpress.similar(vectors, seeds or one_or_all(to), top), output, quiet)


@commands.command()
def similarity_space(
    vectors: Vectors,
    output: Annotated[Path, Option("--output", "-o", help=".parquet, .csv or .npy.")],
    quiet: Quiet = False,
) -> None:
    """Export vectors in which a plain cosine index finds the neighbours that similar finds."""
    seqpress.check_outputs([vectors], vectors=output)
    points = seqpress.similarity_space(vectors)
    dim = sum(name.startswith("similar_") and name[8:9].isdigit() for name in points.columns)
    seqpress.write_vectors(points, output, dim)
    say(f"Wrote {len(points):,} vectors to {output}.", quiet)


@commands.command()
def category_vectors(
    model: Model,
    field: Annotated[str, Argument(help="A category field, or TABLE.FIELD.")],
    output: TableFile = None,
    quiet: Quiet = False,
) -> None:
    """Give a vector for each value of a category field."""
    seqpress.check_outputs([model], table=output)
    show(
        sequence_model(seqpress.load(model), "category-vectors").category_vectors(field),
        output,
        quiet,
    )
