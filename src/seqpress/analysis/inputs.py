"""How every analysis reads its input and its labels."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.sequence import SequenceAutoencoder
from seqpress.inputs.label_cutoffs import cutoff_for
from seqpress.inputs.labels import Labels, read_labels
from seqpress.io.joined_ids import part_names
from seqpress.io.readers import open_array, open_table
from seqpress.io.table import Table, plain_name, silent
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.ragged import ONLY_TABLE

NOTHING = "There is nothing to analyse: the input is empty, or as_of is before it."
CUTOFFS = ("as_of", "lookback", "lengths")


def _check_cutoffs(model: Autoencoder, cutoffs: dict[str, Any]) -> None:
    allowed = CUTOFFS if isinstance(model, SequenceAutoencoder) else ()
    if foreign := [name for name in cutoffs if name not in allowed]:
        raise SeqpressError(f"{listing(foreign)} does not apply to a {type(model).__name__}.")


def open_parts(model: Autoencoder, data: Any, cutoffs: dict[str, Any]) -> Iterable[EncodedDataset]:
    """Memory holds one at a time. They can be iterated over again."""
    _check_cutoffs(model, cutoffs)
    return model.encode_parts(data, **cutoffs)


def open_dataset(
    model: Autoencoder, data: Any, cutoffs: dict[str, Any], labels: Any = None
) -> EncodedDataset:
    _check_cutoffs(model, cutoffs)
    if labels is not None and isinstance(model, SequenceAutoencoder):
        as_of = cutoff_for(labels, cutoffs.get("as_of"), model.reader().timed_roles, model.dialect)
        cutoffs = cutoffs | {"as_of": as_of}
    dataset = model.encode(data, **cutoffs)
    if not len(dataset):
        raise SeqpressError(NOTHING)
    return dataset


def count_entities(keys: pl.DataFrame) -> int:
    return 1 if keys.columns[0] == "window_end" else keys.to_series().n_unique()


def _table_with(column: str, model: Autoencoder, data: Any) -> tuple[Table | None, str]:
    """The input's first table that has this column, under the id's name in results."""
    tables: dict[str, tuple[Any, str | None]] = {ONLY_TABLE: (data, None)}
    if isinstance(model, SequenceAutoencoder) and ONLY_TABLE not in model.preprocessor_.tables:
        tables = {name: (data[name], x.roles.id) for name, x in model.preprocessor_.tables.items()}
    for name, (given, id) in tables.items():
        bare = column if name == ONLY_TABLE else column.removeprefix(f"{name}.")
        table = open_table(open_array(given), model.dialect)
        if table and plain_name(bare) in map(plain_name, table.schema):
            if isinstance(model, SequenceAutoencoder):
                table = replace(
                    model.reader().tables[name].aligned(replace(table, log=silent)), log=model.log
                )
            if id and isinstance(model, SequenceAutoencoder):
                table = _renamed_id(table, id, bare, str(model.preprocessor_.id))
            return table, bare
    return None, column


def _renamed_id(table: Table, id: str, label: str, name: str) -> Table:
    names = [*part_names(id), label]
    renames = dict(zip(part_names(id), part_names(name), strict=True))
    frame = table.aligned(names).frame.select(pl.selectors.by_name(names)).rename(renames)
    return replace(table, frame=frame, partitions=[])


def open_labels(
    model: Autoencoder, dataset: EncodedDataset, data: Any, given: Any, name: str | None, kind: str
) -> Labels | None:
    """The given labels, or else the input's column `name`, or else the model's label column."""
    column = name or model.label_column
    if given is None:
        if not column:
            return None
        given, column = _table_with(column, model, data)
        if not given:
            if name:
                raise SeqpressError(f'The input has no column "{name}" to take the labels from.')
            return None
    return read_labels(given, dataset.keys, len(dataset), column, kind, model.dialect, model.log)
