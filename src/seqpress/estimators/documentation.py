"""One description for each parameter, which `documented` adds to every docstring that needs it."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

DESCRIPTIONS = {
    # Arguments of methods and functions
    "X": "The input: a table (Polars, pandas, Arrow, a list of records, or paths), a dict of "
    "named tables, or one item per entity, such as arrays or texts.",
    "y": "Labels, keyed by id or in the input's order. Used only if `label_weight` is above zero.",
    "as_of": 'Use only the events before this: a date, a number, "now", "latest" (all events), '
    "a list of moments, or a table of ids and moments.",
    "lookback": 'Use only so much history before the cut-off, such as "90d". A model stores it, '
    "and a call can override it.",
    "horizon": 'How far the forecast looks ahead, such as "30d". By default it follows from the '
    "span of the events.",
    "lengths": "The number of real steps in each row of a padded array.",
    "validation": "Data to validate on, in place of a split of `X`.",
    "vectors": "What `transform` gave.",
    "causes": "How many of the values that add most to each score to name.",
    "max_length": "The most tokens to decode; by default, as many as the longest fitted text has.",
    "model": "A fitted autoencoder.",
    "labels": "Labels, keyed by id or in the input's order. By default, a column of `X`.",
    "cutoffs": "The `as_of`, `lookback` and `lengths` of `transform`.",
    "ax": "The Matplotlib axes to draw on; by default those of a new figure.",
    # Columns
    "id": "The column that identifies each row, or several. The result starts with it.",
    "time": "The time column, or a list of it and the columns that order equal times.",
    "text": "The column of texts, where the input is a table.",
    "label": "A label column, which never becomes a field.",
    "label_weight": "Above zero, labels shape the vectors. At 1 they weigh as one feature group.",
    "label_kind": '"classes" or "number", in place of the automatic choice.',
    "fields": "The columns to use; by default all but the id, the time and the label.",
    "ignore": "Columns to leave out.",
    "categorical": "Columns to take as categories, whatever their type.",
    "numeric": "Columns to take as numbers, whatever their name or type.",
    "sequence": "Columns with a whole sequence in each cell.",
    "length": "The column that gives each row's number of real steps.",
    "kind": '"events" or "series". "auto" takes series for numbers alone at regular times.',
    "wide": "Whether each row is one series, with a column per step.",
    "window": "Give a vector for each window of so many rows.",
    "stride": "Rows from one window to the next; by default 1.",
    "time_unit": 'What a numeric time counts: "s", "ms", "us", "ns", "date" or "step".',
    # Files
    "encoding": 'Of a text file that is not UTF-8, such as "gbk".',
    "decimal": 'The decimal mark, "." or ",", where a file\'s numbers leave it open.',
    "day_first": "Whether 01/02/2024 is in February, where a file's dates leave it open.",
    "header": "Whether a file's first row names the columns, where the guess is wrong.",
    # Sequence and text models
    "dim": "Numbers per vector.",
    "hidden_size": "Units per LSTM layer and direction.",
    "layers": "LSTM layers, in the encoder and in the decoder.",
    "bidirectional": "Whether the encoder also reads each sequence backwards.",
    "dropout": "The dropout rate between layers, on the pooled states and before the output.",
    "decoder_dropout": "The share of its own inputs that the decoder is denied in training.",
    "profile": "Whether aggregate features join the LSTM's states.",
    "filters": "The number of fixed filters that a series passes, rounded up to 16; 0 for none.",
    "vector": '"pooled", or "cell" for the final cell state alone, which needs `profile=False`.',
    "vocabulary_size": "The most tokens to know.",
    "min_frequency": "How often a word must occur to be a token.",
    "word_vectors": "Pretrained vectors: a GloVe or word2vec text file, `(matrix, words)`, or a "
    "Hugging Face model's name or folder.",
    "freeze_word_vectors": "False trains the pretrained vectors too.",
    "share_weights": "Whether one token table serves the encoder, the decoder and its softmax.",
    "prefix": "The start of each output column's name.",
    # Dense models
    "hidden": "The widths of the layers before the code; by default they follow the input's.",
    "tied": "Whether the decoder uses the encoder's matrices, transposed.",
    "activation": 'Of the hidden layers: "gelu", "relu", "tanh", "sigmoid" or "linear".',
    "code_activation": "Of the code, with the same choices. A linear code is standardised.",
    "loss": 'For numbers: "squared", or "cross_entropy" after mapping each to [0, 1].',
    "noise_kind": '"mask" or "gaussian".',
    "sparsity": "The weight of an L1 penalty on the code.",
    "greedy": "Whether to spend 40% of the budget on one layer at a time.",
    "scale": 'How numbers are scaled: "standard", "range", "shared" (one unit for all) or "auto".',
    # Training
    "optimizer": '"adam" or "sgd".',
    "learning_rate": "The peak rate, which falls over the second half of each stage.",
    "weight_decay": "Decoupled weight decay, as in AdamW.",
    "clip_norm": "The largest global gradient norm, or None.",
    "batch_size": "Entities, texts or rows per step.",
    "max_epochs": "A budget in passes over the data. The first budget reached ends training.",
    "max_seconds": "A budget in seconds of training.",
    "validation_fraction": "The share of the sample that is held out for validation.",
    "validate_every": "Steps between validations.",
    "patience": "Validations without progress before a stage stops. None never stops early.",
    "checkpoint": "A file that receives a usable model during training.",
    "checkpoint_seconds": "Seconds between checkpoints.",
    "resume": "Whether to continue from `checkpoint`, if it exists.",
    "warm_start": "Whether a fitted model goes on from its weights at the next `fit`.",
    "log_dir": "A folder for TensorBoard's losses and vectors.",
    "random_state": "A seed, a NumPy RandomState, or None for a fresh seed.",
    "device": 'Where to train and decode: "auto", "cpu", "cuda" or "cuda:N". Vectors are always '
    "made on the CPU.",
    "verbose": "Whether to print progress to stderr.",
}


def documented(**own: str) -> Callable[[T], T]:
    """Append a NumPy-style list of the parameters. `own` adds to or replaces the usual texts."""
    descriptions = DESCRIPTIONS | own

    def decorate(target: Any) -> Any:
        lines = [inspect.cleandoc(target.__doc__ or ""), "", "Parameters", "----------"]
        for name, parameter in inspect.signature(target).parameters.items():
            if name in ("self", "cls"):
                continue
            has_default = parameter.default is not parameter.empty
            lines.append(f"{name} : default={parameter.default!r}" if has_default else name)
            lines.append(textwrap.indent(textwrap.fill(descriptions[name], 88), "    "))
        target.__doc__ = "\n".join(lines)
        return target

    return decorate
