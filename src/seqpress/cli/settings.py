"""The options that configure a model, declared once for `fit` and `embed`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

COLUMNS, MODEL, TRAINING = "Columns", "Model", "Training"
REPEAT = "Repeat the option for more."

# name: (type, help panel, help). The names are the estimator's, and so are the defaults.
SETTINGS: dict[str, tuple[Any, str, str]] = {
    "id": (str, COLUMNS, "The column that says whose event a row is."),
    "time": (list[str], COLUMNS, "The time column. Repeat the option to order equal times."),
    "label": (str, COLUMNS, "A label column, which must not become a field."),
    "fields": (list[str], COLUMNS, f"Use this column, and no others. {REPEAT}"),
    "ignore": (list[str], COLUMNS, f"Leave this column out. {REPEAT}"),
    "categorical": (list[str], COLUMNS, f"Take this column as categories. {REPEAT}"),
    "kind": (str, COLUMNS, "events or series, in place of the automatic choice."),
    "wide": (bool, COLUMNS, "Each row is one series, with a column per step."),
    "window": (int, COLUMNS, "Give a vector for each window of so many rows."),
    "stride": (int, COLUMNS, "Rows from one window to the next."),
    "lookback": (str, COLUMNS, "Use only so much history, such as 90d."),
    "time_unit": (str, COLUMNS, "What a numeric time counts: s, ms, us, ns, date or step."),
    "dim": (int, MODEL, "Numbers per vector; 256 unless given."),
    "plain": (bool, MODEL, "The textbook seq2seq model, as a baseline."),
    "hidden_size": (int, MODEL, "Units per LSTM layer."),
    "layers": (int, MODEL, "LSTM layers."),
    "bidirectional": (bool, MODEL, "Read each sequence in both directions."),
    "dropout": (float, MODEL, "The dropout rate."),
    "prefix": (str, MODEL, "The start of each output column's name."),
    "seed": (int, TRAINING, "The same seed gives the same model; 0 unless given."),
    "max_steps": (int, TRAINING, "A budget in steps."),
    "max_epochs": (float, TRAINING, "A budget in passes over the entities."),
    "max_seconds": (float, TRAINING, "A budget in seconds of training."),
    "optimizer": (str, TRAINING, "adam or sgd."),
    "learning_rate": (float, TRAINING, "The peak learning rate."),
    "weight_decay": (float, TRAINING, "The weight decay."),
    "clip_norm": (float, TRAINING, "The largest gradient norm."),
    "batch_size": (int, TRAINING, "Entities per step."),
    "validate_every": (int, TRAINING, "Steps between validations."),
    "patience": (int, TRAINING, "Validations without progress before training stops."),
}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `settings` parameter with the options above; it gets those given."""

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in SETTINGS}
        given = {name: x for name, x in values.items() if x is not None and x is not False}
        command(settings=given, **arguments)

    own = [x for x in inspect.signature(command).parameters.values() if x.name != "settings"]
    for name, (kind, panel, text) in SETTINGS.items():
        option = typer.Option("--" + name.replace("_", "-"), help=text, rich_help_panel=panel)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        own.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    wrapper.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return wrapper


def build(settings: dict[str, Any], device: str, quiet: bool) -> Any:
    from seqpress import SequenceAutoencoder

    settings = {"random_state" if name == "seed" else name: x for name, x in settings.items()}
    make = SequenceAutoencoder.plain if settings.pop("plain", False) else SequenceAutoencoder
    return make(**settings, device=device, verbose=not quiet)
