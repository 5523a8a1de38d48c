"""The options that configure a model, declared once for `fit` and `embed`."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

import seqpress
from seqpress.errors import listing

COLUMNS = "Columns"
FILES = "Files"
MODEL = "Model"
TRAINING = "Training"
REPEAT = "Repeat the option for more."

# name: (type, help panel, help). The names are the estimator's, and so are the defaults.
SETTINGS: dict[str, tuple[Any, str, str]] = {
    "id": (list[str], COLUMNS, f"The column that says whose event, text or row this is. {REPEAT}"),
    "text": (list[str], COLUMNS, "The column of texts; with --time, a text field of the events."),
    "dense": (bool, COLUMNS, "Each row is flat: one vector per row."),
    "time": (list[str], COLUMNS, "The time column. Repeat the option to order equal times."),
    "label": (str, COLUMNS, "A label column, which must not become a field."),
    "label_weight": (float, COLUMNS, "Above 0, labels shape the vectors; 1 with --labels."),
    "label_kind": (str, COLUMNS, "classes or number, in place of the automatic choice."),
    "fields": (list[str], COLUMNS, f"Use this column, and no others. {REPEAT}"),
    "ignore": (list[str], COLUMNS, f"Leave this column out. {REPEAT}"),
    "categorical": (list[str], COLUMNS, f"Take this column as categories. {REPEAT}"),
    "numeric": (list[str], COLUMNS, f"Take this column as numbers. {REPEAT}"),
    "sequence": (list[str], COLUMNS, f"Each cell of this column is a whole sequence. {REPEAT}"),
    "length": (str, COLUMNS, "The column that gives each row's number of real steps."),
    "kind": (str, COLUMNS, "events or series, in place of the automatic choice."),
    "wide": (bool, COLUMNS, "Each row is one series, with a column per step."),
    "window": (int, COLUMNS, "Give a vector for each window of so many rows."),
    "stride": (int, COLUMNS, "Rows from one window to the next."),
    "lookback": (str, COLUMNS, "Use only so much history, such as 90d."),
    "horizon": (str, MODEL, "How far the forecast looks ahead, such as 30d."),
    "dim": (int, MODEL, "Numbers per vector; 256 unless given, or 32 with --dense."),
    "plain": (bool, MODEL, "The textbook seq2seq model, as a baseline."),
    "hidden_size": (int, MODEL, "Units per LSTM layer."),
    "layers": (int, MODEL, "LSTM layers."),
    "bidirectional": (bool, MODEL, "Read each sequence in both directions."),
    "dropout": (float, MODEL, "The dropout rate."),
    "noise": (float, MODEL, "How much of the input is hidden in training."),
    "vocabulary_size": (int, MODEL, "Text: the most tokens to know."),
    "min_frequency": (int, MODEL, "Text: how often a word must occur to be a token."),
    "word_vectors": (str, MODEL, "For texts: a GloVe or word2vec file, or a Hugging Face model."),
    "hidden": (list[int], MODEL, f"Dense: the width of a hidden layer. {REPEAT}"),
    "activation": (str, MODEL, "Dense: gelu, relu, tanh, sigmoid or linear."),
    "prefix": (str, MODEL, "The start of each output column's name."),
    "seed": (int, TRAINING, "The same seed gives the same model; 0 unless given."),
    "max_steps": (int, TRAINING, "A budget in steps."),
    "max_epochs": (float, TRAINING, "A budget in passes over the data."),
    "max_seconds": (float, TRAINING, "A budget in seconds of training."),
    "optimizer": (str, TRAINING, "adam or sgd."),
    "learning_rate": (float, TRAINING, "The peak learning rate."),
    "weight_decay": (float, TRAINING, "The weight decay."),
    "clip_norm": (float, TRAINING, "The largest gradient norm."),
    "batch_size": (int, TRAINING, "Entities, texts or rows per step."),
    "validate_every": (int, TRAINING, "Steps between validations."),
    "checkpoint_seconds": (float, TRAINING, "Seconds between checkpoints; 60 unless given."),
    "resume": (bool, TRAINING, "Continue from the checkpoint that a stopped fit left."),
    "log_dir": (str, TRAINING, "Write losses and vectors here, for TensorBoard."),
    "patience": (int, TRAINING, "Validations without progress before training stops."),
}


# How to read a file that does not say. Every command that reads data has these.
READING: dict[str, tuple[Any, str, str]] = {
    "encoding": (str, FILES, "Of text that is not UTF-8, such as gbk or utf-16."),
    "decimal": (str, FILES, 'The decimal mark, "." or ",", where the numbers leave it open.'),
    "day_first": (bool, FILES, "Whether 01/02/2024 is in February or in January."),
    "header": (bool, FILES, "Whether the first row names the columns."),
    "separator": (str, FILES, 'Any text between the cells, or " " for runs of spaces.'),
    "missing": (list[str], FILES, f"A mark for a missing value, such as ?. {REPEAT}"),
    "time_format": (str, FILES, "In the notation of strftime, such as %y%m%d."),
    "time_unit": (
        str,
        FILES,
        "What a numeric time counts: D, h, m, s, ms, us or ns. A fit also takes date and step.",
    ),
    "time_origin": (str, FILES, "From when it counts, such as 1899-12-30 for Excel."),
    "time_zone": (str, FILES, "Of the times that state none, such as Europe/Berlin."),
    "skip_incomplete": (bool, FILES, "Leave out, and count, the rows without an id or a time."),
    "id_from_file": (bool, FILES, "Each file is one entity, and its name is the id."),
    "channels_first": (bool, FILES, "Whether an array is (n, channels, steps), as in aeon."),
}
DIALECT = ("encoding", "decimal", "day_first", "header")  # which a model takes too, for its labels
MODEL_UNITS = ("s", "ms", "us", "ns", "date", "step")
READ = "read"  # among the settings: the options of `seqpress.read`
OPPOSITES = {
    "day_first": "/--month-first",
    "header": "/--no-header",
    "channels_first": "/--steps-first",
}
# The parser would keep the last of these, and drop a column that the user has named.
SINGLE_COLUMNS = ("label", "length")
Command = Callable[..., None]


def only(option: str, columns: list[str] | None) -> str | None:
    if columns and len(set(columns)) > 1:
        message = f"it takes one column, and got {listing(columns)}."
        raise typer.BadParameter(message, param_hint=f"--{option}")
    return columns[0] if columns else None


def one_or_all(values: Any) -> Any:
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def _with_reading(given: dict[str, Any], is_fit: bool, verbose: bool) -> dict[str, Any]:
    """With the options that only `seqpress.read` takes set apart."""
    names = {*READING} - {*DIALECT}
    if is_fit and given.get("time_unit") in MODEL_UNITS and "time_origin" not in given:
        names.remove("time_unit")
    settings = {name: x for name, x in given.items() if name not in names}
    if reading := {name: x for name, x in given.items() if name in names}:
        settings[READ] = reading | {name: given[name] for name in DIALECT if name in given}
        settings[READ]["verbose"] = verbose
    return settings


def with_settings(options: dict[str, tuple[Any, str, str]]) -> Callable[[Command], Command]:
    """Replace a command's `settings` parameter with these options; it gets the ones given."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in options}
            values |= {name: only(name, values[name]) for name in SINGLE_COLUMNS if name in values}
            values |= {name: one_or_all(values[name]) for name in ("id", "text") if name in values}
            given = {name: x for name, x in values.items() if x is not None}
            command(
                settings=_with_reading(given, "dim" in options, not arguments["quiet"]), **arguments
            )

        own = [x for x in inspect.signature(command).parameters.values() if x.name != "settings"]
        for name, (kind, panel, text) in options.items():
            flag = "--" + name.replace("_", "-") + OPPOSITES.get(name, "")
            option = typer.Option(flag, help=text, rich_help_panel=panel)
            kind = list[str] if name in SINGLE_COLUMNS else kind
            annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
            own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
        wrapper.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return wrapper

    return decorate


