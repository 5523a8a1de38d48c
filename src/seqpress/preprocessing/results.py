"""Give results back in the shape that the input had."""

from typing import Any

import numpy as np
import polars as pl

from seqpress.inputs import items
from seqpress.inputs.reader import Events
from seqpress.io.readers import is_pandas
from seqpress.preprocessing.events import Encoded, EventPreprocessor
from seqpress.ragged import Ragged


def to_input_type(result: Any, data: Any) -> Any:
    """pandas for pandas."""
    return result.to_pandas() if is_pandas(data) and isinstance(result, pl.DataFrame) else result


def dedupe_names(users: list[pl.Series], ours: list[pl.Series]) -> list[pl.Series]:
    """Our columns, with an underscore after any name that the user's columns have taken."""
    taken = {column.name for column in users}
    renamed = []
    for column in ours:
        name = column.name
        while name in taken:
            name += "_"
        taken.add(name)
        renamed.append(column if name == column.name else column.alias(name))
    return renamed


def keyed(keys: pl.DataFrame, columns: pl.DataFrame) -> pl.DataFrame:
    return keys.hstack(dedupe_names(keys.get_columns(), columns.get_columns()))


def sequences(schema: EventPreprocessor, decoded: Ragged, keys: pl.DataFrame | None) -> Any:
    fields, gaps = schema.decode(decoded)
    if schema.form != "table" and keys is None:
        return items.restore(dedupe_names(fields, gaps) + fields, decoded.lengths, schema.form)
    if keys is None:
        keys = pl.DataFrame({"item": np.arange(len(decoded))})
    owners = dedupe_names(fields, keys[decoded.owners].get_columns())
    steps = dedupe_names(owners + fields, [pl.Series("step", decoded.steps), *gaps])
    return pl.DataFrame(owners + steps + fields)


def reconstruction(
    schema: EventPreprocessor, events: Events, encoded: Encoded, decoded: Ragged
) -> Any:
    fields, _ = schema.decode(decoded)
    if events.keys is None:
        return items.restore(fields, decoded.lengths, events.form)
    rows = encoded.originals()
    keys = events.histories.keys[decoded.owners].get_columns()
    originals = [schema.fields.typed(rows, field.name, events.table) for field in fields]
    times = [rows[name] for name in schema.roles.time]
    times = times or dedupe_names(keys + originals, [pl.Series("step", decoded.steps)])
    keys = dedupe_names(times + originals, keys)
    fields = dedupe_names(
        keys + times + originals, [x.alias(f"{x.name}_reconstructed") for x in fields]
    )
    pairs = [column for pair in zip(originals, fields, strict=True) for column in pair]
    return pl.DataFrame(keys + times + pairs)
