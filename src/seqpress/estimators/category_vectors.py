"""A category field's values beside their vectors."""

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.named_tables import qualified
from seqpress.io.frames import keyed
from seqpress.preprocessing.entities import EntityPreprocessor


def value_table(
    preprocessor: EntityPreprocessor, by_table: dict[str, list[np.ndarray]], field: str
) -> pl.DataFrame:
    fields = {
        qualified(table, category.name): (category, vectors)
        for table, own in preprocessor.tables.items()
        for category, vectors in zip(own.fields.categories, by_table[table], strict=True)
    }
    found = [field] if field in fields else [x for x, (y, _) in fields.items() if y.name == field]
    if len(found) != 1:
        choices = listing(found or fields, 30) or "there is none"
        raise SeqpressError(f"field must name one category field ({choices}); got {field!r}.")
    category, vectors = fields[found[0]]
    names = [f"dim_{i}" for i in range(vectors.shape[1])]
    values = category.decode(np.arange(len(vectors))).to_frame()
    return keyed(values, pl.DataFrame(vectors, names, orient="row"))
