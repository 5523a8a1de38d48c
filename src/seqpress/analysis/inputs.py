"""How every analysis reads its input and its labels."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from seqpress.errors import SeqpressError, listing
from seqpress.estimators.sequence import SequenceAutoencoder
from seqpress.estimators.study import Study
from seqpress.inputs.label_cutoffs import cutoff_for
from seqpress.inputs.labels import Labels, read_labels
from seqpress.io.readers import open_array, open_table
from seqpress.io.table import plain_name

CUTOFFS = ("as_of", "lookback", "lengths")


def open_study(model: Any, data: Any, cutoffs: dict[str, Any], labels: Any = None) -> Study:
    allowed = CUTOFFS if isinstance(model, SequenceAutoencoder) else ()
    if foreign := [name for name in cutoffs if name not in allowed]:
        raise SeqpressError(f"{listing(foreign)} does not apply to a {type(model).__name__}.")
    if labels is not None and isinstance(model, SequenceAutoencoder):
        check_is_fitted(model)
        as_of = cutoff_for(labels, cutoffs.get("as_of"), model.schema_.roles, model._dialect)
        cutoffs = cutoffs | {"as_of": as_of}
    if not len(study := model._study(data, **cutoffs)):
        raise SeqpressError(
            "There is nothing to analyse: the input is empty, or as_of is before it."
        )
    return study


def study_labels(study: Study, data: Any, given: Any, name: str | None, kind: str) -> Labels | None:
    """The given labels, or else the input's column `name`, or else the model's label column."""
    model = study.model
    dialect = study.model._dialect
    if given is None:
        if not (column := name or study.label):
            return None
        given = open_table(open_array(data), dialect)
        if not given or plain_name(column) not in map(plain_name, given.schema):
            if name:
                raise SeqpressError(f'The input has no column "{name}" to take the labels from.')
            return None
    return read_labels(
        given, study.keys, len(study), name or study.label, kind, dialect, model._log
    )
