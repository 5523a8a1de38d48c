"""How every analysis reads its input and its labels."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from seqpress.errors import SeqpressError, listing
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.sequence import SequenceAutoencoder
from seqpress.inputs.label_cutoffs import cutoff_for
from seqpress.inputs.labels import Labels, read_labels
from seqpress.io.readers import open_array, open_table
from seqpress.io.table import plain_name
from seqpress.preprocessing.dataset import EncodedDataset

CUTOFFS = ("as_of", "lookback", "lengths")


def open_dataset(
    model: Autoencoder, data: Any, cutoffs: dict[str, Any], labels: Any = None
) -> EncodedDataset:
    allowed = CUTOFFS if isinstance(model, SequenceAutoencoder) else ()
    if foreign := [name for name in cutoffs if name not in allowed]:
        raise SeqpressError(f"{listing(foreign)} does not apply to a {type(model).__name__}.")
    if labels is not None and isinstance(model, SequenceAutoencoder):
        check_is_fitted(model)
        as_of = cutoff_for(labels, cutoffs.get("as_of"), model.preprocessor_.roles, model.dialect)
        cutoffs = cutoffs | {"as_of": as_of}
    dataset = model.encode(data, **cutoffs)
    if not len(dataset):
        raise SeqpressError(
            "There is nothing to analyse: the input is empty, or as_of is before it."
        )
    return dataset


def open_labels(
    model: Autoencoder, dataset: EncodedDataset, data: Any, given: Any, name: str | None, kind: str
) -> Labels | None:
    """The given labels, or else the input's column `name`, or else the model's label column."""
    column = name or model.label_column
    if given is None:
        if not column:
            return None
        given = open_table(open_array(data), model.dialect)
        if not given or plain_name(column) not in map(plain_name, given.schema):
            if name:
                raise SeqpressError(f'The input has no column "{name}" to take the labels from.')
            return None
    return read_labels(given, dataset.keys, len(dataset), column, kind, model.dialect, model.log)
