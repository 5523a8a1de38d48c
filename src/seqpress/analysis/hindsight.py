"""A model that has learned from the time after a cut-off must not be scored at that cut-off."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from seqpress.embedding.field_blocks import TextField
from seqpress.errors import SeqpressError
from seqpress.estimators.base import Autoencoder
from seqpress.io.frames import with_id_columns
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.preprocessing.entities import EntityDataset


def _lacks_word_vectors(model: Any) -> bool:
    """A model file does not keep the matrix that a fit was given."""
    fields = (block for block in model.embedder_.blocks if isinstance(block, TextField))
    has_some = any(field.content.parameters["word_vectors"] is not None for field in fields)
    return has_some and model.word_vectors is None


def _earliest_cutoffs(dataset: EntityDataset) -> Any:
    """As an `as_of`: one moment, or a table of each entity's."""
    fitted_time = dataset.preprocessor.fitted_time
    cutoff_times = dataset.entities.event_tables[0].cutoff_times
    assert fitted_time
    assert cutoff_times is not None
    ids = dataset.named_keys.to_series()
    firsts = np.flatnonzero(ids.is_first_distinct())  # the keys are sorted by id, then by moment
    reading = fitted_time.reading
    earliest = cutoff_times[firsts]
    moments = reading.datetimes(earliest) if reading.calendar else pl.Series(earliest)
    if moments.n_unique() == 1:
        return moments[0]
    return with_id_columns(pl.DataFrame([ids.gather(firsts), moments.alias("as_of")]))


def without_hindsight(
    model: Autoencoder, dataset: EncodedDataset, data: Any, lookback: Any
) -> Autoencoder:
    """The model, or else one like it that is fitted up to each entity's earliest cut-off."""
    if not isinstance(dataset, EntityDataset) or not dataset.preprocessor.fitted_time:
        return model
    fitted_time = dataset.preprocessor.fitted_time
    cutoff_times = dataset.entities.event_tables[0].cutoff_times
    assert cutoff_times is not None
    is_cut = any(events.is_cut for events in dataset.entities.tables.values())
    if not is_cut or cutoff_times.min() >= fitted_time.end:
        return model
    show = fitted_time.reading.show
    cause = (
        f"The model learned from the events up to {show(fitted_time.end)}, which is "
        f"after the cut-off {show(cutoff_times.min())}."
    )
    if len(model.labelled_) or _lacks_word_vectors(model):
        earliest = fitted_time.ending.cutoff
        if earliest is not None and cutoff_times.min() >= earliest:  # its fit had such a table too
            return model
        raise SeqpressError(f"{cause} Any score would be inflated: fit it with that as_of.")
    model.log(f"{cause} Scoring a model like it, fitted without hindsight.")
    twin = clone(model).set_params(
        warm_start=False, checkpoint=None, resume=False, log_dir=None, verbose=False
    )
    return twin.fit(data, as_of=_earliest_cutoffs(dataset), lookback=lookback)