def configure(model: Any, settings: dict[str, Any]) -> Any:
    settings = {name: x for name, x in settings.items() if name != READ}
    if foreign := sorted(set(settings) - set(model.get_params())):
        options = ", ".join("--" + name.replace("_", "-") for name in foreign)
        raise seqpress.SeqpressError(f"{options} does not apply to a {type(model).__name__}.")
    return model.set_params(**settings).set_output(transform="polars")


def build(
    inputs: list[Path],
    settings: dict[str, Any],
    device: str,
    quiet: bool,
    start: Path | None = None,
    supervised: bool = False,
) -> Any:
    settings = {"random_state" if name == "seed" else name: x for name, x in settings.items()}
    if supervised and not settings.setdefault("label_weight", 1.0):
        raise seqpress.SeqpressError("--labels has no effect with a --label-weight of 0.")
    if start:
        earlier = seqpress.load(start, device=device, verbose=not quiet)
        afresh = {"label_weight": 0.0} if hasattr(earlier, "label_weight") else {}
        return configure(earlier, afresh | settings | {"warm_start": True})
    if settings.get(READ, {}).get("id_from_file"):
        settings.setdefault("id", "file")
    is_text = any(re.search(r"\.txt(\.(gz|bz2|xz|zstd?))?$", path.name.lower()) for path in inputs)
    is_lines = is_text and not settings.keys() & {"id", "wide", "window", READ}
    make: Any = seqpress.SequenceAutoencoder
    if settings.pop("dense", False):
        make = seqpress.DenseAutoencoder
    elif "time" not in settings and ("text" in settings or is_lines):
        make = seqpress.TextAutoencoder
    elif settings.pop("plain", False):
        make = make.plain
    return configure(make(device=device, verbose=not quiet), settings)


def cutoffs(model: Any, **given: Any) -> dict[str, Any]:
    """The arguments that only a sequence model takes, where they are given."""
    arguments = {name: one_or_all(value) for name, value in given.items() if value is not None}
    if arguments and not isinstance(model, seqpress.SequenceAutoencoder):
        raise seqpress.SeqpressError("--as-of and --lookback apply to event logs and series alone.")
    return arguments
